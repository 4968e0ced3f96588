"""Reads rows that hold a list of tokens and a list of their tags, as Hugging Face's sets do."""

from collections.abc import Iterator, Sequence
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import find_field
from factsum_jax.corpus.reader import is_columnar
from factsum_jax.corpus.row import MAX_SUMMARY, Row, check_text
from factsum_jax.corpus.source import Source
from factsum_jax.tagger.labelled.spans import fields_of
from factsum_jax.tagger.labelled.tagged import TaggedToken, samples_of
from factsum_jax.tagger.labelled.text import LabelledText

TagNames = str | Sequence[str] | None  # As a list, or as "O,B-PER,I-PER".

_TOKENS = ("tokens", "words")
_TAGS = ("ner_tags", "ner_labels", "ner", "tags", "labels", "label")


def holds_tags(rows: Sequence[Row]) -> bool:
    first = fields_of(rows[0])
    tokens, tags = (first.get(_key(first, names)) for names in (_TOKENS, _TAGS))
    return all(isinstance(each, list) and _is_flat(each) for each in (tokens, tags))


def read(source: Source, rows: Sequence[Row], tag_names: TagNames) -> Iterator[LabelledText]:
    keys = [_key(fields_of(rows[0]), names) for names in (_TOKENS, _TAGS)]
    if isinstance(tag_names, str):
        tag_names = [name.strip(" []'\"") for name in tag_names.split(",")]
    if tag_names is None and is_columnar(source):
        from factsum_jax.corpus.formats import columnar  # Slow to import.

        tag_names = columnar.class_names(source, find_field(keys[1], rows[0].fields) or "")
    sentences = []
    for row in rows:
        tokens, tags = map(fields_of(row).get, keys)
        if not isinstance(tokens, list) or not isinstance(tags, list) or len(tokens) != len(tags):
            raise InputError(
                f'{row.place}: "{keys[0]}" and "{keys[1]}" are not lists of the same length. Give '
                "each token one tag."
            )
        words = (check_text(token, MAX_SUMMARY, f"{row.place}: a token") for token in tokens)
        names = (_name(tag, tag_names, row.place) for tag in tags)
        sentences.append([TaggedToken(row.number, *p) for p in zip(words, names, strict=True)])
    return samples_of(source, list(filter(None, sentences)))


def _key(fields: dict[str, Any], names: Sequence[str]) -> str:
    return next((name for name in names if isinstance(fields.get(name), list)), "")


def _is_flat(items: list[Any]) -> bool:
    return not any(isinstance(item, list | dict) for item in items)


def _name(tag: Any, names: Sequence[str] | None, place: str) -> str:
    if isinstance(tag, str) and not (tag.isdecimal() and len(tag) < 10):
        return check_text(tag.strip(), 200, f"{place}: a tag")
    if names is None:
        raise InputError(
            f"{place}: the tags are numbers, and the file does not hold their names. Pass them in "
            "order from 0, as in --tag-names O,B-PER,I-PER."
        )
    if not isinstance(tag, str | int) or not 0 <= int(tag) < len(names):
        raise InputError(
            f"{place}: the tag {str(tag)[:20]} is not among the {len(names)} that have names, "
            "which count from 0. Correct it, or --tag-names."
        )
    return names[int(tag)]
