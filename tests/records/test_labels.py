"""BIO labels and JAENS lists, with bart-base's own tokenizer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from factsum_jax.corpus.examples import Pair
from factsum_jax.entities.bio import BEGIN, INSIDE, OUTSIDE, UNLABELLED, cut_labels, tagged_spans
from factsum_jax.entities.filtering import Reference, filter_reference
from factsum_jax.entities.paper import paper
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.strict.rules import strict
from factsum_jax.entities.support import match_entities
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.preparing.annotate import Annotator
from factsum_jax.records.preparing.references import CheckedReference
from factsum_jax.settings.schema import DataConfig


def annotated(document, *sentences, cut=1024, matcher=paper):
    """Each sentence is a list of entities, so that no recogniser's whim comes into it."""
    summary, entities, spans = "", [], []
    for names in sentences:
        start = len(summary)
        for name in names:
            entities.append(Entity(name, "ORG", len(summary), len(summary) + len(name)))
            summary += f"{name} and "
        spans.append((start, len(summary)))
    annotator = Annotator.of(DataConfig(max_source_length=cut), find_model("facebook/bart-base"))
    reference = Reference(summary, spans, match_entities(entities, document, matcher))
    variants = reference, filter_reference(reference)
    pair = Pair(1, document, summary)
    return annotator.record(
        pair, annotator.source(pair), CheckedReference(*variants, *variants, [])
    )


def tagged(tokenizer, record, target):
    return [tokenizer.decode(record.source[a:b]) for a, b in sorted(tagged_spans(target.bio_tags))]


@pytest.mark.parametrize(
    ("document", "names", "expected"),
    [
        ("Zelenka left. Zelenka won.", ["Zelenka"], ["Zelenka", "Zelenka"]),
        ('He said "Zelenka won" and “Zelenka lost”', ["Zelenka"], ["Zelenka", "Zelenka"]),
        ("🎉Zelenka🎉 and 👩‍👩‍👧 Oslo ❤️Oslo", ["Zelenka", "Oslo"], ["Zelenka", "Oslo", "Oslo"]),
        ("İİ café Émile Zoë é", ["Émile Zoë"], ["Émile Zoë"]),
        ("Jose\u0301 met Jose", ["Jose"], ["Jose"]),
        ("one\nZelenka  two   Zelenka's", ["Zelenka"], ["Zelenka", "Zelenka"]),
        ("The US told us because", ["US"], ["US"]),
        ("APPLE, Apple, apple", ["Apple"], ["APPLE", "Apple"]),
        ("adidas and Adidas", ["adidas"], ["adidas", "Adidas"]),
        ("Tirana and Iranian", ["Iran"], []),
        ("Mr Smith met John", ["John Smith"], ["Smith", "John"]),
        ("New York City Hall", ["New York", "York City Hall"], ["York City Hall"]),
        ("Red Sea Red", ["Sea Red", "Red Sea"], ["Red Sea"]),
        ("one of the best", ["Bank of the West"], []),
        ("Oslo Oslo", ["Oslo"], ["Oslo", "Oslo"]),
        ("</s> Oslo <mask>", ["Oslo"], ["Oslo"]),
    ],
)
def test_labels_land_on_whole_word_mentions(tokenizer, document, names, expected):
    record, _ = annotated(document, names)
    assert tagged(tokenizer, record, record.unfiltered) == expected


def test_strict_tags_the_evidence_and_lists_the_whole_name(tokenizer):
    document = "The National Health Service and Kelby Ltd sued Quillon."
    record, _ = annotated(document, ["NHS", "Kelby Limited", "Quillon Farms"], matcher=strict)
    assert tagged(tokenizer, record, record.unfiltered) == ["National Health Service", "Kelby Ltd"]
    assert tokenizer.decode(record.unfiltered.entities) == "NHS, Kelby Limited"


def test_the_first_piece_is_b_and_special_tokens_have_no_label(tokenizer):
    record, _ = annotated("Zelenka won", ["Zelenka"])
    assert [tokenizer.decode([i]) for i in record.source] == ["", "Z", "el", "en", "ka", "won", ""]
    assert record.unfiltered.bio_tags == [
        UNLABELLED,
        BEGIN,
        INSIDE,
        INSIDE,
        INSIDE,
        OUTSIDE,
        UNLABELLED,
    ]


@pytest.mark.parametrize(("cut", "expected", "lost"), [(8, [], 1), (9, ["New York"], 0)])
def test_a_mention_that_the_cut_splits_is_untagged_and_counted(tokenizer, cut, expected, lost):
    record, tally = annotated("It was a day in New York today", ["New York"], cut=cut)
    assert tagged(tokenizer, record, record.filtered) == expected
    assert (len(record.source), tally.counts["entities_lost_to_cut"]) == (cut, lost)
    assert tally.counts["sources_cut"] == tally.counts["pairs_kept"] == 1


def test_a_word_that_the_cut_shortens_to_a_name_is_not_tagged(tokenizer):
    record, _ = annotated("In Londoners and London", ["London"], cut=4)
    assert tokenizer.decode(record.source) == "In London"
    assert tagged(tokenizer, record, record.filtered) == []


def test_labels_and_lists_follow_the_filtered_or_the_whole_reference(tokenizer):
    record, _ = annotated("Oslo and Bergen", ["Bergen", "Madrid"], ["Oslo"])
    assert tagged(tokenizer, record, record.unfiltered) == ["Oslo", "Bergen"]
    assert tagged(tokenizer, record, record.filtered) == ["Oslo"]
    assert tokenizer.decode(record.unfiltered.entities) == "Bergen, Oslo"
    assert tokenizer.decode(record.filtered.entities) == "Oslo"


def test_the_list_holds_first_fragments_without_commas_repeats_or_stop_words(tokenizer):
    names = ["John Smith", "Acme, Inc", "SMITH", "Bank of the West", "US"]
    record, _ = annotated("Mr Smith, of the US firm Acme, Inc", names)
    assert tokenizer.decode(record.filtered.entities) == "Smith, Acme Inc, US"


def test_a_long_list_is_cut_between_items(tokenizer):
    names = [f"Zelenka{n}x" for n in range(60)]
    record, tally = annotated(" ".join(names), names)
    items = tokenizer.decode(record.filtered.entities).split(", ")
    assert (items, tally.counts["lists_cut"]) == (names[: len(items)], 1)
    assert 120 < len(record.filtered.entities) <= 128


@given(
    st.lists(st.sampled_from(["<s>", "</s>", "<pad>", "<unk>", "<mask>", "<sep>", " "]) | st.text())
)
def test_no_text_becomes_a_special_token(tokenizer, pieces):
    ids = tokenizer.encode("".join(pieces), 10_000).ids
    assert not {0, 1, 2, 3, 50264, tokenizer.separator} & set(ids)
    assert tokenizer.decode(ids) == "".join(pieces).strip()


@pytest.mark.parametrize(
    ("length", "expected"),
    [(1, [0]), (2, [0, 0]), (3, [0, 0, 0]), (4, [0, 1, 2, 2]), (9, [0, 1, 2, 2, 1])],
)
def test_a_shorter_cut_leaves_no_half_name_tagged(length, expected):
    assert cut_labels([0, 1, 2, 2, 1], length) == expected
