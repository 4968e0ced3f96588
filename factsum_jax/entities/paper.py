"""The `paper` matcher is that of Nan et al. 2021."""

import heapq
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice

from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.substrings import Searchable, caseless, searchable
from factsum_jax.entities.support import EVIDENCE, Match


def paper(entity: str, text: str, label: str | None = None) -> Match:
    """Finds the longest runs of the entity's words that the text has as substrings, in any case.

    It is lenient by design ("Iran" matches "Tirana"), so that scores compare with published ones.
    """
    source = searchable(text)
    runs = _longest_runs(entity.split(), source)
    if not (fragments := tuple(run for run in runs if " " in run or not is_stop_word(run))):
        return Match(missing=entity)
    spans = heapq.merge(*map(source.occurrences, set(map(caseless, fragments))))
    return Match(fragments, tuple(islice(spans, EVIDENCE)))


def _longest_runs(words: Sequence[str], source: Searchable) -> Iterator[str]:
    """Yields the longest runs of words that the source has, in one pass with a growing size."""
    joined = " ".join(words)
    lower, offsets = caseless(joined), [0, *accumulate(len(word) + 1 for word in words)]
    holds = lru_cache(64)(source.holds) if len(words) > 8 else source.holds  # Looping text repeats.
    lacking = [0, *accumulate(not source.holds_word(word) for word in lower.split())]

    def occurs(first: int, size: int) -> bool:
        if first + size > len(words) or lacking[first + size] > lacking[first]:
            return False
        return size == 1 or holds(lower[offsets[first] : offsets[first + size] - 1])

    size, firsts = 1, list[int]()
    for first in range(len(words)):
        if occurs(first, size):
            while occurs(first, size + 1):
                size, firsts = size + 1, []
            firsts.append(first)
    shared: dict[str, str] = {}  # Equal runs are one string in memory.
    runs = (joined[offsets[first] : offsets[first + size] - 1] for first in firsts)
    return (shared.setdefault(run, run) for run in runs)
