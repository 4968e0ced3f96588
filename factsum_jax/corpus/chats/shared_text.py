"""Finds the instructions and few-shot examples that a file's prompts share, and cuts them out.

A *block* is the segments (lines and sentences) that occur in exactly the same rows. A block in
every row is instructions, unless the answers draw on it. A file may hold several templates, so a
block in only some rows counts too, if it reads as instructions and the answers draw on the rest.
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

SAMPLE = 100  # The fewest rows to sample, spread over the file.
_MOST_CHARACTERS = 20_000_000  # In the sample.
_SMALLEST_SHARE, _NEARLY_ALL = 0.1, 0.9  # The share of distinct prompts that hold a block.
_SHORTEST_RUN = 3  # Words. Less may be a speaker's name.
_DATA = re.compile(r'[|\t]|"\s*:')  # A table's header, or a key of JSON.
_INSTRUCTS = re.compile(
    r"\b(?:summar\w+|examples?|instructions?|you are an?|your task|the following|answer"
    r"|respond|rewrite|tl;dr)\b|^(?:Q|A|input|output|question):",
    re.I | re.M,
)

Exchanges = Sequence[Exchange]  # One row's. The last one's `given` includes the others'.


class SharedText(NamedTuple):
    """Holds the segments to cut out of each prompt, and how often."""

    counts: Counter[str]

    @classmethod
    def of(cls, rows: Iterable[Exchanges], source: Source) -> "SharedText":
        """Finds the shared text of a file's rows and logs it. Refuses an ambiguous case."""
        sample, option = _sample(rows), source.reading.shared_text
        found = Counter[str]()
        for block, holders in _blocks(sample) if option != "source" else ():
            evidence = _Evidence.of(cls(block), holders)
            if evidence.start and _is_instructions(evidence, len(holders), len(sample), source):
                found |= block
        shared = cls(found)
        if not option:
            _check_has_a_source(shared, sample, source)
        return shared

    def remove(self, given: Sequence[Piece]) -> list[Piece]:
        """Returns each piece without the shared text."""
        return self.split(given)[0]

    def cut_from(self, row: Exchanges) -> list[Exchange]:
        """Returns a row without the shared text, and without few-shot exchanges."""
        unique = self.remove(row[-1].given)
        kept = [each for each in row[:-1] if _as_segment(each) not in self.counts] + [row[-1]]
        return [Exchange(unique[: len(given)], replies) for given, replies in kept]

    def split(self, given: Sequence[Piece]) -> tuple[list[Piece], list[Piece]]:
        """Returns what is left of each piece, and the runs of shared text that were cut out."""
        left, unique, shared = self.counts.copy(), list[Piece](), list[Piece]()

        def is_shared(segment: str) -> bool:
            left[segment.strip()] -= 1
            return left[segment.strip()] >= 0

        for piece in given:
            if not (piece.is_prompt and self.counts):
                unique.append(piece)
                continue
            runs = [(common, [*run]) for common, run in groupby(segments(piece.text), is_shared)]
            kept = list[str]()
            for number, (is_common, run) in enumerate(runs, 1):
                end = len(run) if is_common else 0
                while end and number < len(runs) and _DATA.search(run[end - 1]):
                    end -= 1  # A table's header stays, since the row's figures need it.
                text = "".join(run[:end])
                is_long = len(runs) == 1 or len(text.split()) >= _SHORTEST_RUN
                if text and (is_long or _INSTRUCTS.search(text)):
                    shared.append(Piece(text, piece.kind))
                    del run[:end]
                kept += run
            unique.append(Piece("".join(kept).strip(), piece.kind))
        return unique, shared


NOTHING_SHARED = SharedText(Counter())


def may_share(row: Exchanges) -> bool:
    """Says whether a row has a prompt, or an earlier exchange, that other rows may have too."""
    return any(piece.is_prompt for piece in row[-1].given) or any(map(_as_segment, row[:-1]))


