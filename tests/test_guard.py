"""The guard's judgement and its constraint, with real tokenizers and no model."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factsum_jax.decoding.guard import Guard, GuardedTask
from factsum_jax.decoding.settings import run_defaults
from factsum_jax.entities.examiner import Examiner
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.jaens import JaensInWords
from factsum_jax.records.target_format import Draft

SOURCE = (
    "The singer Mick Jagger met Keith O'Neill and Zoë in South Sudan on Monday. "
    "Mr Richards, of the U.S. band, flew to PARIS with Jean-Luc from France. "
    "The council got an iPhone for £3m, and won 2-0 before 1,500 fans."
)


@pytest.fixture(scope="module", params=["facebook/bart-base", "google-t5/t5-small"])
def guard(request):
    model = find_model(request.param)
    search = run_defaults(model.architecture, JaensInWords(model.tokenizer.special))
    return Guard(Examiner("en_core_web_sm"), model.tokenizer, search)


def free_search(guard, source):
    """Gives the constraint of a search that keeps nothing, and has no start tokens."""
    return replace(guard.continuation([], "", source), start_length=0)


def can_write(guard, constraint, summary, start=()):
    tokens = [*start, *guard.tokenizer.encode(summary, 99).ids, guard.tokenizer.eos]
    return all(constraint(tokens[:at])[tokens[at]] for at in range(len(start), len(tokens)))


@pytest.mark.parametrize(
    "summary",
    [
        "Mick Jagger has met Keith O'Neill.",
        "Police say Jagger's plane reached Paris. Fans of the U.S. band cheered.",
        'Singer Mick Jagger told "Zoe" that he likes South Sudan-born drummers (and Jean-Luc).',
        "Mr Jagger paid £3m for an iPhone on Monday.",
        "They won 2-0, with 1,500 there.",
    ],
)
def test_the_sources_names_and_ordinary_words_can_be_written(guard, summary):
    assert can_write(guard, free_search(guard, SOURCE), summary)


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
        "They won 3-0.",
        "They won 1-0.",
        "They paid £30m.",
        "It rose by 2.5 in 2009, they say.",
        "They saw 1,2 go.",
    ],
)
def test_no_other_name_can_be_written(guard, summary):
    assert not can_write(guard, free_search(guard, SOURCE), summary)


def test_a_source_in_lower_case_still_gives_names(guard):
    assert can_write(guard, free_search(guard, SOURCE.lower()), "It was Mick Jagger.")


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
    constraint = free_search(guard, SOURCE)
    assert can_write(guard, constraint, barred)
    constraint.names.ban(name)
    assert (can_write(guard, constraint, barred), can_write(guard, constraint, free)) == (
        False,
        True,
    )


@given(st.integers(0, 2**32 - 1))
def test_however_the_model_chooses_a_name_is_a_word_of_the_source(guard, seed):
    random, tokenizer = np.random.RandomState(seed), guard.tokenizer
    constraint = free_search(guard, SOURCE)
    tokens = tokenizer.encode("he met", 9).ids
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
    assert [e.text for e, match in guard.verdicts(text, SOURCE) if not match.supported] == names


@pytest.mark.parametrize(
    ("given", "was_cut", "listed", "blocked"),
    [
        ([], False, ["Paris"], ["Rome"]),
        ([], True, ["Paris"], []),  # That may have been half of a sound name.
        ([7], True, ["Paris", "Rome"], []),  # A user's list stands.
    ],
)
def test_a_models_own_list_loses_what_the_source_lacks(guard, given, was_cut, listed, blocked):
    task = GuardedTask([1], given, guard=guard, document=SOURCE, read=lambda draft: draft)
    task.candidates = [Draft("It rained.", ["Paris", "Rome"], list_was_cut=was_cut)]
    task.review()
    assert (task.best.entities, task.blocked, task.done) == (listed, blocked, True)


def test_a_rare_word_that_opened_a_failed_summary_may_open_the_next(guard):
    constraint, summary = free_search(guard, SOURCE), "Palaeontologists left."
    assert not can_write(guard, constraint, summary)
    constraint.names.learn("Palaeontologists left. London slept.", ["London"])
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


def test_a_clean_summary_is_left_alone(guard):
    assert reviewed(guard, ["He left Paris.", "He left."]) == ("He left Paris.", [], [])


@pytest.mark.parametrize(
    ("first", "kept", "blocked"),
    [
        ("John Jagger has left Paris.", "Jagger has left Paris.", ["John Jagger"]),
        ("A singer was hurt in London.", "A singer was hurt.", ["London"]),
        ("Fans cheered a 3-0 win in Paris.", "Fans cheered a win in Paris.", ["3-0"]),
        ("He left on Friday. Fans wept.", "He left. Fans wept.", ["Friday"]),
    ],
)
def test_an_edit_is_preferred_to_another_beam(guard, first, kept, blocked):
    assert reviewed(guard, [first, "He left."]) == (kept, blocked, [])


def test_types_that_leave_figures_out_spare_only_those_that_the_model_wrote_first(guard):
    names_only = replace(guard, all_figures=False)
    assert reviewed(names_only, ["He left on Friday."]) == ("He left on Friday.", [], [])
    beams = ["London won 4-0.", "They won 3-0.", "They won 4-0."]
    assert reviewed(names_only, beams) == (beams[2], ["London"], [])


def test_no_name_is_preferred_to_a_different_one(guard):
    beams = ["He left London.", "He left Rome.", "He left Paris.", "He left."]
    assert reviewed(guard, beams) == ("He left.", ["London"], [])
    beams = ["Jagger met London.", "Jagger met Jagger.", "Jagger met fans."]
    assert reviewed(guard, beams)[0] == beams[2]


@pytest.mark.parametrize("garbled", ["He left nottingham.", "He left £m.", "He left town town."])
def test_a_garbled_beam_is_passed_over(guard, garbled):
    assert reviewed(guard, ["He left London.", garbled, "He left town."])[0] == "He left town."


def test_only_a_sentence_begun_anew_may_have_another_name_and_silence_is_no_cure(guard):
    assert reviewed(guard, ["Quinn left."], ["Jagger left."])[0] == "Jagger left."
    searches = ["He left London.", ""], *[["He left Paris."]] * 2
    assert reviewed(guard, *searches) == ("He left Paris.", ["London"], [])


def test_a_name_that_will_not_go_is_reported(guard):
    searches = ["Rome beat London."], *[["They beat London."]] * 3
    assert reviewed(guard, *searches) == ("They beat London.", ["Rome"], ["London"])
    assert reviewed(guard, ["He left London."], [], [], []) == ("He left London.", [], ["London"])


def test_only_what_the_model_would_have_written_counts_as_blocked(guard):
    searches = ["He left London."], *[["He left Rome."]] * 3
    assert reviewed(guard, *searches) == ("He left London.", [], ["London"])


def next_search(guard, first, searches=1):
    """Gives a function that says whether the search after so many could write a summary."""
    preamble = [7, 8, guard.tokenizer.separator]
    task = GuardedTask(
        [1], guard=guard, document=SOURCE, read=lambda t: Draft(t, preamble=preamble)
    )
    task.candidates = [first]
    for _ in range(searches):
        task.review()
    start = [guard.search.start, *guard.tokenizer.opening]
    for at, token in enumerate(preamble):
        assert np.flatnonzero(task.constraint([*start, *preamble[:at]])).tolist() == [token]
    return lambda summary: can_write(guard, task.constraint, summary, [*start, *preamble])


def test_the_next_search_keeps_the_summary_up_to_the_name_and_adds_no_other(guard):
    can = next_search(guard, "Fans say Jagger met Mr Quinn and left Paris.")
    assert can("Fans say Jagger met a friend and left Paris.")
    assert not can("Fans say Jagger left Paris.")
    assert not can("Fans say Jagger met Paris.")
    assert not can("Fans say Jagger met a friend in France.")
    assert not can("Fans say Jagger met a friend and won 2-0.")
    assert not can("Fans say Jagger metal.")


def test_the_third_search_starts_the_sentence_anew_with_all_the_sources_names(guard):
    can = next_search(guard, "It rained. Fans say he met Quinn.", searches=2)
    assert can("It rained. The singer met Keith O'Neill.")
    assert not can("The singer met Keith O'Neill.")
