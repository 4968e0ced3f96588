"""Computes precision, recall and F1 of entities, by exact match and by any overlap."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.tagger.labelled.text import LabelledText
from factsum_jax.tagger.model import Model


def evaluate(model: Model, samples: Sequence[LabelledText]) -> dict[str, Any]:
    found = model.stream(sample.text for sample in samples)
    return scores((s.entities, list(_on_tokens(f, s))) for s, f in zip(samples, found, strict=True))


def scores(texts: Iterable[tuple[Sequence[Entity], Sequence[Entity]]]) -> dict[str, Any]:
    """Computes the scores from each text's labelled and predicted entities, both in order."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for labelled, predicted in texts:
        exact = set(labelled) & set(predicted)
        for side, entities, others in (
            ("labelled", labelled, predicted),
            ("predicted", predicted, labelled),
        ):
            for entity in entities:
                counts[entity.label][side] += 1
                counts[entity.label][f"{side}_exactly"] += entity in exact
                counts[entity.label][f"{side}_in_part"] += _overlaps(entity, others)
    by_type = {label: _ratios(counts[label]) for label in sorted(counts)}
    return _ratios(sum(counts.values(), Counter())) | {"by_type": by_type}


def _overlaps(entity: Entity, others: Sequence[Entity]) -> bool:
    first = bisect_right(others, entity.start, key=lambda other: other.end)
    stop = bisect_left(others, entity.end, key=lambda other: other.start)
    return any(other.label == entity.label for other in others[first:stop])


def _ratios(counts: Counter[str]) -> dict[str, Any]:
    result: dict[str, Any] = {side: counts[side] for side in ("labelled", "predicted")}
    for prefix, how in ("", "exactly"), ("overlap_", "in_part"):
        precision, recall = (
            counts[f"{side}_{how}"] / counts[side] if counts[side] else None
            for side in ("predicted", "labelled")
        )
        nothing = None if precision is None and recall is None else 0.0
        f1 = 2 * precision * recall / (precision + recall) if precision and recall else nothing
        result |= {f"{prefix}precision": precision, f"{prefix}recall": recall, f"{prefix}f1": f1}
    return result


def _on_tokens(predicted: Sequence[Entity], sample: LabelledText) -> Iterator[Entity]:
    """Widens predicted entities to the file's own tokens, if it has any.

    Each token goes to the first entity that touches it.
    """
    if not (tokens := sample.tokens):
        yield from predicted
        return
    taken = 0
    for entity in predicted:
        first = max(bisect_right(tokens, entity.start, key=lambda token: token[1]), taken)
        taken = bisect_left(tokens, entity.end, key=lambda token: token[0])
        if first < taken:
            start, end = tokens[first][0], tokens[taken - 1][1]
            yield Entity(sample.text[start:end], entity.label, start, end)
