"""Fills in the report's template. Users' text is escaped here, and never parsed in the page."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from factsum_jax.scoring import tables
from factsum_jax.scoring.answer import of_systems
from factsum_jax.scoring.report.excerpts import direction
from factsum_jax.scoring.report.plots import by_group, colour, over_time, plots
from factsum_jax.scoring.report.worst import Worst

_MOST_PAIRS = 3  # With more, a page shows only the differences from the first system.
_MEANINGS = {  # The pages explain each metric, matcher and entity type in a few words.
    "precision-source": "the share of the summaries' entities that their sources support",
    "precision-target": "the share of the summaries' entities that the references have",
    "recall-target": "the share of the references' entities that the summaries name",
    "F1": "precision-target and recall-target in one figure",
    "passed": "the share of summaries that were checked, and have nothing unsupported",
    "checked": "the share that are not empty, failed, cut off or impossible to judge",
    "names and figures": "the share of both that the sources support",
    "names": "the share of people, places and other names that the sources support",
    "figures": "the share of numbers and dates that the sources support",
    "names and figures stated": "a system can gain support by saying less",
    "ROUGE-1": "overlap with the reference, in single words",
    "ROUGE-2": "overlap with the reference, in pairs of words",
    "ROUGE-L": "the longest sequence of words that it shares with the reference",
    "ROUGE-Lsum": "the same, sentence by sentence",
    "strict matcher": "judges each name as a reader would",
    "paper matcher": "passes a name if any part of it is there, as published figures do",
    "PERSON": "people",
    "PER": "people",
    "ORG": "firms, agencies and teams",
    "GPE": "countries, states and cities",
    "LOC": "other places",
    "FAC": "buildings, roads and airports",
    "NORP": "nationalities, faiths and parties",
    "EVENT": "named events",
    "PRODUCT": "products",
    "WORK_OF_ART": "titles of works",
    "LAW": "laws",
    "LANGUAGE": "languages",
    "MISC": "other names",
    "TERM": "your terms",
    "DATE": "dates and periods",
    "TIME": "times of day and short periods",
    "MONEY": "sums of money",
    "PERCENT": "percentages",
    "QUANTITY": "measurements",
    "CARDINAL": "plain numbers",
    "ORDINAL": "first, second and so on",
}


def meaning(term: str) -> str:
    return _MEANINGS.get(term, "")


def page(result: tables.Result, worst: Worst, reading_notes: Sequence[str]) -> str:
    systems, pairs = result["systems"], result["differences"]
    first = next(iter(systems.values()))
    grouped = {name: each["groups"] for name, each in systems.items() if "groups" in each}
    return render_with_script(
        "scoring/report/templates/page.html",
        answer=of_systems(result),
        systems=list(systems),
        types=list(first["strict"]["by_type"] | first["figures"]["by_type"]),
        warnings=[*tables.warnings(systems), *reading_notes],
        terms=worst.flagged.most_often(),
        rows=result["n"],
        has_intervals=tables.has_intervals(result),
        notes=tables.notes(result, systems),
        overview=tables.overview(systems),
        by=result["by"],
        groups={name: tables.overview(groups) for name, groups in grouped.items()},
        group_names=list(dict.fromkeys(name for groups in grouped.values() for name in groups)),
        group_plot=grouped and by_group(systems, result["by"]),
        trend=over_time(systems, result["by"]),
        statistics=tables.statistics(systems),
        differences=pairs and tables.differences(pairs, len(pairs) <= _MOST_PAIRS),
        plots=plots(systems),
        each=min(worst.each, result["n"]),
        examples=worst.examples(),
    )


def render_with_script(path: str, **values: Any) -> str:
    """Renders a template that lists examples, with the report's CSS and JavaScript inlined."""
    style, script = (resource(f"scoring/report/templates/page.{kind}") for kind in ("css", "js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render(path, style=style, script=script, script_hash=digest, **values)


def resource(path: str) -> str:
    return (files("factsum_jax") / path).read_text("utf-8")


def render(path: str, **values: Any) -> str:
    import jinja2  # Here, because most jobs make no page.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("factsum_jax", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["meaning"] = meaning
    environment.globals.update(meaning=meaning, colour=colour, direction=direction)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.get_template(path).render(values)
