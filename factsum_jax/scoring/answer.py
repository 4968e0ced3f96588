"""Words the answer that a result opens with: what invents least, by how much, and how surely."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from factsum_jax.scoring import tables
from factsum_jax.scoring.tables import LEVEL, Result, percent


class Entrant(NamedTuple):
    """Holds what a system, or a sweep's arm, is ranked by."""

    name: str
    precision: float | None  # This is its precision-source.
    named: float  # This is how many entities it writes, in any unit that all share.
    excuse: str = ""  # This says why it cannot be ranked, if it cannot.
    caveat: str = ""  # This says what flatters it, if anything does.


Interval = Sequence[float] | None
Gap = Callable[[str, str], Interval]  # The interval of one's precision-source minus another's.


def of_systems(result: Result) -> list[str]:
    """Answers for a scored result: first for its names, and then for its figures."""
    lines, systems = [], result.get("systems", {"": result})
    for kind, noun in ("strict", "names"), ("figures", "numbers and dates"):
        entrants = [_entrant(name, own, kind, result["n"]) for name, own in systems.items()]
        if kind == "figures":  # Those that cannot be ranked have been named already.
            entrants = [e for e in entrants if e.precision is not None and not e.excuse]
        if len(systems) == 1 and entrants:
            lines.append(_alone(entrants[0], noun))
        elif entrants:
            lines.append(ranking(entrants, noun, _gap(result["differences"], kind)))
    return lines


def ranking(entrants: Sequence[Entrant], noun: str, gap: Gap, rival: str | None = None) -> str:
    """Sets the best against the next best, or against `rival` if that is ranked and is another."""
    rates = {e: 1 - e.precision for e in entrants if e.precision is not None and not e.excuse}
    left_out = [
        f"{e.name} is not ranked: {e.excuse or f'it writes no {noun}'}."
        for e in entrants
        if e not in rates
    ]
    if not rates:
        return " ".join(left_out)
    best, *rest = sorted(rates, key=lambda e: (rates[e], -e.named))
    share, level = percent(rates[best]), [e.name for e in rest if rates[e] == rates[best]]
    if not rest:
        lines = [f"Of the {noun} that {best.name} writes, {share} are not in the source."]
    elif level:
        names = f"{best.name} and {level[0] if len(level) == 1 else f'{len(level)} others'}"
        lines = [f"{names} are level: {share} of their {noun} are not in the source."]
    else:
        lines = [f"{best.name} invents the fewest {noun}: {share} of them are not in the source."]
    if behind := [e for e in rest if e.name not in level]:
        other = next((e for e in behind if e.name == rival), behind[0])
        lead = 100 * (rates[other] - rates[best])
        lines.append(
            f"That is {lead:.1f} points below {other.name}{', the next' * (other is behind[0])}"
            f"{_sureness(gap(best.name, other.name))}."
        )
        if best.named < other.named / 2:
            lines.append(f"But it writes under half as many {noun}, which makes that easier.")
    lines += [f"{best.name} is helped: {best.caveat}."] * bool(best.caveat)
    return " ".join([*lines, *left_out])


def _sureness(interval: Interval) -> str:
    if interval is None:
        return ""
    low, high = (100 * end for end in interval)
    verdict = "shows that the gap is more than chance" if low > 0 else "does not rule out chance"
    return f", and the paired {LEVEL:.0%} interval, {low:z.1f} to {high:z.1f}, {verdict}"


def _alone(entrant: Entrant, noun: str) -> str:
    if entrant.precision is None:
        return f"No {noun} were found in the summaries, so none could be checked."
    unsupported = round((1 - entrant.precision) * entrant.named)
    return (
        f"Of the {entrant.named:,} {noun} in the summaries, {unsupported:,} "
        f"({percent(1 - entrant.precision)}) {'is' if unsupported == 1 else 'are'} not in the "
        f"source.{f' But {entrant.excuse}.' if entrant.excuse else ''}"
    )


def _entrant(name: str, system: Result, kind: str, rows: int) -> Entrant:
    named = sum(group["entities"] for group in system[kind]["by_type"].values())
    doubts = system["cannot_judge"]
    unread = doubts["other_language"] + doubts["lower_case"] + doubts["upper_case"]
    empty, excuse = system["empty_hypotheses"], ""
    caveat = f"{empty:,} of its {rows:,} summaries are empty" * bool(empty)
    if tables.is_mostly_empty(system, rows):
        excuse = caveat
    elif kind == "strict" and unread > rows / 2:
        excuse = f"{unread:,} of its {rows:,} summaries could not be judged"
    return Entrant(name, system[kind]["precision_source"], named, excuse, caveat)


def _gap(differences: Sequence[Result], kind: str) -> Gap:
    pairs = {(d["system"], d["baseline"]): d["intervals"][kind] for d in differences}
    return either_way({pair: found["precision_source"] for pair, found in pairs.items()})


def either_way(intervals: Mapping[tuple[str, str], Interval]) -> Gap:
    """Looks a pair's interval up, and turns it round if it is stored for the opposite order."""

    def gap(first: str, second: str) -> Interval:
        if opposite := intervals.get((second, first)):
            return [-opposite[1], -opposite[0]]
        return intervals.get((first, second))

    return gap
