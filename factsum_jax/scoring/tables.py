"""Formats a result's figures as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from factsum_jax.settings.registry import MATCHERS

Result = Mapping[str, Any]
Statistic = tuple[str, ...]

METRICS = {
    "precision_source": "precision-source",
    "precision_target": "precision-target",
    "recall_target": "recall-target",
    "f1": "F1",
}
BREAKDOWNS: dict[str, Statistic] = {
    "strict precision-source by words in the source": ("strict", "by_source_length"),
    "strict precision-source by type": ("strict", "by_type"),
    "precision-source of numbers and dates": ("figures", "by_type"),
}
ROUGE = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L", "rougeLsum": "ROUGE-Lsum"}
_COUNTS = ("entities_per_summary", "per_summary")
_FIGURES: dict[str, Statistic] = {
    "precision-source": ("figures", "precision_source"),
    "summaries with no unsupported figure": ("figures", "fully_supported"),
    "with no unsupported name or figure": ("names_and_figures", "fully_supported"),
    "figures per summary": ("figures", "per_summary"),
}


class Cell(NamedTuple):
    value: str
    note: str = ""  # An interval, or a count.
    is_clear: bool = False  # Whether a difference's interval leaves out 0.


class Table(NamedTuple):
    header: list[str]
    rows: list[tuple[str, list[Cell]]]  # A row with no cells is a heading.


def figures(columns: Mapping[str, Result], are_differences: bool = False) -> Table:
    """Tabulates the results, one in each column. Rows that none has a figure for are left out."""
    sections: dict[str, dict[str, Statistic]] = {
        f"{matcher} matcher": {name: (matcher, key) for key, name in METRICS.items()}
        | {"summaries with no unsupported entity": (matcher, "fully_supported")}
        for matcher in MATCHERS
    }
    if all("figures" in result for result in columns.values()):  # An older run's scores lack them.
        first = {"strict matcher": sections["strict matcher"], "numbers and dates": _FIGURES}
        sections = first | sections
    sections["summaries"] = {"entities per summary": ("entities_per_summary",)}
    sections["summaries"] |= {name: ("rouge", key) for key, name in ROUGE.items()}
    rows: list[tuple[str, list[Cell]]] = []
    for heading, named in sections.items():
        rows.append((heading, []))
        for name, figure in named.items():
            cells = [cell(result, figure, are_differences) for result in columns.values()]
            if figure[-1] == "precision_source" or any(each.value != "n/a" for each in cells):
                rows.append((name, cells))
    return Table(list(columns), rows)


def differences(listed: Sequence[Result]) -> Table:
    return figures({f"{d['system']} - {d['baseline']}": d for d in listed}, are_differences=True)


def breakdowns(systems: Mapping[str, Result]) -> Table:
    rows: list[tuple[str, list[Cell]]] = []
    for title, path in BREAKDOWNS.items():
        columns = [look_up(result, path) for result in systems.values()]
        rows += [(title, [])] * any(of["entities"] for each in columns for of in each.values())
        for group in columns[0]:
            found = [column[group] for column in columns]
            if any(of["entities"] for of in found):
                cells = [
                    Cell(percent(of["precision_source"]), f"of {of['entities']:,}") for of in found
                ]
                rows.append((group, cells))
    return Table(list(systems), rows)


def notes(result: Result, systems: Mapping[str, Result]) -> list[str]:
    """Returns what a reader of the figures has to know, in sentences."""
    recogniser, bootstrap, n = result["recogniser"], result["bootstrap"], result["n"]
    lines = [f"{n:,} row(s), with entities found by {recogniser['name']} {recogniser['version']}."]
    if bootstrap["resamples"]:
        lines[0] += f" Brackets hold {bootstrap['level']:.0%} intervals."
    for name, system in systems.items():
        if empty := system["empty_hypotheses"]:
            of = f" of {name}" if len(systems) > 1 else ""
            lines.append(f"Empty summaries{of}, scored as having no entities: {empty:,}.")
    if doubted := [
        n for n, system in systems.items() if any(system.get("cannot_judge", {}).values())
    ]:
        of = f" of {', '.join(doubted)}" if len(systems) > 1 else ""
        lines.append(f"Not all the summaries{of} could be judged: see the warnings.")
    if empty := result["empty_documents"]:
        lines.append(f"Empty documents, which support nothing: {empty:,}.")
    if not result["has_references"]:
        lines.append("There are no references, so only precision-source is given.")
    elif lacking := result["without_reference"]:
        lines.append(f"Rows with no reference, in precision-source alone: {lacking:,}.")
    for file, rows in result["left_out"].items():
        lines.append(f"Rows of {file} left out, for an id that another file lacks: {rows:,}.")
    return lines


def percent(ratio: float | None) -> str:
    return "n/a" if ratio is None else f"{ratio:.1%}"


def look_up(result: Result, figure: Statistic) -> Any:
    return reduce(getitem, figure, result)


def cell(result: Result, figure: Statistic, is_difference: bool) -> Cell:
    value, interval = look_up(result, figure), look_up(result["intervals"], figure)
    if value is None:
        return Cell("n/a")
    scale, style, unit = (1, ".2f", "") if figure[-1] in _COUNTS else (100, ".1f", "%")
    if is_difference:
        style, unit = f"+z{style}", ""
    shown = f"{value * scale:{style}}{unit}"
    if interval is None:
        return Cell(shown)
    low, high = (bound * scale for bound in interval)
    return Cell(shown, f"[{low:{style}}, {high:{style}}]", is_difference and low * high > 0)
