"""Describes the tokens that are put around a text: by their spellings, and by their ids."""

from typing import Literal, NamedTuple

SEPARATOR = "<summary>"  # How an export spells `SpecialIds.separator`.
MARKERS = "Entities:", " |", " Summary", ":"  # The fixed words of a JAENS target. See `Markers`.


class SpecialTokens(NamedTuple):
    """Says which kind of tokenizer a family has, and how it spells its special tokens."""

    algorithm: Literal["BPE", "Unigram"]  # Byte-level BPE, or SentencePiece's Unigram.
    transformers_class: str
    bos: str | None = None  # Sources and targets start with this, if there is one.
    eos: str = "</s>"
    pad: str = "<pad>"
    masks: tuple[str, ...] = ("<mask>",)  # Spellings of the mask token, in order of preference.
    pattern: str = "<(/?s|pad|unk|mask)>"  # A regex for all special tokens, including those above.
    sentinels: tuple[str, ...] = ()  # Tokens appended to the pieces of a `spiece.model`.
    # Tokens inserted after the first two pieces of a `spiece.model`.
    reserved: tuple[str, ...] = ()
    # The piece for a newline, which SentencePiece would otherwise drop.
    line_end: str | None = None
    transformers_options: tuple[tuple[str, int], ...] = ()  # For an export's tokenizer_config.json.


class Markers(NamedTuple):
    """Holds the ids of `MARKERS`."""

    before_list: tuple[int, ...] = (0, 0, 0)
    between_items: tuple[int, ...] = (0,)
    like_separator: tuple[int, ...] = (0,)  # The word whose embedding initialises the separator's.
    before_summary: tuple[int, ...] = (0,)


class SpecialIds(NamedTuple):
    """Holds a tokenizer's special token ids. The defaults serve code that needs only lengths."""

    bos: int | None = None
    eos: int = 0
    separator: int = 0  # Marks the end of a preamble. No text encodes to it.
    markers: Markers = Markers()
    new_characters: tuple[int, ...] = ()  # The ids of characters that a run adds to the vocabulary.

    @property
    def opening(self) -> list[int]:
        """Lists the tokens that sources and targets start with."""
        return [] if self.bos is None else [self.bos]
