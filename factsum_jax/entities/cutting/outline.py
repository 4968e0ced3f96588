"""Knows which sentences of a text depend on which: a heading and its section, a list's items."""

import re
from collections.abc import Iterator, Sequence, Set
from itertools import pairwise, takewhile
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.reading.chat import is_farewell

# A block's indent and marker, such as "## ", "- " or "2. ".
PREFIX = re.compile(
    r"(?P<indent>[ \t]*)(?:> ?)*(?:(?P<hashes>#{1,6}) +)?"
    r"(?=(?P<opening>(?:\*\*)?(?P<step>Step )?|\()(?P<number>\d{1,3})"
    r"(?(step)[.:]|[.)])(?:\*\*)?[ \t]|)"
    r"(?P<marker>[-*+–][ \t]+|[•‣▪◦●][ \t]*|\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)][ \t]+"
    r"|\*\*\d{1,3}[.)]\*\*[ \t]+|(?:<[ou]l>)?<li>)?"
)
_BOLD = re.compile(r"(\*\*|__)(?:(?!\1).)+\1:?|(?:<\w+>)*<h[1-6]>.*")
_COLON = re.compile(r":(?:[*_]|</\w+>)*\Z")
_UNSTOPPED = re.compile(r"[\w)][*_]*\Z")
_TABLE_RULE = re.compile(r"\n[ |:]*-[-| :]*\Z")
_SUMMARY_OF = re.compile(r"(?i)(?:\w+ ){0,2}summary of [^:.!?]+")
_ABOUT_THE_TEXT = re.compile(
    r"(?i)\b(?:summary|overview|passage|article|text|points|facts|details|takeaways|highlights"
    r"|stories|topics|themes)\b"
)
# A block's section is the blocks after it with a higher rank. Markdown's headings rank 1 to 6.
_TITLE, _INTRO, _PARAGRAPH, _HEADER, _ITEM = range(7, 12)


class TextBlock(NamedTuple):
    """Holds a heading, a paragraph, a list's item or a table's row."""

    sentences: range
    prefix: re.Match[str]
    rank: int
    introduces: bool  # Whether it ends by announcing its section, as "Drugs stopped:" does.


class Outline:
    def __init__(self, text: str, sentences: Sequence[Span]) -> None:
        self._texts = [text[start:end] for start, end in sentences]
        prefixes = {
            at: prefix
            for at, (start, end) in enumerate(sentences)
            if (prefix := PREFIX.match(text, start, end))
            and (at == 0 or prefix["marker"] or text[start - 1] == "\n")
        }
        bounds = pairwise([*prefixes, len(sentences)])
        blocks = [self._block(range(first, stop), prefixes[first]) for first, stop in bounds]
        self.blocks = [self._reranked(*pair) for pair in pairwise(blocks)] + blocks[-1:]

    def with_dependants(self, dropped: Set[int]) -> set[int]:
        """Adds the sections of dropped headings and items, and headings with nothing left."""
        gone = set(dropped)
        for at, block in enumerate(self.blocks):
            if block.rank >= _HEADER:
                loses_section = gone.issuperset(block.sentences[-1 if block.introduces else 0 :])
            else:
                loses_section = block.introduces and block.sentences[-1] in gone
            if loses_section and (at or not self._only_opens_the_text(block)):
                gone.update(self._section(at))
        for at, block in reversed(list(enumerate(self.blocks))):
            first, *rest = block.sentences
            if (
                block.introduces
                and (held := set(self._section(at)))
                and all(is_farewell(self._texts[each]) for each in held - gone)
            ):
                gone.add(block.sentences[-1])
            is_a_label = _BOLD.fullmatch(self._texts[first], len(block.prefix[0]))
            if rest and is_a_label and gone.issuperset(rest):
                gone.add(first)
        return gone

    def _only_opens_the_text(self, first: TextBlock) -> bool:
        """Says whether the first block is only a title or an opener, such as "Key points:"."""
        ranks = [block.rank for block in self.blocks[1:]]
        if first.rank >= _HEADER or not ranks:
            return False
        is_the_title = first.rank <= _TITLE and first.rank < min(ranks) and ranks[0] < _HEADER
        return is_the_title or _ABOUT_THE_TEXT.search(self._texts[first.sentences[-1]]) is not None

    def _section(self, at: int) -> Iterator[int]:
        later = map(self.blocks.__getitem__, range(at + 1, len(self.blocks)))
        for block in takewhile(lambda block: block.rank > self.blocks[at].rank, later):
            yield from block.sentences

    def _block(self, sentences: range, prefix: re.Match[str]) -> TextBlock:
        first, last = self._texts[sentences[0]][len(prefix[0]) :], self._texts[sentences[-1]]
        titles = (_BOLD,) if sentences.start else (_BOLD, _SUMMARY_OF)
        is_a_title = len(sentences) == 1 and any(title.fullmatch(first) for title in titles)
        introduces = is_a_title or _COLON.search(last) is not None
        if prefix["hashes"]:
            return TextBlock(sentences, prefix, len(prefix["hashes"]), True)
        if _TABLE_RULE.search(last):
            return TextBlock(sentences, prefix, _HEADER, True)
        if prefix["marker"] or len(prefix["indent"].expandtabs()) > 1 or "|" in first:
            return TextBlock(
                sentences, prefix, _ITEM + len(prefix["indent"].expandtabs()), introduces
            )
        rank = _TITLE if is_a_title else _INTRO if introduces else _PARAGRAPH
        return TextBlock(sentences, prefix, rank, introduces)

    def _reranked(self, block: TextBlock, following: TextBlock) -> TextBlock:
        """Reranks a line before a list or a table, so that its section ends with them."""
        if following.rank < _HEADER or block.rank < _TITLE:
            return block
        is_a_label = _UNSTOPPED.search(self._texts[block.sentences[-1]]) is not None
        rank = max(block.rank, _PARAGRAPH)
        return block._replace(rank=rank, introduces=block.introduces or is_a_label)
