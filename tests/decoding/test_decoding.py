"""Beam search and its rules, on a model that is only a table of logits."""

from dataclasses import replace
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factsum_jax import InputError
from factsum_jax.decoding.loading import open_model
from factsum_jax.decoding.search.rules import UNWRITTEN, Steering, apply_rules
from factsum_jax.decoding.search.settings import SearchSettings, resolve_search
from factsum_jax.decoding.search.state import advance, begin
from factsum_jax.models.families.bart import BartConfig
from factsum_jax.models.special_tokens import Markers, SpecialIds
from factsum_jax.records.jaens import Jaens, JaensInWords
from factsum_jax.settings.schema import DecodingConfig
from tests.helpers import write_model

BOS, START, EOS, A, B, SEP = range(6)
JAENS = SearchSettings(
    start=START,
    eos=EOS,
    max_length=6,
    forced_first=BOS,
    forced_last=EOS,
    barred=(BOS,),
    target_format=Jaens(SpecialIds(BOS, EOS, SEP)),
    entity_budget=3,
)


def search_table(table, search, given=()):
    """`table[position, last token]` holds the next token's logits."""
    forced = np.full((1, search.max_tokens), UNWRITTEN)
    forced[0, search.start_length :][: len(given)] = given

    def step(state):
        logits = jnp.asarray(table, jnp.float32)[state.written - 1, state.newest_tokens]
        return advance(search, state, logits, Steering(forced, True, np.ones(1, bool)))

    start = partial(begin, search, np.array([True]))
    end = jax.jit(lambda: jax.lax.while_loop(lambda state: state.searching[0], step, start()))()
    tokens = np.array(end.finished.tokens)[0, 0]
    return tokens[tokens != UNWRITTEN].tolist()


def preferring(*steps):
    """At each position, a model that ranks the given tokens first. The last holds from then on."""
    table = np.zeros((20, 6, 6)) - np.arange(6) * 0.01
    for position, ranked in enumerate(steps):
        table[position:] = -np.arange(6) * 0.01
        for rank, token in enumerate(ranked):
            table[position:, :, token] = 20 - 5 * rank
    return table


@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_finds_the_best_of_all_sequences(penalty, seed):
    table = np.random.RandomState(seed).randn(4, 3, 3) * 2
    scores = np.array(jax.nn.log_softmax(table))

    def score(tokens):
        total = sum(scores[n, tokens[n], tokens[n + 1]] for n in range(len(tokens) - 1))
        return total / (len(tokens) - 1) ** penalty

    bodies = [body for size in range(5) for body in product([0, 1], repeat=size)]
    best = max(([START, *body, EOS][:5] for body in bodies), key=score)
    search = SearchSettings(
        start=START, eos=EOS, beams=32, max_length=5, length_penalty=penalty, early_stopping="never"
    )
    assert search_table(table, search) == best


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize(
    ("steps", "changes", "expected"),
    [
        # The separator is forced after the budget, and the list takes nothing from the summary.
        ([[A]], {}, [A, A, A, SEP, A, A, A, EOS]),
        # The end is barred before the separator, and the list may be empty.
        ([[], [EOS, SEP], [A], [EOS]], {}, [SEP, A, EOS]),
        # The minimum length sees the summary alone.
        ([[], [A], [A], [SEP], [EOS, B]], {"min_length": 4}, [A, A, SEP, B, B, EOS]),
        # There is one separator, and one <s>.
        ([[], [BOS, SEP], [SEP, BOS, B], [EOS]], {}, [SEP, B, EOS]),
        # A name in the list may come again in the summary, but not twice in it.
        (
            [[], [A], [B], [SEP], [A], [B], [A], [B, EOS]],
            {"no_repeat_ngram": 2, "max_length": 9},
            [A, B, SEP, A, B, A, EOS],
        ),
    ],
)
def test_the_rules_of_jaens(steps, changes, expected, beams):
    search = replace(JAENS, beams=beams, length_penalty=0.0, **changes)
    assert search_table(preferring(*steps), search) == [START, BOS, *expected]


