"""Writes the sentences that open a result: how many summaries pass, why, and who is best."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from factsum_jax.scoring.tables import LEVEL, STOPS, UNCHECKED, Interval, Result, cell, percent


class Entrant(NamedTuple):
    """Holds what a system, a group of rows or a sweep's arm is ranked by."""

    supported: float | None  # The share of its names and figures that are supported.
    entities: float  # The mean for a summary, as is `words`.
    checked: float = 1  # The share of its summaries that could be checked.
    words: float = 0

    @classmethod
    def of(cls, result: Result) -> "Entrant":
        both = result["names_and_figures"]
        shares = both["precision_source"], both["per_summary"], result["checked"]
        return cls(*shares, result["words_per_summary"])

    @property
    def score(self) -> float:
        """Returns the value that `--fail-under` tests. Unchecked summaries lower it."""
        return (self.supported or 0) * self.checked


def of_systems(result: Result) -> list[str]:
    """Sums up a result of `score` in a few short paragraphs."""
    systems = result.get("systems", {"": result})
    if len(systems) == 1:
        (system,) = systems.values()
        lines = [_passes(system), _supported(system)]
    else:
        names = dict.fromkeys([*result["ranking"]["order"], *systems])
        shares = (f"{percent(systems[name]['passed'])} for {name}" for name in names)
        lines = [f"Summaries that pass: {_listed([*shares])}.", _ranks(result["ranking"], systems)]
    for name, system in systems.items():
        of = f" of {name}" if len(systems) > 1 else ""
        if trend := system.get("trend"):
            lines.append(_trend(trend, of))
        elif len(system.get("groups", ())) > 1:
            best = _ranks(system["group_ranking"], system["groups"])
            lines.append(f"By {result['by']}{of}: {best}")
    return lines


def of_ranking(
    ranking: Result, entrants: Mapping[str, Entrant], noun: str = "names and figures"
) -> str:
    first, lead, lines = ranking["first"], ranking["lead"], []
    if first:
        best = entrants[first[0]]
        share = f"{percent(1 - (best.supported or 0))} of its {noun} are not in the source"
        if best.checked < 1:
            share += f", and {percent(1 - best.checked)} of its summaries could not be checked"
        if len(first) > 1:
            others = first[1] if len(first) == 2 else f"{len(first) - 1} others"
            lines.append(f"{first[0]} and {others} are level. For {first[0]}, {share}.")
        else:
            lines.append(f"{first[0]} {'ranks first' if lead else 'alone is ranked'}: {share}.")
    if lead:
        is_next = lead["over"] == ranking["order"][len(first)]
        lines.append(
            f"That is {100 * lead['size']:.1f} points ahead of {lead['over']}"
            f"{', the next' * is_next}{_significance(lead['interval'], 'gap')}."
        )
        if best.entities < entrants[lead["over"]].entities / 2:
            lines.append(f"But it writes under half as many {noun}, which makes that easier.")
    return " ".join([*lines, *_not_ranked(ranking["not_ranked"])])


def _ranks(ranking: Result, results: Mapping[str, Result]) -> str:
    return of_ranking(ranking, {name: Entrant.of(each) for name, each in results.items()})


def _not_ranked(reasons: Mapping[str, str]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name, reason in reasons.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        verb = "is not ranked:" if len(names) == 1 else "are not ranked. For each,"
        yield f"{_listed(names)} {verb} {reason}."


def _passes(system: Result) -> str:
    total, (share, ends, _) = system["summaries"], cell(system, ("passed",), False)
    passed = round(system["passed"] * total)
    line = f"{share} of the summaries pass{f' {ends}' * bool(ends)}: {passed:,} of {total:,}."
    if blank := system["nothing_to_check"]:
        line += f" Of those, {blank:,} had no name or figure to check."
    stopped = {key: count for key, count in system["stopped"].items() if count}
    causes = [
        f"{count:,} {'for ' * (key not in UNCHECKED)}{STOPS[key]}" for key, count in stopped.items()
    ]
    if both := sum(stopped.values()) - (total - passed):
        causes[1] += f" ({both:,} for both)"
    return line + f" Stopped: {_listed(causes)}." * bool(causes)


def _supported(system: Result) -> str:
    both = system["names_and_figures"]
    where = "the judged summaries" if system["stopped"]["not_judged"] else "the summaries"
    if both["precision_source"] is None:
        return f"No name or figure was found in {where}."
    total, unsupported = both["counts"]["entities"], both["counts"]["unsupported"]
    return (
        f"Of the {total:,} names and figures in {where}, {unsupported:,} "
        f"({percent(unsupported / total)}) {'is' if unsupported == 1 else 'are'} not in the source."
    )


def _trend(trend: Result, of: str) -> str:
    slope = 100 * trend["passed"]
    if abs(slope) < 0.05:
        return f"The share{of} that passes is steady from {trend['per']} to {trend['per']}."
    return (
        f"The share{of} that passes {'rises' if slope > 0 else 'falls'} by {abs(slope):.1f} points "
        f"a {trend['per']}{_significance(trend['interval'], 'trend')}."
    )


def _significance(interval: Interval, what: str) -> str:
    if interval is None:
        return ""
    low, high = (100 * end for end in interval)
    conclusion = "does not rule out chance"
    if low * high > 0:
        conclusion = f"shows that the {what} is more than chance"
    return f", and the {LEVEL:.0%} interval, {low:z.1f} to {high:z.1f}, {conclusion}"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
