import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus.examples import Pair
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.sentence_ends import sentences_of
from factsum_jax.corpus.source import Source
from factsum_jax.corpus.splits import SPLITS, survey
from factsum_jax.corpus.unlabelled import Unlabelled
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.preparing.gap_sentences import centrality, with_gaps
from tests.helpers import SAMPLE, write_rows

SENTENCES = [
    "The council in Leeds will close the old bridge for repairs.",
    "It rained.",
    "Mr. Tom Hale said in Paris that the council will pay for the repairs to the bridge.",
    "Drivers in Leeds will use the new road.",
    "The old bridge will close in the spring.",
]
TEXT = " ".join(SENTENCES)


def test_centrality_is_rouge_against_the_rest():
    scorer = RougeScorer(["rouge1"], use_stemmer=True)
    wanted = [scorer.score(TEXT.replace(s, ""), s)["rouge1"].fmeasure for s in SENTENCES]
    assert centrality(SENTENCES) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "sentences",
    [
        SENTENCES,
        ["J. K. Hale left the U.S. in May.", '"Why?"', "Nobody knows."],
        ["Мост закрыт.", "А. С. Иванов уехал!"],
        ["mr. hale left .", "the bridge is shut ."],
        ["桥关了。", "他说：「为什么？」", "没人知道。"],
    ],
)
def test_sentences_end_at_stops_but_not_at_titles_or_initials(sentences):
    text = " ".join(sentences)
    assert [text[start:end].strip() for start, end in sentences_of(text)] == sentences


@given(st.integers(10, 90), st.sampled_from(["\n", "\r\n", " \n  "]))
def test_wrapped_text_has_the_same_sentences(width, line_end):
    wrapped = line_end.join(textwrap.wrap(TEXT, width))
    text = Unlabelled(Recipe()).clean_document(f"A title\n\n{wrapped}")
    assert [text[start:end].strip() for start, end in sentences_of(text)] == ["A title", *SENTENCES]


def documents_in(path):
    found = survey({split: [Source(path)] for split in SPLITS}, Unlabelled(Recipe()), 0.1, 0)
    return [pair.document for split, pair in found.pairs() if split == "train"]


@pytest.mark.parametrize(
    "lines", [SENTENCES, textwrap.wrap(TEXT, 72), textwrap.wrap(f"{TEXT} " * 3, 120)]
)
def test_plain_text_whose_lines_are_not_documents_is_refused(lines, tmp_path):
    (path := tmp_path / "texts.txt").write_text("\n".join([*lines, "", *lines]))
    with pytest.raises(InputError, match="each document on a line of its own"):
        documents_in(path)


def test_a_table_under_the_name_of_plain_text_is_read_as_one(tmp_path):
    (path := tmp_path / "texts.txt").write_text(f"url\ttext\nexample.org/1\t{TEXT}\n")
    assert documents_in(path) == [TEXT]


@given(
    st.lists(st.sampled_from(SENTENCES), min_size=2, max_size=9),
    st.floats(0.01, 0.99),
    st.integers(1, 60),
)
def test_source_and_target_are_the_text_in_two_parts(tokenizer, sentences, share, room):
    text = " ".join(sentences)
    pair = with_gaps(Pair(1, text, ""), share, tokenizer, len(text), room)
    whole, taken = pair.document, pair.summary.split("\n")
    for offset, sentence in reversed(list(zip(pair.gaps, taken, strict=True))):
        whole = f"{whole[:offset]}{sentence} {whole[offset:]}"
    assert whole.strip() == text
    assert pair.document.strip()
    assert len(taken) == 1 or not tokenizer.encode(pair.summary, room).cut


def test_no_gap_lies_beyond_what_the_model_reads(tokenizer):
    seen = len(" ".join(SENTENCES[1:4])) + 1
    pair = with_gaps(
        Pair(1, " ".join(SENTENCES[1:] + SENTENCES[4:] * 5), ""), 0.3, tokenizer, seen, 99
    )
    assert pair.summary in SENTENCES[1:4]


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_the_filter_and_the_labels_go_by_the_masked_source(family, small_t5, tmp_path):
    model = {"bart": "tiny", "t5": str(small_t5)}[family]
    rows = write_rows(tmp_path / "texts.jsonl", [{"text": TEXT}, {"text": "One sentence."}])
    (lines := tmp_path / "texts.txt").write_text(f"{TEXT}\r\n\r\n")
    config = {"model": model, "data": {"gap_sentences": 0.4, "max_source_length": 128}}
    config["data.drop_overlap"] = False
    manifest = factsum_jax.prepare(
        lines, validation=rows, test=rows, out=tmp_path / "data", config=config
    )
    assert manifest["splits"]["validation"]["skipped"] == {"under 2 sentences": 1}
    (record,) = open_prepared(tmp_path / "data").split("validation")
    assert record.unfiltered.reference == f"{SENTENCES[0]}\n{SENTENCES[2]}"
    assert record.filtered.reference == SENTENCES[0]  # Only the gap named Tom Hale and Paris.
    assert open_prepared(tmp_path / "data").split("train")[0].source == record.source

    from factsum_jax.pretrained.model import find_model

    tokenizer = find_model(model).tokenizer
    mask = 50264 if family == "bart" else tokenizer.separator - 1
    assert record.gaps == (0, len(SENTENCES[1]) + 1)
    first, second = (at for at, token in enumerate(record.source) if token == mask)
    assert record.source[:first] == (
        [0] if family == "bart" else tokenizer.encode("sum up: ", 9).ids
    )
    assert tokenizer.decode(record.source[first:second]) == SENTENCES[1]
    tagged = [
        token for token, tag in zip(record.source, record.filtered.bio_tags, strict=True) if tag > 0
    ]
    assert tokenizer.decode(tagged) == tokenizer.decode(record.filtered.entities) == "Leeds"


@pytest.mark.slow
def test_a_model_pre_trains_with_every_method_and_is_then_fine_tuned(
    prepared, small_config, tmp_path
):
    config = small_config | {"jaens": True, "data": {"gap_sentences": 0.3}}
    factsum_jax.prepare(SAMPLE["train"], out=tmp_path / "data", config=config)
    first = factsum_jax.train(config, data=tmp_path / "data", workdir=tmp_path / "first")
    assert first["validation_loss"] < first["initial_validation_loss"]
    factsum_jax.export(tmp_path / "first", out=tmp_path / "model")
    changes = {"model": tmp_path / "model", "jaens": True}
    second = factsum_jax.train(
        small_config, data=prepared, workdir=tmp_path / "second", overrides=changes
    )
    assert second["validation_loss"] < second["initial_validation_loss"]


@pytest.mark.slow
def test_summaries_are_written_from_the_masked_source(small_config, tmp_path, monkeypatch):
    from factsum_jax.decoding import pipeline

    sources, real = [], pipeline.Task
    monkeypatch.setattr(
        pipeline, "Task", lambda ids, given: sources.append(ids) or real(ids, given)
    )
    changes = {"steps": 2, "data.gap_sentences": 0.3, "evaluation.best": "rouge1"}
    factsum_jax.run(**SAMPLE, out=tmp_path, config=small_config, overrides=changes)
    splits = map(open_prepared(tmp_path / "data").split, ("validation", "test"))
    assert sorted(sources) == sorted(record.source for split in splits for record in split)
