"""The guard's judgement and its constraint, with real tokenizers and no model."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factsum_jax.decoding.guard import Guard, GuardedTask
from factsum_jax.entities.examiner import Examiner
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.jaens import Jaens
from factsum_jax.records.target_format import Draft

SOURCE = (
    "The singer Mick Jagger met Keith O'Neill and Zoë in South Sudan on Monday. "
    "Mr Richards, of the U.S. band, flew to PARIS with Jean-Luc from France. "
    "The council got an iPhone."
)


@pytest.fixture(scope="module", params=["facebook/bart-base", "google-t5/t5-small"])
def guard(request):
    tokenizer = find_model(request.param).tokenizer
    return Guard(Examiner("en_core_web_sm"), tokenizer, Jaens(tokenizer.special))


def can_write(guard, constraint, summary, listed=""):
    tokenizer = guard.tokenizer
    head, tail = (tokenizer.encode(text, 99).ids for text in (listed, summary))
    tokens = [*head, tokenizer.separator, *tail, tokenizer.eos]
    return all(constraint(tokens[:at])[token] for at, token in enumerate(tokens))


@pytest.mark.parametrize(
    "summary",
    [
        "Mick Jagger has met Keith O'Neill.",
        "Police say Jagger's plane reached Paris. Fans of the U.S. band cheered.",
        'Singer Mick Jagger told "Zoe" that he likes South Sudan-born drummers (and Jean-Luc).',
        "Mr Jagger paid £3m for an iPhone on Monday.",
    ],
)
def test_the_sources_names_and_ordinary_words_can_be_written(guard, summary):
    assert can_write(guard, guard.constraint(SOURCE), summary, "Mick Jagger, Paris")


@pytest.mark.parametrize(
    "summary",
    [
        "It was Mick Jaeper.",
        "It was Mick Jag.",
        "It was Mick Jaggers.",
        "It was John Jagger.",
        "It was Mick Richards.",
        "It was Mick-Richards.",
        "London is wet.",
        "It rained. London is wet.",
        'He said "London".',
        "It was Mr. Smith.",
        "It was the Council.",
        "It was Álvaro.",
        "It was inLondon.",
        "It was Москва.",
    ],
)
def test_no_other_name_can_be_written(guard, summary):
    assert not can_write(guard, guard.constraint(SOURCE), summary)


@pytest.mark.parametrize("listed", ["London", "Police", "london", "Paris, Mick Jag"])
def test_the_list_is_held_to_the_source_too(guard, listed):
    assert not can_write(guard, guard.constraint(SOURCE), "It rained.", listed)


def test_a_source_in_lower_case_still_gives_names(guard):
    assert can_write(guard, guard.constraint(SOURCE.lower()), "It was Mick Jagger.")


@pytest.mark.parametrize(
    ("name", "barred", "free"),
    [
        ("Sudan", "He left Sudan.", "He left South Sudan."),
        ("the Jagger of France", "He is Jagger of France.", "Jagger left France."),
        ("Mick Quinn", "It was Mick quinn.", "It was Mick."),
        ("London", "He left london.", "He left town."),
    ],
)
def test_a_rejected_name_does_not_come_back(guard, name, barred, free):
    constraint = guard.constraint(SOURCE)
    assert can_write(guard, constraint, barred)
    constraint.ban(name)
    assert (can_write(guard, constraint, barred), can_write(guard, constraint, free)) == (
        False,
        True,
    )


@given(st.integers(0, 2**32 - 1))
def test_however_the_model_chooses_a_name_is_a_word_of_the_source(guard, seed):
    random, tokenizer = np.random.RandomState(seed), guard.tokenizer
    constraint = guard.constraint(SOURCE)
    tokens = [tokenizer.separator, *tokenizer.encode("he met", 9).ids]
    starts = constraint(tokens) & guard._letters.capital & ~guard._letters.goes_on
    tokens.append(random.choice(np.flatnonzero(starts)))
    while not (allowed := constraint(tokens))[tokenizer.eos]:
        tokens.append(random.choice(np.flatnonzero(allowed)))
    name = re.findall(r"\w+", tokenizer.decode(tokens))[-1]
    assert name.lower() in [*re.findall(r"\w+", SOURCE.lower()), "zoe"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Mick Jagger met a French band. Fans cheered, and I left.", []),
        ("John Jagger flew to London.", ["John Jagger", "London"]),
        ("He left on Good Friday.", ["Good Friday"]),
    ],
)
def test_unsupported_names_are_found(guard, text, names):
    assert guard.unsupported(text, SOURCE) == names


@pytest.mark.parametrize(
    ("given", "was_cut", "listed", "unresolved"),
    [
        ([], False, ["Paris", "Rome"], ["Rome"]),
        ([], True, ["Paris"], []),  # Half a name is dropped.
        ([7], True, ["Paris", "Rome"], []),  # A user's list stands.
    ],
)
def test_a_models_own_list_is_checked(guard, given, was_cut, listed, unresolved):
    task = GuardedTask([1], given, guard=guard, document=SOURCE, read=lambda draft: draft)
    task.candidates = [Draft("It rained.", ["Paris", "Rome"], list_was_cut=was_cut)]
    task.review()
    assert (task.best.entities, task.unresolved, task.done) == (listed, unresolved, not unresolved)


def test_a_rare_word_that_opened_a_failed_summary_may_open_the_next(guard):
    constraint, summary = guard.constraint(SOURCE), "Palaeontologists left."
    assert not can_write(guard, constraint, summary)
    constraint.learn("Palaeontologists left. London slept.", ["London"])
    assert can_write(guard, constraint, summary)
    assert not can_write(guard, constraint, "London slept.")


def reviewed(guard, *searches):
    task = GuardedTask([1], guard=guard, document=SOURCE, read=Draft)
    for candidates in searches:
        assert not task.done
        task.candidates = candidates
        task.review()
    assert task.done
    return task.best.text, task.blocked, task.unresolved


def test_figures_are_held_to_the_source_if_the_types_ask(guard):
    beams = ["He left on Friday.", "He left on Monday."]
    assert reviewed(guard, beams) == (beams[0], [], [])
    with_dates = replace(guard, examiner=Examiner("en_core_web_sm", "names,dates"))
    assert reviewed(with_dates, beams) == (beams[1], ["Friday"], [])


def test_a_clean_summary_is_left_alone(guard):
    assert reviewed(guard, ["He left Paris.", "He left."]) == ("He left Paris.", [], [])


def test_the_best_clean_beam_is_taken_without_another_search(guard):
    beams = ["He left London.", "He left Rome.", "He left Paris.", "He left."]
    assert reviewed(guard, beams) == ("He left Paris.", ["London"], [])


def test_a_row_with_no_clean_beam_goes_again_and_silence_is_no_cure(guard):
    searches = ["He left London.", ""], ["He left Paris."]
    assert reviewed(guard, *searches) == ("He left Paris.", ["London"], [])


def test_a_name_that_will_not_go_is_reported(guard):
    searches = ["He left London for Rome."], *[["He left London."]] * 3
    assert reviewed(guard, *searches) == ("He left London.", ["Rome"], ["London"])
    assert reviewed(guard, ["He left London."], []) == ("He left London.", [], ["London"])


def test_only_what_the_model_would_have_written_counts_as_blocked(guard):
    searches = ["He left London."], *[["He left Rome."]] * 3
    assert reviewed(guard, *searches) == ("He left London.", [], ["London"])


def test_the_last_search_may_still_open_with_an_article_or_a_start_token(guard):
    task = GuardedTask([1], guard=guard, document=SOURCE, read=Draft)
    task.candidates = ["He joined the University of Leeds."]
    for _ in range(3):
        task.review()
    assert can_write(guard, task.constraint, "The singer left.")
    assert (
        guard.tokenizer.bos is None or task.constraint([guard.tokenizer.eos])[guard.tokenizer.bos]
    )
