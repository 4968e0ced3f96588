"""Reads a labelled file in any format, and aligns its spans with the tagger's words."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise

import spacy
from spacy.tokens import DocBin

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.console.progress import log
from factsum_jax.corpus.reader import is_columnar, read_rows, starts_as_json
from factsum_jax.corpus.source import FOLDER, Source, reading_errors
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.tagger.inputs.passages import LONGEST, WORD, sentence_ends
from factsum_jax.tagger.labelled import conll, conllu, spans, token_lists
from factsum_jax.tagger.labelled.text import LabelledText
from factsum_jax.tagger.labelled.token_lists import TagNames

_PRINTED_LIST = re.compile(r"""(?:^|[,;\t])"?\[(?:\{["']|[\[(]\d|'[^'\t]*'[, \]]|""[^"\t]+"",)""")
_NOTES = {
    "spans_adjusted": "span(s) were moved to the borders of words",
    "spans_merged": "span(s) shared a word with the one before, and were joined to it",
    "spans_repeated": "span(s) were listed twice, and count once",
    "rows_not_accepted": "row(s) were rejected, skipped or never labelled, and are left out",
    "rows_without_spans": "row(s) have no field of spans, and are taken to hold no entity",
    "spans_over_ends": "span(s) cross the end of a line or a sentence, so tagging cannot find them",
}


def read_labelled(
    source: Source, tag_names: TagNames = None
) -> tuple[list[LabelledText], dict[str, int]]:
    """Returns a file's labelled texts, and counts of what was changed to fit the tagger's words."""
    counts = Counter(dict.fromkeys(_NOTES, 0))
    with reading_errors(source):
        aligned = [_aligned(sample, counts) for sample in _samples(source, tag_names, counts)]
    for key, note in _NOTES.items():
        if counts[key]:
            log.warning(f"{source}: {counts[key]:,} {note}.")
    if not aligned:
        raise InputError(
            f"{source} is empty: it has no labelled rows. Check that it is the right file."
        )
    return aligned, dict(counts)


def _samples(source: Source, tag_names: TagNames, counts: Counter[str]) -> Iterator[LabelledText]:
    if source.suffix == ".spacy":
        return _read_docs(source, counts)
    has_rows = source.suffix == FOLDER or is_columnar(source) or starts_as_json(source)
    if has_rows or _prints_lists(source):
        rows = list(read_rows(source))
        if token_lists.holds_tags(rows) and not spans.holds_spans(rows):
            return token_lists.read(source, rows, tag_names)
        return spans.read(rows, counts)
    return conllu.read(source) if conllu.is_conllu(source) else conll.read(source)


def _prints_lists(source: Source) -> bool:
    """Says whether a file is a table with lists in its cells, and not CoNLL with commas."""
    if source.suffix == ".xlsx":
        return True
    start = islice(source.pieces(), conll.SNIFFED_LINES)
    return source.suffix in (".csv", ".tsv") and any(map(_PRINTED_LIST.search, start))


def _read_docs(source: Source, counts: Counter[str]) -> Iterator[LabelledText]:
    """Reads a `.spacy` file, which is MessagePack. Only its words and entities are decoded."""
    try:
        with source.open() as file:
            docs = list(DocBin().from_bytes(file.read()).get_docs(spacy.blank("xx").vocab))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read {source}: {first_line(error)} Save it again with spaCy's DocBin."
        ) from error
    for number, doc in enumerate(docs, 1):
        if len(doc) and not doc.has_annotation("ENT_IOB"):
            counts["rows_not_accepted"] += 1
            continue
        entities = [Entity(e.text, e.label_, e.start_char, e.end_char) for e in doc.ents]
        tokens = [(token.idx, token.idx + len(token)) for token in doc if not token.is_space]
        yield LabelledText(doc.text, entities, f"{source}, row {number}", tokens)


def _aligned(sample: LabelledText, counts: Counter[str]) -> LabelledText:
    given = sorted(set(sample.entities), key=lambda e: (e.start, e.end, e.label))
    counts["spans_repeated"] += len(sample.entities) - len(given)
    for first, second in pairwise(given):
        if second.start < first.end:
            raise InputError(
                f"{sample.place}: the spans {first.text[:40]!r} ({first.label}) and "
                f"{second.text[:40]!r} ({second.label}) overlap. Keep one of them."
            )
    words = [word.span() for word in WORD.finditer(sample.text)]
    entities: list[Entity] = []
    for entity in given:
        first_word = bisect_right(words, entity.start, key=lambda word: word[1])
        stop = bisect_left(words, entity.end, key=lambda word: word[0])
        if first_word >= stop:
            raise InputError(f"{sample.place}: a span of {entity.label} holds no word. Remove it.")
        start, end = words[first_word][0], words[stop - 1][1]
        counts["spans_adjusted"] += (start, end) != (entity.start, entity.end)
        if entities and start < entities[-1].end:
            counts["spans_merged"] += 1
            entity = entities.pop()
            start, first_word = entity.start, bisect_left(words, (entity.start, 0))
        if stop - first_word > LONGEST:
            raise InputError(
                f"{sample.place}: a span of {entity.label} has {stop - first_word} words and "
                f"marks, and the limit is {LONGEST}. Shorten it."
            )
        entities.append(Entity(sample.text[start:end], entity.label, start, end))
    ends = [*sentence_ends(sample.text)]
    counts["spans_over_ends"] += sum(ends[bisect_right(ends, e.start)] < e.end for e in entities)
    return sample._replace(entities=entities)
