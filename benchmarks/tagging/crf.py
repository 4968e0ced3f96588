"""Measures a CRF's F1 on the tagger's corpora, from words, affixes and case in a window of 2.

It needs python-crfsuite, which `make parity` installs. Its penalties are chosen on the dev set.
"""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from pathlib import Path

import pycrfsuite

from benchmarks.harness import parser, report
from benchmarks.tagging.ner import CORPORA, SIZES, split
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.tagger.labelled.tagged import entities_of
from factsum_jax.tagger.labelled.text import LabelledText
from factsum_jax.tagger.metrics import scores

_WINDOW = 2
_PENALTIES = ({"c1": 0.1, "c2": 0.1}, {"c1": 0.0, "c2": 0.05})
_ITERATIONS = 100


def features(sample: LabelledText) -> list[list[str]]:
    words = [list(_of_word(sample.text[start:end])) for start, end in sample.tokens]
    padded = [["edge"]] * _WINDOW + words + [["edge"]] * _WINDOW
    return [
        [f"{shift}:{name}" for shift in range(2 * _WINDOW + 1) for name in padded[at + shift]]
        for at in range(len(words))
    ]


def _of_word(word: str) -> Iterator[str]:
    kinds = (
        "X" if c.isupper() else "x" if c.islower() else "d" if c.isdigit() else c for c in word
    )
    yield f"shape={''.join(kind for kind, _ in groupby(kinds))}"
    yield f"word={(lower := word.lower())}"
    for size in 2, 3:
        yield from (f"prefix={lower[:size]}", f"suffix={lower[-size:]}")


def _tags(sample: LabelledText) -> list[str]:
    def tag(start: int, entity: Entity | None) -> str:
        return f"{'B' if start == entity.start else 'I'}-{entity.label}" if entity else "O"

    return [
        tag(start, next((e for e in sample.entities if e.start <= start < e.end), None))
        for start, _ in sample.tokens
    ]


def measure(data: Path, lang: str, tokens: int | None) -> dict[str, float]:
    trainer, tried = pycrfsuite.Trainer(verbose=False), []
    for sample in split(data, lang, "train", tokens):
        trainer.append(features(sample), _tags(sample))
    with tempfile.TemporaryDirectory() as folder:
        for number, penalties in enumerate(_PENALTIES):
            trainer.set_params(penalties | {"max_iterations": _ITERATIONS})
            trainer.train(model := f"{folder}/{number}")
            tried.append((_f1(model, split(data, lang, "dev")), model, penalties))
        dev, model, penalties = max(tried)
        return {"f1": _f1(model, split(data, lang, "test")), "dev_f1": dev, **penalties}


def _f1(model: str, samples: Sequence[LabelledText]) -> float:
    tagger = pycrfsuite.Tagger()
    with tagger.open(model):
        found = [entities_of(s.text, s.tokens, tagger.tag(features(s))) for s in samples]
    return 100 * scores(zip((s.entities for s in samples), found, strict=True))["f1"]


def main() -> None:
    given = parser(__doc__).parse_args()
    result = {
        f"{CORPORA[lang]}, {size}": measure(given.data, lang, SIZES[size])
        for lang, size in product(CORPORA, SIZES)
    }
    report(result, given.json)


if __name__ == "__main__":
    main()
