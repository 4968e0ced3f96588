"""Fills in the report's template. Users' text is escaped here, and never parsed in the page."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from factsum_jax.scoring import tables
from factsum_jax.scoring.report.plots import plots
from factsum_jax.scoring.report.worst import Worst


def page(result: tables.Result, worst: Worst) -> str:
    systems = result["systems"]
    first = next(iter(systems.values()))
    return render_with_script(
        "scoring/report/page.html",
        systems=list(systems),
        types=list(first["strict"]["by_type"] | first["figures"]["by_type"]),
        warnings=[line for system in systems.values() for line in system["warnings"]],
        terms=worst.flagged.most_often(),
        rows=result["n"],
        notes=tables.notes(result, systems),
        figures=tables.figures(systems),
        differences=result["differences"] and tables.differences(result["differences"]),
        breakdowns=tables.breakdowns(systems),
        plots=plots(systems),
        each=min(worst.each, result["n"]),
        examples=worst.examples(),
    )


def render_with_script(path: str, **values: Any) -> str:
    """Fills in a template that lists examples, which takes the report's style and script."""
    style, script = (resource(f"scoring/report/page.{kind}") for kind in ("css", "js"))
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
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.get_template(path).render(values)
