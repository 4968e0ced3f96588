"""Allows a number such as "2-0" or "1,500" only if the source has that whole number."""

import re
from functools import lru_cache

import numpy as np

from factsum_jax.decoding.guard.token_letters import Mask, TokenLetters

_NUMBER = re.compile(r"\d+(?:[-–.,:]\d+)*")
_UNFINISHED = re.compile(rf"(?<!\d){_NUMBER.pattern}[-–.,:]?\Z")
_LONGEST = 64  # Characters.


class NumberConstraint:
    """Says which tokens may come next in a summary whose numbers come from `source`."""

    def __init__(self, source: str, letters: TokenLetters) -> None:
        self._letters, self._numbers = letters, frozenset(_NUMBER.findall(source))
        self._starts = {n[: end + 1] for n in self._numbers for end in range(min(len(n), _LONGEST))}
        self._after = lru_cache(64)(self._allowed_after)

    def __call__(self, tokens: list[int]) -> Mask:
        begun = _UNFINISHED.search(self._letters.text(tokens)[-_LONGEST:])
        return self._after(begun[0] if begun else "")

    def _allowed_after(self, begun: str) -> Mask:
        mask = np.full_like(self._letters.capital, self._is_sound(f"{begun} "))
        for token, text in self._letters.in_numbers.items():
            mask[token] = self._is_sound(begun + text)
        return mask

    def _is_sound(self, text: str) -> bool:
        """Says whether the source has every number in `text`. The last may be unfinished."""
        if (begun := _UNFINISHED.search(text)) and begun[0] in self._starts:
            text = text[: begun.start()]
        return self._numbers.issuperset(_NUMBER.findall(text))
