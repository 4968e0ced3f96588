"""Indexes a tokenizer's vocabulary by letters, to say which tokens can spell which words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import regex
from jaxtyping import Bool

Mask = Bool[np.ndarray, "tokens"]

# Surrogates count as letters: they stand for the bytes of a character that a token splits.
LETTER = r"[\p{L}\p{M}\p{N}\udc80-\udcff]"
WORD = regex.compile(rf"{LETTER}+")
_HALF_A_SYMBOL = regex.compile(r"[\udcc2\udce2\udcf0][\udc80-\udcbf]*")
_PIECE = regex.compile(rf"(.*?)({LETTER}*)", regex.DOTALL)


def is_capitalised(word: str) -> bool:
    return word[:1].isupper()


def capitalised(word: str) -> str:
    return word[:1].upper() + word[1:]


class TokenLetters:
    def __init__(self, pieces: Sequence[bytes], special: Iterable[int]) -> None:
        """Takes each token's bytes. A token with no bytes is barred, unless it is in `special`."""
        self._pieces = pieces
        # These map letters to tokens: `_inner` tokens continue a word, and `_opening` start one.
        self._inner: dict[bytes, list[int]] = defaultdict(list)
        self._opening: dict[bytes, list[int]] = defaultdict(list)
        self.goes_on: Mask = np.zeros(len(pieces), bool)
        self.capital: Mask = np.zeros(len(pieces), bool)
        self.digits: Mask = np.zeros(len(pieces), bool)
        self.in_numbers: dict[int, str] = {}  # The tokens that can be part of a number.
        has_letters, rank = np.zeros(len(pieces), bool), {}
        for token in range(len(pieces)):
            text = self.text([token])
            before, letters = _PIECE.fullmatch(text).groups()
            self.goes_on[token] = regex.match(LETTER, text) is not None
            self.capital[token], has_letters[token] = is_capitalised(letters), bool(letters)
            self.digits[token] = any(map(str.isdecimal, text))
            if self.digits[token] or text in ("-", "–", ".", ",", ":"):
                self.in_numbers[token] = text
            if letters:
                (self._opening if before else self._inner)[_bytes(letters)].append(token)
            if before == " ":
                rank[letters] = token
        # These two masks mark tokens that end the current word, such as " the" (`lower_case`) and
        # "," (`no_letters`). Tokens with no bytes are left out unless they are in `special`. That
        # bars <unk>, which a model would otherwise write in place of a banned name.
        self.lower_case: Mask = has_letters & ~self.goes_on & ~self.capital
        self.no_letters: Mask = ~has_letters & ~self.goes_on & np.array([bool(p) for p in pieces])
        self.no_letters[list(special)] = True
        # Vocabularies are in order of frequency, so "police" comes before "Police", and "China"
        # before "china". That tells an ordinary word from a name, in any language.
        self.common_words = frozenset(
            capitalised(word)
            for word, token in rank.items()
            if word.islower() and token < rank.get(capitalised(word), len(pieces))
        )

    def text(self, tokens: Iterable[int]) -> str:
        joined = b"".join(self._pieces[token] for token in tokens if token < len(self._pieces))
        return _HALF_A_SYMBOL.sub("\ufffd", joined.decode(errors="surrogateescape"))

    def only(self, token: int) -> Mask:
        return np.arange(len(self._pieces)) == token

    def continuing(self, begun: str, words: Iterable[str]) -> Mask:
        """Marks the tokens that extend the partial word `begun` towards one of `words`."""
        start = _bytes(begun)
        rests = (word[len(start) :] for word in map(_bytes, words) if word.startswith(start))
        return self._prefixes(self._inner, rests)

    def opening(self, words: Iterable[str]) -> Mask:
        """Marks the tokens that start one of `words` after a space or punctuation."""
        return self._prefixes(self._opening, map(_bytes, words))

    def _prefixes(self, index: dict[bytes, list[int]], words: Iterable[bytes]) -> Mask:
        mask = np.zeros(len(self._pieces), bool)
        prefixes = {word[:end] for word in words for end in range(1, min(len(word), 64) + 1)}
        mask[[token for prefix in prefixes for token in index.get(prefix, ())]] = True
        return mask


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
