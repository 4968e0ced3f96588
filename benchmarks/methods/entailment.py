"""Asks a published entailment model, run by transformers, whether documents entail summaries.

Our matcher cannot grade methods that are built on it, so other benchmarks also call `accepted`. As
a command, this measures how well each candidate model agrees with the people who marked the errors
in `labelled/`. `CHOSEN` had the highest ROC AUC on all three sets.
"""

import math
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import parser, report
from factsum_jax.corpus.reader import read_rows

CHOSEN = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_MODELS = ("cross-encoder/nli-deberta-v3-xsmall", CHOSEN, "facebook/bart-large-mnli")
_SETS = ("ragtruth", "diasumfact", "bump")
_SENTENCE = re.compile(r"""\S.*?(?:(?<![A-Z])(?<!Mr|Ms|Dr|St)[.!?]["'”’]?(?=\s|$)|$)""", re.M)
_WORD = re.compile(r"\w+")
_PREMISE = 150  # Words.
_BATCH = 16

Claim = tuple[str, str]  # This is a document, and one sentence of its summary.


def premise(document: str, sentence: str) -> str:
    """Picks the document's sentences that share the most rare words with this one, in their order.

    These models were trained on short premises, and most documents would not fit them whole.
    """
    parts = _SENTENCE.findall(document)
    words = [set(_WORD.findall(part.lower())) for part in parts]
    counts = Counter(word for part in words for word in part)
    wanted = {
        w: math.log1p(len(parts) / counts[w]) for w in _WORD.findall(sentence.lower()) if counts[w]
    }
    chosen, length = set[int](), 0
    while length < _PREMISE and len(chosen) < len(parts):
        left = (at for at in range(len(parts)) if at not in chosen)
        best = max(left, key=lambda at: sum(w for word, w in wanted.items() if word in words[at]))
        chosen.add(best)
        length += len(parts[best].split())
        wanted = {word: w / 4 if word in words[best] else w for word, w in wanted.items()}
    return " ".join(parts[at] for at in sorted(chosen))


@cache
def _load(name: str) -> tuple[Any, Any]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(name, dtype="float32")
    return AutoTokenizer.from_pretrained(name), model.eval()


def entailment(claims: Sequence[Claim], name: str = CHOSEN) -> np.ndarray:
    """Returns the model's probability that each document entails its sentence."""
    import torch

    tokenizer, model = _load(name)
    label = next(at for at, text in model.config.id2label.items() if text.lower() == "entailment")
    pairs = {claim: (premise(*claim), claim[1]) for claim in claims}
    ordered = sorted(pairs, key=lambda claim: len("".join(pairs[claim])))
    found: dict[Claim, float] = {}
    for start in range(0, len(ordered), _BATCH):
        batch = ordered[start : start + _BATCH]
        texts = map(list, zip(*map(pairs.get, batch), strict=True))
        inputs = tokenizer(
            *texts, padding=True, truncation=True, max_length=384, return_tensors="pt"
        )
        with torch.inference_mode():
            logits = model(**inputs).logits
        found |= zip(batch, logits.softmax(-1)[:, label].tolist(), strict=True)
    return np.array([found[claim] for claim in claims])


def accepted(documents: Sequence[str], summaries: Sequence[str]) -> np.ndarray:
    """Says of each summary whether every sentence has an entailment probability above 0.5."""
    sentences = [_SENTENCE.findall(summary) for summary in summaries]
    claims = [(d, s) for d, each in zip(documents, sentences, strict=True) for s in each]
    entailed = iter(entailment(claims) > 0.5)
    return np.array([sum(next(entailed) for _ in each) == len(each) > 0 for each in sentences])


def _labelled(path: Path) -> Iterator[tuple[Claim, bool]]:
    """Yields each sentence of a clean summary as sound, and each that holds an error as not."""
    for row in (row.fields for row in read_rows(path)):
        for sentence in _SENTENCE.finditer(row["hypothesis"]):
            is_marked = any(a < sentence.end() and sentence.start() < b for a, b, _ in row["spans"])
            if len(sentence[0].split()) > 3 and (is_marked or not row["spans"]):
                yield (row["document"], sentence[0]), not is_marked


def agreement(path: Path, name: str, count: int) -> dict[str, float]:
    """Returns the ROC AUC and acceptance rates on `count` sentences, half of them sound."""
    labelled = list(_labelled(path))
    sound, faulty = (
        entailment(
            random.Random(0).sample([c for c, ok in labelled if ok == kind], count // 2), name
        )
        for kind in (True, False)
    )
    return {
        "auc": float((sound[:, None] > faulty).mean()),
        "sound_accepted": float((sound > 0.5).mean()),
        "faulty_accepted": float((faulty > 0.5).mean()),
    }


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--models", nargs="+", default=_MODELS)
    flags.add_argument("--sentences", type=int, default=100, help="from each labelled set")
    given = flags.parse_args()
    paths = {name: given.data / "labelled" / f"{name}.jsonl.gz" for name in _SETS}
    result = {
        model: {name: agreement(path, model, given.sentences) for name, path in paths.items()}
        for model in given.models
    }
    report(result, given.json)


if __name__ == "__main__":
    main()
