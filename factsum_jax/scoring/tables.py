"""Formats a result's metrics as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from factsum_jax.settings.registry import MATCHERS

Result = dict[str, Any]
Statistic = tuple[str, ...]  # A path of keys in a result, such as ("paper", "mean", "f1").
Interval = Sequence[float] | None

LEVEL = 0.95  # The confidence level of every interval.
# The reasons why a summary does not pass: each one's key in a result, and its label.
STOPS = {
    "names": "an unsupported name",
    "figures": "an unsupported figure",
    "empty": "empty",
    "failed": "failed",
    "cut_off": "cut off",
    "not_judged": "not judged",
}
# These mean that a summary was not checked in full, and are then its only reason.
UNCHECKED = ("empty", "failed", "cut_off", "not_judged")
METRICS = {
    "precision_source": "precision-source",
    "precision_target": "precision-target",
    "recall_target": "recall-target",
    "f1": "F1",
}
_BREAKDOWNS: dict[str, Statistic] = {
    "names supported, by words in the source": ("strict", "by_source_length"),
    "names supported, by type": ("strict", "by_type"),
    "figures supported, by type": ("figures", "by_type"),
}
ROUGE: dict[str, Statistic] = {f"ROUGE-{n}": ("rouge", f"rouge{n}") for n in (1, 2, "L", "Lsum")}
HEADLINE: dict[str, Statistic] = {
    "passed": ("passed",),
    "names and figures": ("names_and_figures", "precision_source"),
    "names": ("strict", "precision_source"),
    "figures": ("figures", "precision_source"),
}
_COUNTS = ("entities_per_summary", "per_summary", "words_per_summary")
AGAINST_REFERENCES: dict[str, Statistic] = {
    name: ("strict", key) for key, name in METRICS.items() if key != "precision_source"
}


class Cell(NamedTuple):
    value: str
    note: str = ""  # An interval, or a count.
    is_clear: bool = False  # Whether a difference's interval leaves out 0.


class Table(NamedTuple):
    header: list[str]
    rows: list[tuple[str, list[Cell]]]  # A row with no cells is a heading.
    explains_rows: bool = True  # Whether the metrics are its rows, and not its columns.

    def lacks_a_value(self) -> bool:
        return any(cell.value == "n/a" for _, cells in self.rows for cell in cells)


def by_matcher(matcher: str) -> dict[str, Statistic]:
    """Maps the label of each of the paper's metrics to its statistic under one matcher."""
    return {label: (matcher, key) for key, label in METRICS.items()}


def _sections() -> dict[str, dict[str, Statistic]]:
    return {
        "summaries": {"passed": ("passed",), "checked": ("checked",)},
        "supported by the source": {name: s for name, s in HEADLINE.items() if name != "passed"},
        "in an average summary": {
            "names and figures stated": ("names_and_figures", "per_summary"),
            "words": ("words_per_summary",),
        },
        "against the references": AGAINST_REFERENCES | ROUGE,
        **{f"{name} matcher": by_matcher(name) for name in MATCHERS if name != "strict"},
    }


def statistics(columns: Mapping[str, Result], are_differences: bool = False) -> Table:
    """Tabulates the results, one in each column. A row with no value at all is left out."""
    rows: list[tuple[str, list[Cell]]] = []
    for heading, named in _sections().items():
        found = [
            (name, [cell(result, statistic, are_differences) for result in columns.values()])
            for name, statistic in named.items()
            if all(_has(result, statistic) for result in columns.values())
        ]
        found = [row for row in found if any(each.value != "n/a" for each in row[1])]
        rows += [(heading, [])] * bool(found) + found
    return Table(list(columns), rows)


def _has(result: Result, statistic: Statistic) -> bool:
    """Says whether a result has a statistic. A run of an earlier release stored fewer."""
    first, *rest = statistic
    return first in result and (not rest or _has(result[first], tuple(rest)))


