"""The guard's judgement and its constraint, with real tokenizers and no model."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.decoding.guard.evasions import respells
from factsum_jax.decoding.guard.review import Guard, GuardedTask
from factsum_jax.decoding.search.settings import run_defaults
from factsum_jax.entities.checker import EntityChecker
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.jaens import JaensInWords
from factsum_jax.records.target_format import Draft

SOURCE = (
    "The singer Mick Jagger met Keith O'Neill and Zoë in South Sudan on Monday. "
    "Mr Richards, of the U.S. band, flew to PARIS with Jean-Luc from France. "
    "The council got an iPhone for £3m, and won 2-0 before 1,500 fans. "
    "It rained, but they beat the weather, and he left town."
)


@pytest.fixture(scope="module", params=["facebook/bart-base", "google-t5/t5-small"])
def guard(request):
    model = find_model(request.param)
    search = run_defaults(model.architecture, JaensInWords(model.tokenizer.special))
    return Guard(EntityChecker("en_core_web_sm"), model.tokenizer, search)


def checked(guard, text):
    task = GuardedTask([1], guard=guard, document=SOURCE, read=Draft)
    return guard.check([(task, Draft(text))])[0]


def review(*tasks):
    """Does what the scheduler does when these tasks' searches end."""
    for task, constraint in zip(tasks, tasks[0].guard.review(tasks), strict=True):
        task.constraint, task.done = constraint, constraint is None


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
        ("California", "He left californias.", "He left towns."),
        ("Málaga", "He left malaga.", "He left town."),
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
    assert checked(guard, text).names == names


@pytest.mark.parametrize(
    "text",
    [
        "Jagger paid $97 billion, and 40% more on Friday.",
        "<think>Is it Rome?</think>Here is a summary:\n\n- **Jagger** met *Ann Quinn* in Lyon.",
        "jagger flew to london with keith o'neill.",
    ],
)
def test_the_guard_judges_as_check_does(guard, text):
    flagged = [(e.text, e.start, e.end) for e in factsum_jax.check(SOURCE, text).unsupported]
    assert flagged
    assert [(e.text, e.start, e.end) for e in checked(guard, text).faults] == flagged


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
    review(task)
    assert (task.best.entities, task.blocked, task.done) == (listed, blocked, True)


def test_a_rare_word_that_opened_a_failed_summary_may_open_the_next(guard):
    constraint, summary = free_search(guard, SOURCE), "Palaeontologists left."
    assert not can_write(guard, constraint, summary)
    constraint.names.learn("Palaeontologists left. London slept.", ["London"])
    assert can_write(guard, constraint, summary)
    assert not can_write(guard, constraint, "London slept.")


@pytest.mark.parametrize("name", ["Jagger's", "Jagger’s"])
def test_banning_a_possessive_bans_its_name_whatever_the_apostrophe(guard, name):
    constraint = free_search(guard, SOURCE)
    assert can_write(guard, constraint, "He met Jagger.")
    constraint.names.ban(name)
    assert not can_write(guard, constraint, "He met Jagger.")


def finished(guard, *searches, document=SOURCE, read=Draft):
    task = GuardedTask([1], guard=guard, document=document, read=read)
    for candidates in searches:
        assert not task.done
        task.candidates = candidates
        review(task)
    assert task.done
    return task


def reviewed(guard, *searches):
    task = finished(guard, *searches)
    return task.best.text, task.blocked, task.unresolved


def test_rows_are_checked_in_batches_and_each_ends_as_it_would_alone(guard, monkeypatch):
    beams = [
        ["He left Paris.", "He left."],
        ["A singer was hurt in London.", "He left."],
        ["John Jagger has left Paris.", "He left."],
        ["John Jagger has left Paris."],
        [],
    ]

    def tasks():
        return [
            GuardedTask([1], candidates=b, guard=guard, document=SOURCE, read=Draft) for b in beams
        ]

    alone, together, sizes, listings = tasks(), tasks(), [], guard.checker.listings
    for task in alone:
        review(task)
    monkeypatch.setattr(
        guard.checker,
        "listings",
        lambda texts, *more: sizes.append(len(texts)) or listings(texts, *more),
    )
    review(*together)
    assert sizes == [4, 1, 1]  # The first beams, the one repair, and the one second beam.
    ends = [[(t.best.text, t.blocked, t.done) for t in each] for each in (alone, together)]
    assert ends[0] == ends[1]
    assert [task.done for task in together] == [True, True, True, False, True]


def test_a_clean_summary_is_left_alone(guard):
    assert reviewed(guard, ["He left Paris.", "He left."]) == ("He left Paris.", [], [])


@pytest.mark.parametrize(
    ("first", "kept", "blocked"),
    [
        ("Tom Richards said he left.", "Richards said he left.", ["Tom Richards"]),
        ("A singer was hurt in London.", "A singer was hurt.", ["London"]),
        ("Fans cheered a 3-0 win in Paris.", "Fans cheered a win in Paris.", ["3-0"]),
        ("He was hurt on Friday. Fans wept.", "He was hurt. Fans wept.", ["Friday"]),
    ],
)
def test_an_edit_is_preferred_to_another_beam(guard, first, kept, blocked):
    assert reviewed(guard, [first, "He left."]) == (kept, blocked, [])


def test_somebody_else_is_not_made_into_the_sources_person(guard):
    beams = ["John Jagger has left Paris.", "He left."]
    assert reviewed(guard, beams) == ("He left.", ["John Jagger"], [])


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