def test_the_length_penalty_does_not_reward_a_longer_list():
    table = np.full((20, 6, 6), -30.0)
    table[:, BOS, [SEP, A]] = np.log([0.52, 0.48])
    table[:, A, SEP] = table[:, SEP, B] = table[:, B, EOS] = 0
    assert search_table(table, replace(JAENS, beams=2)) == [START, BOS, SEP, B, EOS]


# The list follows B, with START between its items. The summary follows the separator, A and B.
IN_WORDS = JaensInWords(SpecialIds(BOS, EOS, SEP, Markers((B,), (START,), (A, A), (A, B))))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        # The markers are forced, and take nothing from the list's budget or the summary's length.
        ([[A]], [B, A, A, A, SEP, A, B, A, A, A, EOS]),
        # No marker is cut short by an end, and the summary cannot have the list's joiner.
        ([[], [], [EOS, SEP], [START, EOS]], [B, SEP, A, B, EOS]),
    ],
)
def test_the_rules_of_jaens_in_words(steps, expected):
    search = replace(JAENS, beams=2, length_penalty=0.0, target_format=IN_WORDS)
    found = search_table(preferring(*steps), search)
    assert found == [START, BOS, *expected]
    listed, summary = IN_WORDS.split(found[2:])
    assert [B, *listed, SEP, A, B, *summary] == expected


@pytest.mark.parametrize("seed", range(3))
def test_in_words_a_beam_is_ranked_by_the_length_of_its_list_and_summary_together(seed):
    table = np.random.RandomState(seed).randn(20, 6, 6) * 2
    scores = np.array(jax.nn.log_softmax(table))

    def sequence(listed, summary):
        return [START, BOS, B, *listed, SEP, A, B, *summary, EOS]

    def score(parts):
        (listed, summary), tokens = parts, sequence(*parts)
        free = [*range(3, 4 + len(listed))]
        free += range(len(listed) + 6, len(tokens) - (len(summary) == 2))
        return sum(scores[at - 1, tokens[at - 1], tokens[at]] for at in free) / (len(tokens) - 4)

    lists, summaries = (
        [each for size in range(3) for each in product(tokens, repeat=size)]
        for tokens in ([A, B, START], [A, B])
    )
    lists = [each for each in lists if each not in [(START,), (START, START)]]  # An empty repeat.
    limits = {"entity_budget": 2, "max_length": 5, "early_stopping": "never"}
    search = replace(JAENS, beams=64, target_format=IN_WORDS, **limits)
    assert search_table(table, search) == sequence(*max(product(lists, summaries), key=score))


@given(st.lists(st.sampled_from([A, B, START]), max_size=9))
def test_in_words_an_item_that_is_listed_already_cannot_be_closed(listed):
    search = replace(JAENS, target_format=IN_WORDS, entity_budget=10)
    tokens = np.full((1, 1, search.max_tokens), UNWRITTEN)
    tokens[0, 0, : 3 + len(listed)] = START, BOS, B, *listed
    scores = next_scores(search, tokens, np.array([3 + len(listed)]))[0, 0]
    *earlier, last = "".join(map(str, listed)).split(str(START))
    assert np.isinf(scores[np.array([START, SEP])]).tolist() == [last in earlier] * 2


@partial(jax.jit, static_argnums=0)
def next_scores(search, tokens, written):
    steering = Steering(jnp.full((1, search.max_tokens), UNWRITTEN), True, np.ones(1, bool))
    return apply_rules(search, steering, jnp.zeros((1, 1, 6)), tokens, written)


def test_a_given_list_is_written_whole_and_costs_nothing():
    search = replace(JAENS, beams=2, given_room=5, entity_budget=1, length_penalty=0.0)
    table = preferring([SEP], [SEP], [], [], [], [], [A], [EOS])
    assert search_table(table, search, [B, A, B, B, SEP]) == [START, BOS, B, A, B, B, SEP, A, EOS]