class _Evidence(NamedTuple):
    """Holds the evidence on a block. Each float is a share of the rows that have it."""

    start: str  # Its first characters, for messages.
    instructs: bool  # It reads as instructions.
    is_given: bool  # It is part of a prompt, and not just earlier exchanges.
    has_answers: bool
    rest_requests: float  # The rest of the prompt passes `is_request`.
    rest_asks: float  # The rest passes `asks`.
    uses_block: float  # The answer has a word that only the block has.
    mostly_block: float  # It has more such words than words from the rest.
    mostly_rest: float

    @classmethod
    def of(cls, block: SharedText, rows: Sequence[Exchanges]) -> "_Evidence":
        votes, cut = [], list[Piece]()
        for given, replies in (row[-1] for row in rows):
            others, shared = block.split(given)
            cut, texts = cut or shared, [piece.text for piece in others]
            words = content_words(joined(reply.text for reply in replies if reply))
            rest = words & all_words(joined(texts))
            in_block = len(words & all_words(joined(piece.text for piece in shared)) - rest)
            asking = all(map(is_request, texts)), all(map(asks, texts))
            drawing = in_block > 0, in_block > max(len(rest), 1), 0 < len(rest) >= in_block
            votes.append((bool(words), *asking, *drawing))
        answered, *shares = (sum(column) / len(votes) for column in zip(*votes, strict=True))
        # A few-shot example repeats a label such as "Text:".
        has_examples = any(
            _is_an_exchange(segment) or (count > 1 and segment.endswith(":"))
            for segment, count in block.counts.items()
        )
        instructs = has_examples or any(
            piece.kind == "system" or _INSTRUCTS.search(piece.text) for piece in cut
        )
        text = joined(piece.text for piece in cut) or joined(filter(_is_an_exchange, block.counts))
        start = " ".join(text[:200].replace("\0", " ").split())[:50]
        return cls(start, instructs, bool(cut), answered > 0, *shares)


def _is_instructions(found: _Evidence, rows: int, total: int, source: Source) -> bool:
    is_everywhere = rows >= _NEARLY_ALL * total
    what = f'{"every prompt has" if is_everywhere else "many prompts have"} "{found.start}"'
    if not is_everywhere:
        is_cut = found.instructs and found.mostly_rest > 0.5
        is_cut = is_cut and found.mostly_block < 0.25
    elif source.reading.shared_text or not found.is_given:
        is_cut = True
    elif found.rest_requests > 0.5:
        is_cut = found.has_answers and found.uses_block < 0.25
    elif found.mostly_block > 0.5 and found.instructs and found.rest_asks <= 0.5:
        raise InputError(
            f"{source}: {what}, and the answers draw on that text more than on the rest. If it is "
            "their source, pass --shared-text source. If it is instructions or worked examples, "
            "which support nothing, pass --shared-text instructions."
        )
    else:  # Reports may all open with one line, which their summaries then repeat.
        is_cut = found.mostly_block <= 0.5 and (found.instructs or found.uses_block <= 0.5)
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
    """Samples distinct rows evenly from a file of unknown length, in bounded memory."""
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
        found = Counter(filter(None, (each.strip() for text in texts for each in segments(text))))
        found.update(filter(None, map(_as_segment, row[:-1])))
        for segment, count in found.items():
            holders[segment][at] = count
    blocks = defaultdict[tuple[int, ...], Counter[str]](Counter)
    for segment, counts in holders.items():
        if len(counts) >= max(2, _SMALLEST_SHARE * len(sample)):
            blocks[tuple(counts)][segment] = min(counts.values())
    return [(block, [sample[at] for at in rows]) for rows, block in blocks.items()]


def _as_segment(exchange: Exchange) -> str:
    """Encodes a chat's earlier exchange as a string, to be counted like a segment."""
    return "".join(f"\0{r.asked}\0{r.text}" for r in exchange.replies if r and r.asked)


def _is_an_exchange(segment: str) -> bool:
    return segment.startswith("\0")


def _check_has_a_source(shared: SharedText, sample: Sequence[Exchanges], source: Source) -> None:
    """Refuses a file whose prompts only ask, unless the user named the document column."""
    unique = [piece for row in sample for piece in shared.remove(row[-1].given) if piece.text]
    has_answers = any(reply and reply.text for row in sample for reply in row[-1].replies)
    only_asks = unique and all(piece.is_prompt and is_request(piece.text) for piece in unique)
    if only_asks and has_answers and "document" not in source.reading.columns:
        raise InputError(
            f"{source}: its rows have a question or a request, and no text to work from. Add the "
            "passages that the model was given, or name their column with --document-column."
        )
