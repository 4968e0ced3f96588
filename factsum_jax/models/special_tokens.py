"""Describes the tokens that are put around a text: by their spellings, and by their ids."""

from typing import Literal, NamedTuple

SEPARATOR = "<summary>"  # This is how an export spells `SpecialIds.separator`.
MARKERS = "Entities:", " |", " Summary", ":"  # JAENS lays its target out with these words.


class SpecialTokens(NamedTuple):
    """Says which kind of tokenizer a family has, and how it spells its special tokens."""

    algorithm: Literal["BPE", "Unigram"]  # Byte-level BPE, or SentencePiece's Unigram.
    transformers_class: str
    bos: str | None = None  # Sources and targets start with this, if there is one.
    eos: str = "</s>"
    pad: str = "<pad>"
    masks: tuple[str, ...] = ("<mask>",)  # The first that the vocabulary has fills a gap sentence.
    pattern: str = "<(/?s|pad|unk|mask)>"  # This matches every special token, the above among them.
    sentinels: tuple[str, ...] = ()  # These follow the pieces of a `spiece.model`, in this order.
    reserved: tuple[str, ...] = ()  # These go in after its first two pieces.
    line_end: str | None = None  # This piece stands for a line end, which SentencePiece would drop.
    transformers_options: tuple[tuple[str, int], ...] = ()  # An export's tokenizer needs these.


class Markers(NamedTuple):
    """Holds the ids of `MARKERS`."""

    before_list: tuple[int, ...] = (0, 0, 0)
    between_items: tuple[int, ...] = (0,)
    like_separator: tuple[int, ...] = (0,)  # The separator stands for this word.
    before_summary: tuple[int, ...] = (0,)


class SpecialIds(NamedTuple):
    """Holds a tokenizer's ids for them. Where only lengths matter, any ids will do."""

    bos: int | None = None
    eos: int = 0
    separator: int = 0  # No text encodes to this, so a target format can mark a boundary with it.
    markers: Markers = Markers()
    new_characters: tuple[int, ...] = ()  # A run adds these ids to its model's vocabulary.

    @property
    def opening(self) -> list[int]:
        """Lists the tokens that sources and targets start with."""
        return [] if self.bos is None else [self.bos]
