"""Fills in a sweep's page. It has no script, and users' text is escaped."""

from typing import Any

from factsum_jax.scoring.report.page import render, resource
from factsum_jax.scoring.tables import METRICS, ROUGE, Result
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.sweeps import charts, tables
from factsum_jax.sweeps.arm_scoring import read_examples
from factsum_jax.sweeps.folder import SweepFolder


def page(result: Result, folder: SweepFolder) -> str:
    columns = {m: {name: (m, key) for key, name in METRICS.items()} for m in MATCHERS}
    columns["ROUGE"] = {name: ("rouge", key) for key, name in ROUGE.items()}
    compared = [g for g in result["groups"] if g["test"] and g["test"]["difference"]]
    return render(
        "sweeps/page.html",
        result=result,
        style=resource("scoring/report/page.css") + resource("sweeps/page.css"),
        budget=tables.budget(result),
        budgets=tables.budgets(result),
        notes=tables.notes(result),
        failures=tables.failures(result),
        compared=compared,
        differences={m: list(charts.differences(result, m)) for m in MATCHERS},
        overview=[*charts.trade_off(result, "strict"), *charts.losses(result)],
        alphas=[(each, list(charts.against_alpha(result, each))) for each in result["alphas"]],
        sets={
            f"{title}: {result['rows'][part]:,} rows": {
                name: (tables.figures(result, part, shown), tables.differences(result, part, shown))
                for name, shown in columns.items()
            }
            for part, title in tables.TEST_SETS.items()
            if result["rows"][part]
        },
        articles=_articles(result, folder),
    )


def _articles(result: Result, folder: SweepFolder) -> list[dict[str, Any]]:
    """Returns example articles, each with the summary of every group's first finished seed.

    A sweep that has only its counts has none.
    """
    written: dict[str, list[dict[str, Any]]] = {}
    for arm in result["arms"]:
        path = folder.examples(arm["name"], arm["key"])
        if arm["status"] == "finished" and arm["group"] not in written and path.exists():
            written[arm["group"]] = read_examples(path)
    by_article = zip(*written.values(), strict=True)
    return [dict(zip(written, each, strict=True)) for each in by_article]