def test_without_an_opening_token_the_list_starts_at_once():
    search = replace(JAENS, beams=2, forced_first=None, entity_budget=2, max_length=4)
    assert search_table(preferring([A]), search) == [START, A, A, SEP, A, A, EOS]


def test_settings_come_from_flags_then_generation_config_then_the_task(tmp_path):
    task = {"summarization": {"num_beams": 5, "min_length": 7, "max_length": 50}}
    write_model(tmp_path, num_beams=2, length_penalty=2.0, min_length=1, task_specific_params=task)
    (tmp_path / "generation_config.json").write_text('{"num_beams": 3}')
    search = resolve_search(
        open_model(str(tmp_path)).defaults, BartConfig(), DecodingConfig(max_length=9)
    )
    assert (search.beams, search.min_length, search.max_length) == (3, 7, 9)
    assert search.length_penalty == 2


def test_a_setting_that_is_not_implemented_is_named(tmp_path, caplog):
    unused = {"repetition_penalty": 1.2, "do_sample": True, "eos_token_id": [2, 9]}
    idle = {"num_beam_groups": 1, "top_k": 50, "max_new_tokens": 9}
    model = open_model(str(write_model(tmp_path, **unused, **idle, bad_words_ids=[[7], [8, 9]])))
    assert model.not_implemented == unused | {"bad_words_ids": [[8, 9]]}
    assert [name for name in model.not_implemented if name not in caplog.text] == []
    assert (model.defaults.barred, model.defaults.max_length) == ((7,), 10)


def test_a_published_setting_that_makes_no_sense_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"generation settings.*beams"):
        open_model(str(write_model(tmp_path, num_beams=0)))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"min_length": 9, "max_length": 8}, "over the maximum"),
        ({"max_length": 1022}, "at most 1024"),
        ({"forced_last": 50265}, "ids end at 50264"),
    ],
)
def test_limits_that_cannot_be_met_are_refused(flags, cause):
    with pytest.raises(InputError, match=cause):
        resolve_search(JAENS, BartConfig(), DecodingConfig(**flags))


def test_a_flag_can_cure_a_limit_that_an_earlier_layer_breaks():
    layers = DecodingConfig(max_length=2000), DecodingConfig(max_length=20)
    assert resolve_search(JAENS, BartConfig(), *layers).max_length == 20


@pytest.mark.parametrize(
    ("flag", "limits"),
    [
        ({"min_length": 9}, (9, 15)),
        ({"min_length": 1019}, (1019, 1020)),
        ({"max_length": 4}, (0, 4)),
    ],
)
def test_one_limit_moves_the_other_clear_of_it_and_says_so(caplog, flag, limits):
    with caplog.at_level("INFO", "factsum_jax"):
        search = resolve_search(replace(JAENS, min_length=5), BartConfig(), DecodingConfig(**flag))
    assert ((search.min_length, search.max_length), "is over the" in caplog.text) == (limits, True)


def test_an_opening_token_that_is_no_longer_forced_is_no_longer_barred():
    search = resolve_search(JAENS, BartConfig(), DecodingConfig(forced_first=-1))
    assert (search.forced_first, search.barred) == (None, ())


def second_best(search, state, log_probs):
    """Picks for one beam, and ends at the end token or the length limit."""
    token, at = jax.lax.top_k(log_probs, 2)[1][..., 1:], state.written[:, None, None]
    tokens = jnp.where(jnp.arange(search.max_tokens) == at, token, state.live.tokens)
    live, written = state.live._replace(tokens=tokens), state.written + 1
    searching = (token[:, 0, 0] != search.eos) & (written < search.max_length)
    return state._replace(written=written, live=live, finished=live, searching=searching)


def test_another_strategy_can_pick_the_tokens_and_gets_the_rules_for_free(monkeypatch):
    monkeypatch.setattr("factsum_jax.decoding.search.state.STRATEGIES", {"second": second_best})
    search = SearchSettings(beams=1, min_length=3, start=START, eos=EOS, strategy="second")
    assert search_table(preferring([A, EOS, B]), search) == [START, B, B, EOS]