@pytest.mark.parametrize(
    "garbled", ["He left nottingham.", "He left £m.", "He left town town.", "He left town towns."]
)
def test_a_garbled_beam_is_passed_over(guard, garbled):
    assert reviewed(guard, ["He left London.", garbled, "He left town."])[0] == "He left town."


def test_only_a_sentence_begun_anew_may_have_another_name_and_silence_is_no_cure(guard):
    assert reviewed(guard, ["Quinn left."], ["Jagger left."])[0] == "Jagger left."
    searches = ["He left London.", ""], *[["He left Paris."]] * 2
    assert reviewed(guard, *searches) == ("He left Paris.", ["London"], [])


def test_a_sentence_whose_name_will_not_go_is_left_out(guard):
    task = finished(guard, ["Jagger flew to Paris. Rome beat London. Fans left town."], [], [], [])
    assert (task.best.text, task.sentences_left_out) == ("Jagger flew to Paris. Fans left town.", 1)
    assert (task.blocked, task.unresolved) == (["Rome", "London"], [])


def test_a_summary_with_nothing_left_is_empty_and_says_why(guard):
    searches = ["Rome beat London."], *[["They beat London."]] * 3
    assert reviewed(guard, *searches) == ("", ["Rome", "London"], ["London"])


def test_only_what_the_model_would_have_written_counts_as_blocked(guard):
    searches = ["He left London."], *[["He left Rome."]] * 3
    assert reviewed(guard, *searches) == ("", ["London"], ["London"])


@pytest.mark.parametrize(
    ("first", "is_cut_off"),
    [("Jagger left. Rome beat the", False), ("Rome beat London. Jagger met the", True)],
)
def test_a_summary_stays_cut_off_only_if_its_unfinished_sentence_stays(guard, first, is_cut_off):
    task = finished(guard, [first], [], [], [], read=partial(Draft, hit_length_limit=True))
    assert (task.sentences_left_out, task.best.hit_length_limit) == (1, is_cut_off)


def test_a_figure_that_a_search_brought_in_is_left_out_whatever_the_types(guard):
    first = "Rome beat London. Quinn left."
    searches = [first], *[["Fans of the band left town. The score was 7-1."]] * 3
    assert (
        reviewed(replace(guard, all_figures=False), *searches)[0] == "Fans of the band left town."
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("the University of Tasmania", "He left the universitys of tasmanias."),
        ("the University of Tasmania", "He left the universities of tasmania."),
        ("the University of Tasmania", "He left universityoftasmania."),
        ("Supreme Court", "He left the supreme courts."),
        ("Newcastle", "He left new castle."),
        ("Red Bull", "He left redbull."),
        ("Málaga", "He left malaga."),
        ("Malaga", "He left málagas."),
        ("Nottingham", "He left nottingam."),
        ("Nottingham", "He left innottingham."),
        ("NATO", "He left n.a.t.o."),
        ("Turkey", "He left turkey."),
        ("Mick Richards", "He left mick richards."),
        ("Friday", "He left on fri day."),
        ("Москва", "Он жил в москве."),
    ],
)
def test_a_rejected_name_is_known_in_another_spelling(name, text):
    assert respells(text, [name], SOURCE, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("the University of Tasmania", "He left a university."),
        ("Manchester United", "The fans were united."),
        ("Sudan", "He left South Sudan."),
        ("Will", "He will leave."),
        ("Brian Quinn", "He hurt his brain."),
        ("3-0", "He is 30."),
    ],
)
def test_ordinary_words_and_the_sources_own_are_no_other_spelling(name, text):
    assert not respells(text, [name], SOURCE, [])


@pytest.mark.parametrize("evasion", ["new castle beat the band.", "newcastles beat the band."])
def test_not_even_the_last_search_gets_a_name_past_by_its_spelling(guard, evasion):
    searches = ["Newcastle beat the band."], *[[f"Fans say {evasion}"]] * 3
    assert reviewed(guard, *searches) == ("", ["Newcastle"], ["Newcastle"])


def test_a_name_that_is_also_a_small_word_does_not_come_back_in_lower_case(guard):
    beams = ["The singer met Will.", "The singer met will.", "The singer will leave."]
    assert reviewed(guard, beams) == (beams[2], ["Will"], [])


def test_a_beam_that_cannot_be_judged_is_no_cure(guard):
    beams = ["London beat the band.", "Something went wrong.", "They beat the band."]
    assert reviewed(guard, beams)[0] == beams[2]


def test_what_cannot_be_judged_is_marked_and_loses_only_its_false_figures(guard):
    assert finished(guard, ["Something went wrong."]).doubt == "unrelated"
    document = "Der Gemeinderat hat gestern beschlossen, dass die alte Brücke für 12 Tage schließt."
    sound = "Die Sperrung der Brücke dauert nach dem Beschluss zwölf lange Tage."
    task = finished(guard, [sound], document=document)
    assert (task.best.text, task.blocked, task.doubt) == (sound, [], "other_language")
    task = finished(guard, [f"{sound}\n97 sind dagegen."], [], [], [], document=document)
    assert (task.best.text, task.blocked, task.doubt) == (sound, ["97"], "other_language")


def next_search(guard, first, searches=1):
    """Gives a function that says whether the search after so many could write a summary."""
    preamble = [7, 8, guard.tokenizer.separator]
    task = GuardedTask(
        [1], guard=guard, document=SOURCE, read=lambda t: Draft(t, preamble=preamble)
    )
    task.candidates = [first]
    for _ in range(searches):
        review(task)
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
