"""Finds the instructions and worked examples that a file's prompts share, and cuts them out.

The segments that occur in just the same rows are a block. A block in every row is instructions,
unless the answers show it to be their source. A file may hold several templates, so a block in only
some rows is instructions too, if it is worded as such and the answers draw on the rest.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.chats.prompts import (
    Exchange,
    Piece,
    all_words,
    asks,
    content_words,
    is_request,
    joined,
    segments,
)
from factsum_jax.corpus.source import Source

SAMPLE = 100  # At least so many rows, spread over the file, show what its prompts share.
_MOST_CHARACTERS = 20_000_000  # Of long prompts, fewer are taken.
_SMALLEST_SHARE, _NEARLY_ALL = 0.1, 0.9  # Of the different prompts, for a block.
_SHORTEST_RUN = 3  # Words. Less may be a speaker's name.
_DATA = re.compile(r'[|\t]|"\s*:')  # A table's header, or a key of JSON.
_INSTRUCTS = re.compile(
    r"\b(?:summar\w+|examples?|instructions?|you are an?|your task|the following|answer"
    r"|respond|rewrite|tl;dr)\b|^(?:Q|A|input|output|question):",
    re.I | re.M,
)

Exchanges = Sequence[Exchange]  # One row's. The last was given all that the others were.


class SharedText(NamedTuple):
    """Holds the segments to cut out of each prompt, and how often."""

    counts: Counter[str]

    @classmethod
    def of(cls, rows: Iterable[Exchanges], source: Source) -> "SharedText":
        """Learns it from a file's rows, says what it found, and refuses what is unclear."""
        sample, said = _sample(rows), source.reading.shared_text
        found = Counter[str]()
        for block, holders in _blocks(sample) if said != "source" else ():
            evidence = _Evidence.of(cls(block), holders)
            if evidence.start and _is_instructions(evidence, len(holders), len(sample), source):
                found |= block
        shared = cls(found)
        if not said:
            _check_has_a_source(shared, sample, source)
        return shared

    def own(self, given: Sequence[Piece]) -> list[Piece]:
        """Returns each piece without the shared text."""
        return self.parted(given)[0]

    def cut_from(self, row: Exchanges) -> list[Exchange]:
        """Returns a row without the shared text, and without exchanges that are worked examples."""
        own = self.own(row[-1].given)
        kept = [each for each in row[:-1] if _as_segment(each) not in self.counts] + [row[-1]]
        return [Exchange(own[: len(given)], replies) for given, replies in kept]

    def parted(self, given: Sequence[Piece]) -> tuple[list[Piece], list[Piece]]:
        """Returns what is left of each piece, and the runs of shared text that were cut out."""
        left, own, shared = self.counts.copy(), list[Piece](), list[Piece]()

        def is_shared(segment: str) -> bool:
            left[segment.strip()] -= 1
            return left[segment.strip()] >= 0

        for piece in given:
            if not (piece.is_prompt and self.counts):
                own.append(piece)
                continue
            runs = [(common, [*run]) for common, run in groupby(segments(piece.text), is_shared)]
            kept = list[str]()
            for number, (is_common, run) in enumerate(runs, 1):
                end = len(run) if is_common else 0
                while end and number < len(runs) and _DATA.search(run[end - 1]):
                    end -= 1  # The row's own figures cannot be read without their headings.
                text = "".join(run[:end])
                is_long = len(runs) == 1 or len(text.split()) >= _SHORTEST_RUN
                if text and (is_long or _INSTRUCTS.search(text)):
                    shared.append(Piece(text, piece.kind))
                    del run[:end]
                kept += run
            own.append(Piece("".join(kept).strip(), piece.kind))
        return own, shared


NOTHING_SHARED = SharedText(Counter())


def may_share(row: Exchanges) -> bool:
    """Says whether a row has a prompt, or an earlier exchange, that other rows may have too."""
    return any(piece.is_prompt for piece in row[-1].given) or any(map(_as_segment, row[:-1]))


class _Evidence(NamedTuple):
    """Holds what the rows with a block show about it. Each share is of those rows."""

    start: str
    is_worded_as_instructions: bool
    is_given: bool  # It is not, if it only has exchanges and the source lies elsewhere.
    has_answers: bool
    only_requests: float  # The rest of the prompt only asks.
    questions: float  # It is short, and holds a question.
    use_it: float  # The answer has a word that only the block has.
    rest_on_it: float  # It has more such words than words of the rest.
    rest_on_the_rest: float

    @classmethod
    def of(cls, block: SharedText, rows: Sequence[Exchanges]) -> "_Evidence":
        votes, cut = [], list[Piece]()
        for given, replies in (row[-1] for row in rows):
            own, shared = block.parted(given)
            cut, texts = cut or shared, [piece.text for piece in own]
            words = content_words(joined(reply.text for reply in replies if reply))
            rest = words & all_words(joined(texts))
            its = len(words & all_words(joined(piece.text for piece in shared)) - rest)
            asking = all(map(is_request, texts)), all(map(asks, texts))
            votes.append(
                (bool(words), *asking, its > 0, its > max(len(rest), 1), 0 < len(rest) >= its)
            )
        answered, *shares = (sum(column) / len(votes) for column in zip(*votes, strict=True))
        # A worked example has the labels, such as "Text:", that the row's own text then has.
        has_examples = any(
            _is_an_exchange(segment) or (count > 1 and segment.endswith(":"))
            for segment, count in block.counts.items()
        )
        is_worded = has_examples or any(
            piece.kind == "system" or _INSTRUCTS.search(piece.text) for piece in cut
        )
        text = joined(piece.text for piece in cut) or joined(filter(_is_an_exchange, block.counts))
        start = " ".join(text[:200].replace("\0", " ").split())[:50]
        return cls(start, is_worded, bool(cut), answered > 0, *shares)


