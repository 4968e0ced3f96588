"""The diagonal recurrence, max-norm, and their use in the summariser."""

from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import factsum_jax
from factsum_jax.models import diagonal
from factsum_jax.models.families.bart import BartConfig
from factsum_jax.models.losses.bio_head import BioHead
from factsum_jax.models.mode import Mode
from factsum_jax.settings.schema import OptimizerConfig
from factsum_jax.training.max_norm import clamp_recurrence_decay
from factsum_jax.training.optimizer import optimizer

RANDOM = np.random.RandomState(0)
DRIVE = RANDOM.randn(13, 2, 5).astype(np.float32)
DECAY = np.array([0, 0.3, 0.6, 0.9, 0.999], np.float32)
SEGMENTS = np.array([[1] * 4 + [2] + [3] * 6 + [0] * 2, [1] * 13]).T


def by_the_formula(reverse):
    states, order = np.zeros_like(DRIVE), list(range(13))[:: -1 if reverse else 1]
    for row in range(2):
        for before, t in zip([None, *order], order, strict=False):
            goes_on = before is not None and SEGMENTS[before, row] == SEGMENTS[t, row]
            past = states[before, row] if goes_on else 0
            states[t, row] = np.maximum(DRIVE[t, row] + DECAY * past, 0)
    return states


@pytest.mark.parametrize("reverse", [False, True])
def test_both_forms_follow_the_formula_and_have_one_gradient(reverse):
    weights, gradients = RANDOM.randn(*DRIVE.shape), []
    with_ties = np.where(DRIVE < -1, 0, DRIVE)
    for form in diagonal.sequential, diagonal.parallel:
        run = jax.jit(lambda drive, decay, form=form: form(drive, decay, SEGMENTS, reverse))
        np.testing.assert_allclose(run(DRIVE, DECAY), by_the_formula(reverse), atol=1e-6)
        gradient = jax.jit(jax.grad(lambda *x, run=run: (run(*x) * weights).sum(), (0, 1)))
        gradients.append([*gradient(DRIVE, DECAY), *gradient(with_ties, DECAY)])
    for sequential, parallel in zip(*gradients, strict=True):
        np.testing.assert_allclose(parallel, sequential, atol=1e-5)


def test_a_projected_decay_keeps_the_state_finite():
    params, constraint = (
        {"decay": np.array([0.5, 0.5, 0.5]), "bias": np.ones(1)},
        clamp_recurrence_decay(),
    )
    pushed = {"decay": np.array([-2, 0.25, 7]), "bias": np.ones(1)}
    moved = optax.apply_updates(
        params, constraint.update(pushed, constraint.init(params), params)[0]
    )
    assert (moved["decay"][:2].tolist(), moved["bias"]) == ([0, 0.75], 2)
    states = diagonal.sequential(
        np.ones((100_000, 1, 3), "f"), moved["decay"], np.ones((100_000, 1))
    )
    assert 900 < states.max() < 1100


@pytest.mark.parametrize("make", [optax.sgd, optax.adam, optax.lion])
def test_max_norm_scales_back_only_the_units_that_left_the_ball(make):
    params = {"kernel": RANDOM.randn(6, 4) * [0.01, 0.1, 3, 30], "bias": 9 * np.ones(4)}
    params = jax.tree.map(np.float32, params | {"other": 9 * np.ones((2, 2))})
    grads = jax.tree.map(np.ones_like, params)

    def after(*constraints):
        chain = optax.chain(make(0.05), *constraints)
        return optax.apply_updates(params, chain.update(grads, chain.init(params), params)[0])

    free, bounded = after(), after(factsum_jax.max_norm(2.0))
    np.testing.assert_array_equal(bounded["kernel"][:, :2], free["kernel"][:, :2])
    directions = free["kernel"] / np.linalg.norm(free["kernel"], axis=0)
    np.testing.assert_allclose(bounded["kernel"][:, 2:], 2 * directions[:, 2:], atol=1e-5)
    np.testing.assert_array_equal(bounded["bias"], free["bias"])
    chosen = after(factsum_jax.max_norm(2.0, {"kernel": False, "bias": False, "other": True}))
    np.testing.assert_array_equal(chosen["kernel"], free["kernel"])
    np.testing.assert_allclose(np.linalg.norm(chosen["other"], axis=0), 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("layers", "expected"), [("head", [1, 6]), ("encoder", [6, 1]), ("all", [1, 1])]
)
def test_the_summarisers_max_norm_acts_on_the_chosen_layers(layers, expected):
    params = {name: {"kernel": np.full((4, 1), 3.0)} for name in ("bio_head", "encoder")}
    chain = optimizer(OptimizerConfig(max_norm=1.0, max_norm_layers=layers), 0.0, 1.0)
    moved = optax.apply_updates(params, chain.update(params, chain.init(params), params)[0])
    assert list(map(np.linalg.norm, jax.tree.leaves(moved))) == pytest.approx(expected)


def test_the_diagonal_head_reads_both_ways_and_only_its_own_example():
    head = BioHead(replace(BartConfig(), width=8, diagonal_head=True), nnx.Rngs(0))
    x, segments = RANDOM.randn(1, 13, 8).astype(np.float32), SEGMENTS.T[:1]
    changed = x.copy()
    changed[0, 7] += 1
    differs = np.abs(head(changed, segments, Mode()) - head(x, segments, Mode()))[0].max(-1) > 0
    assert differs[6:9].all()
    assert not differs[segments[0] != 3].any()


@pytest.mark.slow
def test_a_run_with_the_diagonal_head_learns_resumes_and_generates(
    tmp_path, prepared, small_config
):
    settings = {"bio_head": "diagonal", "optimizer.max_norm": 0.9, "log_every": 1}
    common = {"data": prepared, "workdir": tmp_path, "config": small_config}
    first = factsum_jax.train(**common, overrides=settings | {"steps": 2})
    last = factsum_jax.train(**common, overrides=settings | {"steps": 40})
    assert last["resumed_from"] == 2
    assert last["bio_loss"] < 0.8 * first["bio_loss"]
    assert isinstance(factsum_jax.Summarizer(tmp_path)("It rained in Oslo."), str)
    with pytest.raises(factsum_jax.InputError, match="bio_head"):
        factsum_jax.train(**common, overrides=settings | {"bio_head": "dense", "steps": 50})
