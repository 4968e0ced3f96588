"""A tagger's passages, tags and metrics, against slow and obvious versions."""

import re
from itertools import product

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factsum_jax import Entity
from factsum_jax.tagger import tags
from factsum_jax.tagger.inputs.passages import LONGEST, WORD, passages
from factsum_jax.tagger.metrics import scores

NAMES = ["O", *(role + kind for role in "SEBI" for kind in "xy")]
VALID = re.compile(r"(O|S.|B(.)(I\2)*E\2)*")
SEGMENTS = np.array([1, 1, 1, 1, 2, 2, 2, 0])[:, None]


def all_valid(table):
    paths = product(range(9), repeat=len(table))
    valid = [path for path in paths if VALID.fullmatch("".join(NAMES[tag] for tag in path))]
    return {path: table[range(len(table)), path].sum() for path in valid}


@pytest.mark.parametrize("seed", range(8))
def test_the_best_tags_and_the_loss_are_those_over_all_valid_sequences(seed):
    table = 2 * np.random.RandomState(seed).randn(8, 9).astype(np.float32)
    table[:, 5:] += seed / 2  # Tempts it to leave entities open.
    sentences = all_valid(table[:4]), all_valid(table[4:7])
    best = [tag for totals in sentences for tag in max(totals, key=totals.get)]
    assert jax.jit(tags.best_tags)(table[:, None], SEGMENTS)[:, 0].tolist() == [*best, 0]

    wanted = (*tags.tags_of(1, 3, 2), 0), (*tags.tags_of(0, 1, 2), *tags.tags_of(0, 2, 2))
    expected = sum(
        np.logaddexp.reduce(list(totals.values())) - totals[path]
        for totals, path in zip(sentences, wanted, strict=True)
    )
    flat = np.array([*wanted[0], *wanted[1], 0])
    assert jax.jit(tags.loss)(table[:, None], flat[:, None], SEGMENTS) == pytest.approx(expected)
    assert list(tags.spans_of(flat, 2)) == [(1, 0, 2), (0, 4, 4), (0, 5, 6)]


@given(st.lists(st.sampled_from(["a ", "Word", ". ", "\n", "x, " * 70, "é", "3.5", "東京"])))
def test_each_word_belongs_to_one_passage(pieces):
    found = list(passages(text := "".join(pieces)))
    assert all(0 < len(passage.words) <= LONGEST for passage in found)
    covered = [passage.words[at].span() for passage in found for at in passage.core]
    assert covered == [word.span() for word in WORD.finditer(text)]


def test_sentences_end_at_stops_but_not_at_abbreviations():
    text = "Dr. J. Lee's U.S. firm lost 3.5 points. Он жил на ул. Ленина!\n東京"
    assert [" ".join(word[0] for word in passage.words) for passage in passages(text)] == [
        "Dr . J . Lee 's U.S. firm lost 3.5 points .",
        "Он жил на ул . Ленина !",
        "東 京",
    ]


def test_overlap_counts_any_part_of_an_entity_of_the_same_type():
    def entities(*spans):
        return [Entity("", *span) for span in spans]

    labelled = entities(("A", 0, 10), ("A", 20, 25), ("B", 30, 35), ("A", 40, 45))
    predicted = entities(("A", 0, 3), ("A", 5, 10), ("A", 20, 25), ("C", 30, 35), ("A", 45, 50))
    result = scores([(labelled, predicted)])
    assert (result["precision"], result["recall"]) == (1 / 5, 1 / 4)
    assert (result["overlap_precision"], result["overlap_recall"]) == (3 / 5, 2 / 4)
    assert result["overlap_f1"] == pytest.approx(6 / 11)
    assert [result["by_type"]["B"][key] for key in ("precision", "recall", "f1")] == [None, 0, 0]
    assert scores([([], [])])["f1"] is None
