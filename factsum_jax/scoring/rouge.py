"""Computes ROUGE F1 as `rouge-score` does with stemming, and for other scripts than Latin too.

rougeL takes a summary as one sequence. rougeLsum takes each of its lines as a sentence.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import regex

from factsum_jax.corpus.sentence_ends import sentences_of
from factsum_jax.entities.strict.words import UNSPACED

# rouge-score keeps a to z and digits alone. Other alphabets' words are added to those here, and
# scripts without spaces count by the character.
_TOKEN = regex.compile(
    rf"[a-z0-9]+|[{UNSPACED}]\p{{M}}*"
    rf"|(?:[[\p{{L}}\p{{Nd}}]--[\p{{Latin}}\p{{Common}}{UNSPACED}]]\p{{M}}*)+",
    regex.V1,
)

_Tokens = Sequence[str]


class Rouge(NamedTuple):
    rouge1: float
    rouge2: float
    rougeL: float
    rougeLsum: float


def rouge(references: Sequence[str], hypothesis: str) -> Rouge:
    """Returns each ROUGE measure against the reference that it is highest for."""
    lines = _lines(hypothesis)
    scores = [_against(_lines(reference), lines) for reference in references]
    return Rouge(*map(max, zip(*scores, strict=True)))


def in_lines(text: str) -> str:
    """Puts each of a text's sentences on a line of its own, as published ROUGE-Lsum has them."""
    return "\n".join(text[start:end] for start, end in sentences_of(text))


def is_unsplit(text: str) -> bool:
    """Says whether a text is one line that holds several sentences."""
    return "\n" not in text.strip() and len(sentences_of(text)) > 1


def words(text: str) -> list[str]:
    """Returns the stemmed tokens that ROUGE counts in a text."""
    return list(chain(*_lines(text)))


def _against(reference_lines: list[_Tokens], lines: list[_Tokens]) -> Rouge:
    reference, hypothesis = list(chain(*reference_lines)), list(chain(*lines))
    total = len(reference) + len(hypothesis)
    if not reference or not hypothesis:
        return Rouge(0.0, 0.0, 0.0, 0.0)
    words = Counter(reference) & Counter(hypothesis)
    pairs = Counter(pairwise(reference)) & Counter(pairwise(hypothesis))
    longest = len(reference) - _lcs_rows(reference, hypothesis)[-1].bit_count()
    by_lines = longest
    if len(reference_lines) > 1 or len(lines) > 1:
        by_lines = (_union_lcs(reference_lines, lines) & Counter(hypothesis)).total()
    return Rouge(
        2 * words.total() / total,
        2 * pairs.total() / max(total - 2, 1),
        2 * longest / total,
        2 * by_lines / total,
    )


def _lcs_rows(reference: _Tokens, hypothesis: _Tokens) -> list[int]:
    """Builds the table of longest common subsequences, with each row as one integer (Hyyrö 2004).

    Bit i of row j is 0 where the reference's token i lengthens the match with j tokens.
    """
    places: dict[str, int] = {}
    for at, token in enumerate(reference):
        places[token] = places.get(token, 0) | 1 << at
    rows = [ones := (1 << len(reference)) - 1]
    for token in hypothesis:
        matched = rows[-1] & places.get(token, 0)
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & ones)
    return rows


def _union_lcs(reference_lines: list[_Tokens], lines: list[_Tokens]) -> Counter[str]:
    """Counts the reference's tokens that are in their line's longest match with any of `lines`."""
    holding: dict[str, set[_Tokens]] = {}
    for line in set(lines):
        for token in line:
            holding.setdefault(token, set()).add(line)
    hits: Counter[str] = Counter()
    for reference, repeats in Counter(reference_lines).items():
        matched = set()
        for line in set().union(*(holding.get(token, ()) for token in set(reference))):
            rows, i, j = _lcs_rows(reference, line), len(reference), len(line)
            while i and j:
                if reference[i - 1] == line[j - 1]:
                    matched.add(i - 1)
                    i, j = i - 1, j - 1
                elif rows[j] >> (i - 1) & 1:
                    i -= 1
                else:
                    j -= 1
        for at in matched:
            hits[reference[at]] += repeats
    return hits


def _lines(text: str) -> list[_Tokens]:
    lines = (tuple(map(_stem, _TOKEN.findall(line))) for line in text.lower().split("\n"))
    return [line for line in lines if line]


@lru_cache(maxsize=1 << 16)
def _stem(token: str) -> str:
    return _stemmer()(token) if len(token) > 3 and token.isascii() else token


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # Slow to import.

    return PorterStemmer().stem
