"""Notes the characters of a corpus as it is read, to give the vocabulary those that it lacks."""

import re
import unicodedata
from dataclasses import dataclass, field

from factsum_jax.corpus.examples import Pair
from factsum_jax.pretrained.tokenizer import Tokenizer

_RUN_OF_SPACES = re.compile(r" \s|\s ")


@dataclass
class CorpusCharacters:
    targets_are_sources: bool  # In pre-training, a target is sentences of its document, as lines.
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)  # A space in it stands for runs of spaces.

    def note(self, split: str, pair: Pair) -> None:
        if split == "train":  # When generating, a stand-in serves better than an untrained token.
            self.read.update(_composed(pair.document))
        target = f"{pair.document}\n." if self.targets_are_sources else pair.summary
        target = _composed(target.strip().replace("\r\n", "\n").replace("\r", "\n"))
        self.written.update(target if _RUN_OF_SPACES.search(target) else target.replace(" ", ""))

    def lacking_in(self, tokenizer: Tokenizer) -> str:
        return tokenizer.lacking(self.read, self.written)


def _composed(text: str) -> str:
    """Adds the letters that a normaliser makes of a letter and its combining mark."""
    return (
        text
        if unicodedata.is_normalized("NFC", text)
        else text + unicodedata.normalize("NFC", text)
    )
