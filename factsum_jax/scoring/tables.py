"""Formats a result's figures as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from factsum_jax.settings.registry import MATCHERS

Result = Mapping[str, Any]
Statistic = tuple[str, ...]

LEVEL = 0.95  # Of every interval.
METRICS = {
    "precision_source": "precision-source",
    "precision_target": "precision-target",
    "recall_target": "recall-target",
    "f1": "F1",
}
_BREAKDOWNS: dict[str, Statistic] = {
    "strict precision-source by words in the source": ("strict", "by_source_length"),
    "strict precision-source by type": ("strict", "by_type"),
    "precision-source of numbers and dates": ("figures", "by_type"),
}
ROUGE = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L", "rougeLsum": "ROUGE-Lsum"}
_FEW = 0.05  # Up to this share of rows may be cut wrongly into sentences, at an abbreviation.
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
    explains_rows: bool = True  # Whether the metrics are its rows, and not its columns.

    def lacks_a_figure(self) -> bool:
        return any(cell.value == "n/a" for _, cells in self.rows for cell in cells)


def as_shown(result: Result) -> Result:
    """Blanks the figures of a scored result that would mislead a reader.

    Those are the intervals of one row, and the share of clean summaries of a system that leaves
    most of them empty.
    """
    shown: Any = deepcopy(result) if has_intervals(result) else without_intervals(result)
    systems = shown.get("systems", {"": shown})
    silent = {name for name, own in systems.items() if is_mostly_empty(own, result["n"])}
    pairs = [d for d in shown.get("differences", ()) if silent & {d["system"], d["baseline"]}]
    for each in [*map(systems.get, silent), *pairs]:
        for section in each.values():
            if isinstance(section, dict) and "fully_supported" in section:
                section["fully_supported"] = None
    return shown


def without_intervals(tree: Any, is_inside: bool = False) -> Any:
    """Copies a result, with None for each of its intervals."""
    if isinstance(tree, Mapping):
        is_estimate = "rouge" in tree  # A system, too, could be called "intervals".
        return {
            key: without_intervals(value, is_inside or (is_estimate and key == "intervals"))
            for key, value in tree.items()
        }
    if is_inside:
        return None
    return list(map(without_intervals, tree)) if isinstance(tree, list) else tree


def is_mostly_empty(system: Result, rows: int) -> bool:
    return system["empty_hypotheses"] > rows / 2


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


def differences(listed: Sequence[Result], every_pair: bool = False) -> Table:
    """Tabulates the differences from the first system, or those of every pair."""
    shown = (d for d in listed if every_pair or d["baseline"] == listed[0]["baseline"])
    return figures({f"{d['system']} - {d['baseline']}": d for d in shown}, are_differences=True)


def breakdowns(systems: Mapping[str, Result]) -> Table:
    rows: list[tuple[str, list[Cell]]] = []
    for title, path in _BREAKDOWNS.items():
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
    if has_intervals(result):
        lines[0] += f" Brackets hold {bootstrap['level']:.0%} intervals."
    if result.get("cleaned"):
        lines.append("The summaries were cleaned first, of any Markdown, markers and reasoning.")
    for name, system in systems.items():
        of = f" of {name}" if len(systems) > 1 else ""
        if reasoned := system.get("reasoning_set_aside"):
            lines.append(f"Summaries{of} whose reasoning was set aside, unchecked: {reasoned:,}.")
        if empty := system["empty_hypotheses"]:
            lines.append(f"Empty summaries{of}: {empty:,}.")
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
    unsplit = max(system.get("unsplit_rows", 0) for system in systems.values())
    if unsplit > _FEW * (n - result["without_reference"]):
        lines.append(
            f"ROUGE-Lsum is lower than published figures here: it takes each line for a sentence, "
            f"and {unsplit:,} row(s) have several on one line. `factsum score --split-sentences` "
            "splits them."
        )
    for file, rows in result["left_out"].items():
        lines.append(f"Rows of {file} left out, for an id that another file lacks: {rows:,}.")
    return lines


def has_intervals(result: Result) -> bool:
    """Says whether rows were resampled. One row drawn again and again shows nothing."""
    return result["bootstrap"]["resamples"] > 0 and result["n"] > 1


def warnings(systems: Mapping[str, Result]) -> list[str]:
    return list(dict.fromkeys(line for system in systems.values() for line in system["warnings"]))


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