def _is_instructions(found: _Evidence, rows: int, every: int, source: Source) -> bool:
    is_everywhere = rows >= _NEARLY_ALL * every
    what = f'{"every prompt has" if is_everywhere else "many prompts have"} "{found.start}"'
    if not is_everywhere:
        is_cut = found.is_worded_as_instructions and found.rest_on_the_rest > 0.5
        is_cut = is_cut and found.rest_on_it < 0.25
    elif source.reading.shared_text or not found.is_given:
        is_cut = True
    elif found.only_requests > 0.5:
        is_cut = found.has_answers and found.use_it < 0.25
    elif found.rest_on_it > 0.5 and found.is_worded_as_instructions and found.questions <= 0.5:
        raise InputError(
            f"{source}: {what}, and the answers draw on that text more than on the rest. If it is "
            "their source, pass --shared-text source. If it is instructions or worked examples, "
            "which support nothing, pass --shared-text instructions."
        )
    else:  # Reports may all open with one line, which their summaries then repeat.
        is_cut = found.rest_on_it <= 0.5 and (
            found.is_worded_as_instructions or found.use_it <= 0.5
        )
    if is_cut:
        source.notes.say(
            f"{what}. That text is taken for instructions, and left out of the source. "
            "--shared-text source keeps it."
        )
    elif is_everywhere:
        source.notes.say(
            f"{what}. That text is taken for part of the source. --shared-text instructions leaves "
            "it out."
        )
    return is_cut


def _sample(rows: Iterable[Exchanges]) -> list[Exchanges]:
    """Keeps different rows from all over a file, in bounded memory. Equal rows show nothing."""
    kept, stride = dict[tuple[Piece, ...], Exchanges](), 1
    for at, row in enumerate(rows):
        if at % stride == 0:
            asked = (Piece(reply.asked) for reply in row[-1].replies if reply)
            kept.setdefault((*(row[-1].given or asked),), row)
            is_large = sum(len(p.text) for given in kept for p in given) > _MOST_CHARACTERS
            if len(kept) > 2 * SAMPLE or (is_large and len(kept) > 4):
                kept, stride = dict([*kept.items()][::2]), 2 * stride
    return list(kept.values())


def _blocks(sample: Sequence[Exchanges]) -> list[tuple[Counter[str], list[Exchanges]]]:
    """Lists each block's segments, with the rows that hold it."""
    holders = defaultdict[str, dict[int, int]](dict)  # How often each row has each segment.
    for at, row in enumerate(sample):
        texts = (piece.text for piece in row[-1].given if piece.is_prompt)
        own = Counter(filter(None, (each.strip() for text in texts for each in segments(text))))
        own.update(filter(None, map(_as_segment, row[:-1])))
        for segment, count in own.items():
            holders[segment][at] = count
    blocks = defaultdict[tuple[int, ...], Counter[str]](Counter)
    for segment, counts in holders.items():
        if len(counts) >= max(2, _SMALLEST_SHARE * len(sample)):
            blocks[tuple(counts)][segment] = min(counts.values())
    return [(block, [sample[at] for at in rows]) for rows, block in blocks.items()]


def _as_segment(exchange: Exchange) -> str:
    """Spells a conversation's earlier exchange so that it can be counted among a row's segments."""
    return "".join(f"\0{r.asked}\0{r.text}" for r in exchange.replies if r and r.asked)


def _is_an_exchange(segment: str) -> bool:
    return segment.startswith("\0")


def _check_has_a_source(shared: SharedText, sample: Sequence[Exchanges], source: Source) -> None:
    """Refuses answers to mere requests, unless a column was named, or is called, the document."""
    own = [piece for row in sample for piece in shared.own(row[-1].given) if piece.text]
    has_answers = any(reply and reply.text for row in sample for reply in row[-1].replies)
    only_asks = own and all(piece.is_prompt and is_request(piece.text) for piece in own)
    if only_asks and has_answers and "document" not in source.reading.columns:
        raise InputError(
            f"{source}: its rows have a question or a request, and no text to work from. Add the "
            "passages that the model was given, or name their column with --document-column."
        )
