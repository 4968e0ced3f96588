"""Matches dates and numbers by value: "£3m" is "three million pounds", and "5 May" "May 5th"."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.strict.russian import lemma
from factsum_jax.entities.strict.words import Run, key_of, near
from factsum_jax.entities.support import Match
from factsum_jax.entities.text_cache import per_text

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: n for n, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_ORDINALS = {re.sub("y$", "ie", word) + "th": n for word, n in _VALUES.items()}
_ORDINALS |= {"first": 1, "second": 2, "third": 3, "fifth": 5, "eighth": 8, "ninth": 9}
_ORDINALS |= {"twelfth": 12}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"trillion": 10**12}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "bn": 10**9, "tn": 10**12}
_MONTHS = "january february march april may june july august september october november december"
_SAME = {month[:3]: month for month in _MONTHS.split()} | {"sept": "september"}
_SAME |= {"%": "percent", "£": "pound", "$": "dollar", "€": "euro", "¥": "yen"}
_SAME |= {"km": "kilometre", "kg": "kilogram", "kilometer": "kilometre", "meter": "metre"}
# What a summary may add to a figure, or leave out.
_HEDGES = """the a an of and to at about around almost nearly roughly approximately some over under
    more less fewer than up least as many much just only estimated old aged"""
_TOKEN = re.compile(r"\d{1,30}(?:[.,:]\d{1,30}){0,9}(?:st|nd|rd|th)?|per cent\b|[^\W\d_]+|[%£$€¥]")


class _Token(NamedTuple):
    key: str | Decimal
    span: Span


def match(entity: str, text: str) -> Match:
    """Finds the places where an entity's figures, units and names stand together, in any order."""
    wanted = _tokens(entity)
    tokens, places = _indexed(text)
    keys, spans = {token.key for token in wanted}, set()
    reach = len(wanted)  # Leaves room for one word in between.
    rarest = min((places.get(key, []) for key in keys), key=len, default=[])
    for at, _ in near(places.get(wanted[0].key, []), rarest, reach) if wanted else ():
        for start in range(max(at - reach, 0), at + 1):
            close = [token for token in tokens[start : start + reach + 1] if token.key in keys]
            if {token.key for token in close} == keys:
                spans.add((close[0].span[0], close[-1].span[1]))
                break
    if not wanted and entity.strip() and (at := text.find(entity)) >= 0:
        spans.add((at, at + len(entity)))
    if spans:
        return Match((entity,), tuple(sorted(spans)), whole=True)
    absent = [entity[slice(*token.span)] for token in wanted if token.key not in places]
    return Match(missing=" ".join(absent) if 0 < len(absent) < len(wanted) else entity)


@per_text
def _indexed(text: str) -> tuple[list[_Token], dict[str | Decimal, list[Run]]]:
    tokens, places = _tokens(text), defaultdict(list)
    for at, token in enumerate(tokens):
        places[token.key].append((at, at + 1))
    return tokens, dict(places)


def _tokens(text: str) -> list[_Token]:
    hedges = _HEDGES.split()
    return [token for token in _with_values(text) if token.key not in hedges]


def _with_values(text: str) -> Iterator[_Token]:
    """Yields a text's tokens, with each number as one token however many words it takes."""
    parts: list[Decimal] = []  # Of the number so far, the largest first.
    start = end = 0
    lower = text.replace("İ", "I").lower()
    has_capitals = text != lower
    for found in _TOKEN.finditer(lower):
        word, gap = found[0], text[end : found.start()]
        if word in ("may", "march") and has_capitals and text[found.start()] == "m":
            word = f"to {word}"  # Not the month.
        goes_on = bool(parts) and gap in ("", " ", "-", " and ")
        if goes_on and word == "and" and parts[-1] >= 100:
            continue
        scale = _SCALES.get(word) or (_SHORT_SCALES.get(word) if not gap else None)
        value = _value(word)
        if goes_on and scale:
            smaller = [part for part in parts if part < scale] or parts
            parts = [*parts[: -len(smaller)], sum(smaller, Decimal()) * scale]
        elif goes_on and value and word.isalpha() and parts[-1] >= 20 and _fits(value, parts[-1]):
            parts.append(value)
        else:
            if parts:
                yield _Token(sum(parts, Decimal()), (start, end))
            value = Decimal(_SCALES[word]) if word in _SCALES else value
            parts, start = [] if value is None else [value], found.start()
            if value is None:
                yield _Token(_unit(word), found.span())
        end = found.end()
    if parts:
        yield _Token(sum(parts, Decimal()), (start, end))


def _value(word: str) -> Decimal | None:
    if found := re.fullmatch(r"((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)(?:st|nd|rd|th)?", word):
        return Decimal(found[1].replace(",", ""))
    value = _VALUES.get(word, _ORDINALS.get(word))
    return None if value is None else Decimal(value)


def _fits(value: Decimal, before: Decimal) -> bool:
    """Says whether a value fills the zeros that the last part ends in, as five does twenty's."""
    return int(before) % 10 ** len(str(value)) == 0


def _unit(word: str) -> str:
    key = key_of(lemma(word).replace(" ", ""))
    key = key[:-1] if len(key) > 3 and key.endswith("s") and key[:-1] not in _SCALES else key
    return _SAME.get(key, key)
