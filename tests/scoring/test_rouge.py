import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from factsum_jax.corpus.reader import read_rows
from factsum_jax.scoring.rouge import Rouge, rouge
from tests.helpers import write_rows

ORACLE = RougeScorer(Rouge._fields, use_stemmer=True)
PIECES = ["a", "b", "run", "Running", "runs", "café", "U.S.", "3.5", "it's", "Â£", "İ", "\n", ""]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map(" ".join)


def expected(references, hypothesis):
    scores = ORACLE.score_multi(references, hypothesis)
    return pytest.approx([scores[name].fmeasure for name in Rouge._fields], abs=1e-12)


@settings(max_examples=500)
@given(st.lists(texts, min_size=1, max_size=3), texts)
def test_it_equals_rouge_score(references, hypothesis):
    assert rouge(references, hypothesis) == expected(references, hypothesis)


def test_it_equals_rouge_score_on_news(shared):
    for row in read_rows(shared / "cnndm" / "test.jsonl.gz"):
        summary, lead = row.fields["summary"], row.fields["document"][:400].replace(". ", ".\n")
        assert rouge([summary], lead) == expected([summary], lead)


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        ("Кот сидел на окне.", "кот сидел на полу"),
        ("बिल्ली खिड़की पर बैठी", "बिल्ली खिड़की पर सोई"),
        ("جلس القط على النافذة", "جلس القط على الأرض"),
        ("猫在窗上", "猫在窗下"),
    ],
)
def test_other_scripts_count_their_own_words(reference, hypothesis):
    assert rouge([reference], hypothesis) == pytest.approx([3 / 4, 2 / 3, 3 / 4, 3 / 4])


def test_lsum_takes_lines_as_sentences_and_l_does_not():
    scores = rouge(["one two\nthree four"], "three four\none two")
    assert (scores.rougeL, scores.rougeLsum) == (0.5, 1)


def test_sentences_on_one_line_are_split_unless_a_flag_says_not(cli, tmp_path):
    sentences = ["Mr. Lee of the U.S. Navy left.", "Rain closed two roads.", "A ferry sank."]

    def scored(gap, *flags):
        texts = {"reference": gap.join(sentences), "hypothesis": gap.join(sentences[::-1])}
        path = write_rows(tmp_path / "a.jsonl", [{"document": "In Oslo."} | texts])
        found = json.loads(cli("score", path, "--json", *flags)[1])["rouge"]
        return found

    lined, on_one_line = scored("\n"), scored(" ", "--no-split-sentences")
    assert scored(" ") == scored(" ", "--split-sentences") == lined
    assert lined["rougeLsum"] == 1
    assert on_one_line == lined | {"rougeLsum": lined["rougeL"]}
