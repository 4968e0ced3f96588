"""Fills in the report's template. Users' text is escaped here, and never parsed in the page."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from factsum_jax.scoring import meanings, tables
from factsum_jax.scoring.answer import of_systems
from factsum_jax.scoring.report.axis import colour
from factsum_jax.scoring.report.direction import direction
from factsum_jax.scoring.report.plots import by_group, over_time, plots
from factsum_jax.scoring.report.worst import Worst

_MOST_PAIRS = 3  # With more, a page shows only the differences from the first system.


def page(result: tables.Result, worst: Worst, reading_notes: Sequence[str]) -> str:
    systems, pairs = result["systems"], result["differences"]
    first = next(iter(systems.values()))
    grouped = {name: own for name, own in systems.items() if "groups" in own}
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
        groups={name: tables.overview(own["groups"]) for name, own in grouped.items()},
        group_names=list(dict.fromkeys(g for own in grouped.values() for g in own["groups"])),
        group_plot=grouped and by_group(systems, result["by"]),
        trend=over_time(systems, result["by"]),
        figures=tables.figures(systems),
        differences=pairs and tables.differences(pairs, len(pairs) <= _MOST_PAIRS),
        plots=plots(systems),
        each=min(worst.each, result["n"]),
        examples=worst.examples(),
    )


def render_with_script(path: str, **values: Any) -> str:
    """Fills in a template that lists examples, which takes the report's style and script."""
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
    environment.filters["meaning"] = meanings.meaning
    shared = {"meaning": meanings.meaning, "not_available": meanings.NOT_AVAILABLE}
    environment.globals.update(shared, colour=colour, direction=direction)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.get_template(path).render(values)
