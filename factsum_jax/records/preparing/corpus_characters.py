"""Collects the characters of a corpus, so that those which the vocabulary lacks can be added."""

import re
import unicodedata
from collections import defaultdict

import numpy as np

from factsum_jax.corpus.examples import Pair
from factsum_jax.pretrained.added_characters import Characters
from factsum_jax.pretrained.tokenizer import Tokenizer

_RUN_OF_SPACES = re.compile(r" \s|\s ")
# A character is rare unless so many training targets have it, or this share of a small corpus.
_ENOUGH, _ENOUGH_SHARE = 20, 0.1
_NOTED = 20 * _ENOUGH  # So many of a character's rows are noted, since some will be held out.


class CorpusCharacters:
    def __init__(self, targets_are_sources: bool = False) -> None:
        """In pre-training, a target is some sentences of its document, on a line each."""
        self._targets_are_sources, self._count = targets_are_sources, 0
        self._read, self._written = set[str](), set[str]()
        self._rows = defaultdict[str, list[int]](list)  # The training rows whose target has each.

    def note(self, split: str, pair: Pair) -> None:
        target = f"{pair.document}\n." if self._targets_are_sources else pair.summary
        target = target.strip().replace("\r\n", "\n").replace("\r", "\n")
        written = _characters(target) - (set() if _RUN_OF_SPACES.search(target) else {" "})
        self._written |= written
        if split == "train":
            self._read |= _characters(pair.document)
            for character in written:
                if len(rows := self._rows[character]) < _NOTED:
                    rows.append(self._count)
            self._count += 1

    def lacking_in(self, tokenizer: Tokenizer, is_trained_on: np.ndarray) -> Characters:
        """Returns the characters to add. `is_trained_on` is False for the held-out rows."""
        added = tokenizer.lacking(self._read, self._written)
        enough = min(_ENOUGH, _ENOUGH_SHARE * is_trained_on.sum())
        rare = (
            character
            for character in tokenizer.characters.rare + added
            if not character.isspace() and is_trained_on[self._rows[character]].sum() < enough
        )
        return Characters(tokenizer.characters.added + added, "".join(rare))


def _characters(text: str) -> set[str]:
    """Returns a text's characters, and those of its NFC form, where accents are composed."""
    return {*text} if text.isascii() else {*text, *unicodedata.normalize("NFC", text)}
