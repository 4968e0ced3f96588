"""Turns a word into features of its shape, prefixes and suffixes, to handle unseen names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
from jaxtyping import Int

SLOTS = 10
SHAPES = 2  # The first slots hold shapes, such as "Aa9". These are always known, so get no dropout.
_MIN_COUNT = 2  # A feature with a lower count would only memorise its one label.


class _Shapes(dict[int, str]):
    def __missing__(self, code: int) -> str:
        letter = chr(code)
        symbol = "9" if letter.isdigit() else letter
        if letter.isalpha():  # The script is a clue too.
            symbol = ("Aa" if code < 0x250 else "Яя")[not letter.isupper()]
        self[code] = symbol
        return symbol


_TO_SHAPE = _Shapes()


def features(word: str) -> list[str]:
    shape, lower = word.translate(_TO_SHAPE), word.lower()
    return [
        "k" + "".join(symbol for symbol, _ in groupby(shape)),
        "K" + shape[:5],
        "w" + lower,
        "1" + word[:1],
        "p" + lower[:3],
        "P" + lower[:5],
        "a" + lower[-1:],
        "b" + lower[-2:],
        "c" + lower[-3:],
        "d" + lower[-4:],
    ]


class SpellingFeatures:
    def __init__(self, known: Sequence[str]) -> None:
        self.known = list(known)
        self._ids = {feature: at for at, feature in enumerate(known, 1)}

    @classmethod
    def learn(cls, words: Iterable[str]) -> "SpellingFeatures":
        counts = Counter[str]()
        for word, count in Counter(words).items():
            counts.update(dict.fromkeys(features(word), count))
        return cls(sorted(feature for feature, count in counts.items() if count >= _MIN_COUNT))

    def __call__(self, words: Sequence[str]) -> Int[np.ndarray, "words slots"]:
        """Returns the ids of each word's features, with 0 for one that is not known."""
        ids = [self._ids.get(feature, 0) for word in words for feature in features(word)]
        return np.array(ids, np.int32).reshape(-1, SLOTS)
