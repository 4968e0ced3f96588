import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.entities.paper import paper


@pytest.mark.parametrize(
    ("entity", "text", "fragments"),
    [
        ("John Smith", "JOHN SMITH spoke", ("John Smith",)),
        ("John Smith", "John Doe", ("John",)),
        ("John Smith", "Smith, John", ("John", "Smith")),
        ("New York City Hall", "new york's city hall", ("New York", "City Hall")),
        ("Bank of the West", "one of the best", ("of the",)),
        ("The Hague", "the end", ()),
        ("US", "because", ("US",)),
        ("Us", "because", ()),
        ("Iran", "Tirana", ("Iran",)),
        ("WHO", "WHO said", ()),
        ("U.S.", "the US", ()),
        ("John\n Smith", "John Smith", ("John Smith",)),
        ("C++ (UK)", "c++ (uk)", ("C++ (UK)",)),
        ("a.c", "abc", ()),
        ("", "anything", ()),
    ],
)
def test_paper_finds_the_authors_fragments(entity, text, fragments):
    assert paper(entity, text).fragments == fragments
    assert factsum_jax.is_supported(entity, text, matcher="paper") is bool(fragments)


@given(st.text(), st.text())
def test_spans_point_at_the_match_whatever_comes_before_it(before, after):
    text = f"İß{before}Zorbania{after}"
    assert (len(before) + 2, len(before) + 10) in paper("ZORBANIA", text).spans


def test_an_unknown_matcher_is_refused_with_the_known_ones():
    with pytest.raises(factsum_jax.InputError, match="paper"):
        factsum_jax.is_supported("a", "b", matcher="fuzzy")
