"""The quick way of running spaCy's recogniser finds what spaCy finds."""

import pytest
import spacy
from hypothesis import example, given
from hypothesis import strategies as st

from factsum_jax.corpus.reader import read_rows
from factsum_jax.entities.recognisers import spacy_finder
from factsum_jax.entities.recognisers.spacy_decoder import Decoder, is_stock
from factsum_jax.entities.recognisers.spacy_finder import SpacyFinder
from factsum_jax.entities.recognisers.spacy_models import locate

PIECES = ["John", "Smith", "the", "Bank", "of", "New York", "on 3 May", "'s", ".", "\n", " ", "😀"]


@pytest.fixture(scope="module")
def nlp():
    return spacy.load(locate("en_core_web_sm"))


@pytest.fixture(scope="module")
def ours(nlp):
    assert is_stock(nlp, ["ner"])
    return SpacyFinder.load("en_core_web_sm")


def spans(found):
    return [[(e.text, e.label_, e.start_char, e.end_char) for e in spans] for spans in found]


def spacys(nlp, texts):
    return spans(doc.ents for doc in nlp.pipe(texts))


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join), max_size=6))
@example(["", "\n", "They met John", "Smith spoke.", "", "New \n York"])
@example([""])
def test_our_decoder_makes_the_recognisers_own_choices(nlp, texts):
    ner = nlp.get_pipe("ner")
    found = Decoder(ner)(list(map(nlp.make_doc, texts)))
    assert spans(found) == spans(doc.ents for doc in ner.pipe(map(nlp.make_doc, texts)))


def test_an_entity_does_not_run_on_into_the_next_sentence(nlp, ours):
    texts = ["He joined Acme Inc. Police said so.", "It rained.", "The U.S. Army left St. Louis."]
    found = ours.entities(texts)
    assert found == spacys(nlp, texts)
    assert found[0][0].text == "Acme Inc."


def test_degenerate_output_is_read_with_its_offsets(ours):
    (found,) = ours.entities([text := "It rained" + "!" * 99_000 + " It snowed in Spain."])
    assert found[-1] == ("Spain", "GPE", len(text) - 6, len(text) - 1)


def test_news_has_spacys_entities(nlp, ours, shared):
    texts = [row.fields["summary"] for row in read_rows(shared / "cnndm" / "test.jsonl.gz")]
    assert ours.entities(texts) == spacys(nlp, texts)


def test_rules_before_the_recogniser_are_kept(tmp_path):
    nlp = spacy.load(locate("en_core_web_sm"), exclude=["parser", "tagger", "lemmatizer"])
    nlp.add_pipe("entity_ruler", before="ner").add_patterns([{"label": "ORG", "pattern": "rain"}])
    nlp.to_disk(tmp_path)
    (found,) = SpacyFinder.load(str(tmp_path)).entities(["The rain in Spain."])
    assert [entity.text for entity in found] == ["rain", "Spain"]


def test_the_vocabulary_stops_growing(monkeypatch):
    monkeypatch.setattr(spacy_finder, "_VOCABULARY", 10)
    ours, sizes = SpacyFinder.load("en_core_web_sm"), []
    for word in "abc":
        text = " ".join(f"{word}{number}x" for number in range(20)) + ". It rained in Spain."
        assert ours.entities([text])[0][-1].text == "Spain"
        sizes.append(len(ours._nlp.vocab.strings))
    assert sizes[0] == sizes[2]
