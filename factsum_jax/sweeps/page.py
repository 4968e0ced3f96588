"""Fills in a sweep's page. It has no script, and users' text is escaped."""

from typing import Any, NamedTuple

from factsum_jax.scoring.report.excerpts import merged
from factsum_jax.scoring.report.page import render, resource
from factsum_jax.scoring.tables import HEADLINE, METRICS, ROUGE, Result, Table
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.sweeps import charts, tables
from factsum_jax.sweeps.arm_scoring import read_examples
from factsum_jax.sweeps.folder import SweepFolder


class _Article(NamedTuple):
    source: str
    written: dict[str, dict[str, Any]]  # By group.


def page(result: Result, folder: SweepFolder) -> str:
    shown = {"Passed, supported and against the references": tables.headline(result)}
    shown |= {f"By the {m} matcher": tables.columns(m) for m in MATCHERS if m != "strict"}
    differences = (charts.differences(result, *each) for each in shown.items())
    return render(
        "sweeps/page.html",
        result=result,
        style=resource("scoring/report/templates/page.css") + resource("sweeps/page.css"),
        answer=tables.answer(result),
        budget=tables.budget(result),
        budgets=tables.budgets(result),
        notes=tables.notes(result),
        warnings=tables.warnings(result),
        differences=[plot for plot in differences if plot.groups],
        overview=[*charts.trade_off(result), *charts.losses(result)],
        alphas=[(each, list(charts.against_alpha(result, each))) for each in result["alphas"]],
        sets=[
            (title, result["rows"][part], _tables(result, part))
            for part, title in tables.TEST_SETS.items()
            if result["rows"][part]
        ],
        articles=_articles(result, folder),
    )


def _tables(result: Result, part: str) -> dict[str, tuple[Table, Table]]:
    """Returns the figures and the differences, for the verdicts, each matcher and ROUGE."""
    columns = {"verdicts": HEADLINE} if tables.counts_figures(result["groups"]) else {}
    columns |= {f"{m} matcher": {name: (m, key) for key, name in METRICS.items()} for m in MATCHERS}
    columns["ROUGE"] = {name: ("rouge", key) for key, name in ROUGE.items()}
    return {
        name: (tables.figures(result, part, shown), tables.differences(result, part, shown))
        for name, shown in columns.items()
    }


def _articles(result: Result, folder: SweepFolder) -> list[_Article]:
    """Returns example articles, each with the summary of every group's first finished seed.

    A sweep that has only its counts has none.
    """
    written: dict[str, list[dict[str, Any]]] = {}
    for arm in result["arms"]:
        path = folder.examples(arm["name"], arm["key"])
        if arm["status"] == "finished" and arm["group"] not in written and path.exists():
            written[arm["group"]] = read_examples(path)
    return [
        _Article(merged(own["source"] for own in each), dict(zip(written, each, strict=True)))
        for each in zip(*written.values(), strict=True)
    ]
