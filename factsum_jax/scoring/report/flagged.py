"""Counts the terms that are flagged most often, from which a team writes its glossary."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from factsum_jax.entities.support import Verdict

_SHOWN = 30
_LONGEST = 100  # Characters. Anything longer is a model's loop, and no term.
_AROUND = re.compile(r"^[Tt]he\s+|['’]s?$")


class FlaggedTerm(NamedTuple):
    text: str
    type: str
    summaries: int


class Flagged:
    def __init__(self) -> None:
        self._summaries, self._types = Counter[str](), dict[str, str]()

    def add(self, verdicts: Iterable[Verdict]) -> None:
        """Adds one summary's verdicts. A term counts once in each."""
        terms = {
            " ".join(_AROUND.sub("", entity.text).split()): entity.label
            for entity, match in verdicts
            if not match.supported and len(entity.text) <= _LONGEST
        }
        self._summaries.update(terms.keys())
        self._types.update(terms)

    def most_often(self) -> list[FlaggedTerm]:
        return [FlaggedTerm(t, self._types[t], n) for t, n in self._summaries.most_common(_SHOWN)]