def overview(each: Mapping[str, Result]) -> Table:
    """Tabulates the verdicts of several systems or groups, one in each row."""
    stops = [stop for stop in STOPS if any(result["stopped"][stop] for result in each.values())]
    supported = {f"{name} supported": HEADLINE[name] for name in ("names", "figures")}
    rows = []
    for name, result in each.items():
        cells = [Cell(f"{result['summaries']:,}"), cell(result, ("passed",), False)]
        cells += (Cell(percent(look_up(result, statistic))) for statistic in supported.values())
        cells += (Cell(f"{result['stopped'][stop]:,}") for stop in stops)
        rows.append((name, cells))
    stopped = (STOPS[stop] if stop in UNCHECKED else f"stopped by {stop}" for stop in stops)
    return Table(["summaries", "passed", *supported, *stopped], rows, explains_rows=False)


def differences(listed: Sequence[Result], every_pair: bool = False) -> Table:
    """Tabulates the differences from the first system, or those of every pair."""
    shown = (d for d in listed if every_pair or d["baseline"] == listed[0]["baseline"])
    return statistics({f"{d['system']} - {d['baseline']}": d for d in shown}, are_differences=True)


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
    """Returns what a reader of the tables has to know, in sentences."""
    recogniser, n = result["recogniser"], result["n"]
    shared = f" of {result['documents']:,} document(s)" if result.get("documents", n) < n else ""
    found_by = f"{recogniser['name']} {recogniser['version']}"
    lines = [f"{n:,} row(s){shared}, with entities found by {found_by}."]
    if has_intervals(result):
        lines.append(f"Brackets hold {LEVEL:.0%} intervals, from resampling the documents.")
    for name, system in systems.items():
        of = f" of {name}" if len(systems) > 1 else ""
        if chatty := system.get("chat_like_hypotheses"):
            how = "read as their plain text" if result["cleaned"] else "left as they stand"
            lines.append(f"Summaries{of} with Markdown, markers or small talk, {how}: {chatty:,}.")
        if reasoned := system.get("reasoning_set_aside"):
            lines.append(f"Summaries{of} whose reasoning was set aside, unchecked: {reasoned:,}.")
        if system.get("cannot_judge", {}).get("names_nothing"):
            lines.append(f"No name{of} could be judged, since none was found.")
    if any(system.get("stopped", {}).get("not_judged") for system in systems.values()):
        lines.append("Not all the summaries could be judged: see the warnings.")
    if empty := result["empty_documents"]:
        lines.append(f"Empty documents, which support nothing: {empty:,}.")
    if not result["has_references"]:
        lines.append(
            "There are no references, so the summaries are compared with their sources only."
        )
    elif lacking := result["without_reference"]:
        lines.append(f"Rows with no reference, compared with their source only: {lacking:,}.")
    for file, rows in result["left_out"].items():
        lines.append(f"Rows of {file} left out, for an id that another file lacks: {rows:,}.")
    return lines


def has_intervals(result: Result) -> bool:
    """Says whether a result has bootstrap CIs, which takes resamples and several documents."""
    rows: int = result["n"]
    return result["bootstrap"]["resamples"] > 0 and result.get("documents", rows) > 1


def warnings(systems: Mapping[str, Result]) -> list[str]:
    return list(dict.fromkeys(line for system in systems.values() for line in system["warnings"]))


def percent(ratio: float | None) -> str:
    return "n/a" if ratio is None else f"{ratio:.1%}"


def look_up(result: Result, statistic: Statistic) -> Any:
    return reduce(getitem, statistic, result)


def estimate(result: Result | None, statistic: Statistic) -> tuple[float | None, Interval]:
    """Returns a statistic's value and its interval. Without a result, both are None."""
    if not result:
        return None, None
    return look_up(result, statistic), look_up(result["intervals"], statistic)


def cell(result: Result, statistic: Statistic, is_difference: bool) -> Cell:
    value, interval = estimate(result, statistic)
    if value is None:
        return Cell("n/a")
    scale, style, unit = (1, ".2f", "") if statistic[-1] in _COUNTS else (100, ".1f", "%")
    if is_difference:
        style, unit = f"+z{style}", ""
    shown = f"{value * scale:{style}}{unit}"
    if interval is None:
        return Cell(shown)
    low, high = (bound * scale for bound in interval)
    return Cell(shown, f"[{low:{style}}, {high:{style}}]", is_difference and low * high > 0)
