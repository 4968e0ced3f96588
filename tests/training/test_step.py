"""Invariants of the loss and the update."""

from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from factsum_jax.distributed.mesh import data_mesh
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.cpu.backends import CpuBackend
from factsum_jax.models.build import abstract_model
from factsum_jax.models.losses.terms import forward_pass
from factsum_jax.models.mode import Mode
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.records.batches import collate
from factsum_jax.records.packing import Shape
from factsum_jax.settings.presets import load_config
from factsum_jax.settings.schema import OptimizerConfig
from factsum_jax.training.loss import loss_sums, total_loss
from factsum_jax.training.optimizer import _clipped, learning_rate, optimizer
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.trainer import Trainer
from tests.helpers import random_examples

EXAMPLES = random_examples([(100, 3), (9, 30), (70, 7), (40, 2), (120, 19), (5, 5), (33, 4)], 600)
ROWS = [EXAMPLES[:3], EXAMPLES[3:4], EXAMPLES[4:6], EXAMPLES[6:], EXAMPLES[:1]]


@pytest.fixture(scope="module")
def build(small_model):
    model = find_model(str(small_model))

    def built(bio_head=True):
        architecture = replace(model.architecture, bio_head=bio_head)
        return architecture, initial_params(architecture, model.weight_files(), 0, 600)

    return built


def loss_and_gradients(model, batch, mode, alpha=0.3):
    graph, tokens = abstract_model(model[0])[0], (batch.target.segments > 0).sum()

    def loss(params):
        sums = loss_sums(forward_pass(graph, params, batch, mode), 0.1)
        return total_loss(sums, {"alpha": alpha, "unlikelihood": 0}, tokens)

    return jax.jit(jax.value_and_grad(loss))(model[1])


def assert_close(found, expected, atol):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=atol, rtol=1e-5), found, expected
    )


@pytest.fixture(scope="module")
def unpacked(build):
    batch = collate([[example] for example in EXAMPLES], Shape(7, 120, 30), 2)
    return loss_and_gradients(build(), batch, Mode())


PACKED = collate([EXAMPLES[:4], EXAMPLES[4:]], Shape(3, 256, 48), 2)


@pytest.mark.parametrize("backend", [Backend(), CpuBackend()])
def test_packed_equals_unpacked(build, unpacked, backend):
    assert_close(loss_and_gradients(build(), PACKED, Mode(backend)), unpacked, 2e-6)


def test_bf16_is_near_f32(build, unpacked):
    found = loss_and_gradients(build(), PACKED, Mode(CpuBackend(jax.numpy.bfloat16)))
    assert float(found[0]) == pytest.approx(float(unpacked[0]), rel=2e-3)
    ours, exact = (
        np.concatenate([np.ravel(x) for x in jax.tree.leaves(r[1])]) for r in (found, unpacked)
    )
    assert 0 < np.linalg.norm(ours - exact) < 0.02 * np.linalg.norm(exact)


def test_alpha_0_equals_no_head(build):
    mode = Mode(dropout=0.1, attention_dropout=0.1, seeds=np.arange(3, dtype=np.uint32))
    loss, grads = loss_and_gradients(build(), PACKED, mode, alpha=0.0)
    assert not any(np.any(x) for x in jax.tree.leaves(grads.pop("bio_head")))
    assert_close((loss, grads), loss_and_gradients(build(bio_head=False), PACKED, mode), 1e-7)


def test_both_sums_are_divided_by_the_target_tokens(build, unpacked):
    architecture, params = build()
    model, batch = nnx.merge(abstract_model(architecture)[0], params), PACKED
    logits, encoded = nnx.jit(lambda m: m(batch.source, batch.target, Mode()))(model)
    real, labelled = batch.target.segments > 0, batch.bio_tags >= 0
    words = np.array(jax.nn.log_softmax(logits[real][:, :600]))
    tags = np.array(
        jax.nn.log_softmax(model.bio_head(encoded, batch.source.segments, Mode())[labelled])
    )
    smoothed = 0.9 * words[range(len(words)), batch.labels[real]] + 0.1 * words.mean(1)
    bio = tags[range(len(tags)), batch.bio_tags[labelled]]
    assert float(unpacked[0]) == pytest.approx(-(smoothed.sum() + 0.3 * bio.sum()) / 70, rel=1e-5)


def two_updates(build, devices, microbatch_tokens, target_row=48):
    """With dropout on. Adam's first moment is compared, since it is linear in the gradients."""
    batch = {"tokens": 5 * 256, "source_row": 256, "target_row": target_row}
    settings = {"batch": batch | {"microbatch_tokens": microbatch_tokens}, "precision": "float32"}
    lengths = np.array([[120, 30]])
    config = resolve(load_config("paper", settings), lengths)
    architecture, params = build()
    trainer = Trainer(config, architecture, data_mesh(jax.devices()[:devices]))
    state, first = trainer.update(trainer.start(params), ROWS, 1)
    state, second = trainer.update(state, ROWS[::-1], 2)
    assert len(jax.tree.leaves(state)[0].devices()) == devices
    return trainer.layout.microbatches, jax.device_get((first, second, state.optimizer[1][0].mu))


@pytest.fixture(scope="module")
def one_large_batch(build):
    microbatches, result = two_updates(build, 1, 2048)
    assert microbatches == 1
    return result


@pytest.mark.parametrize(
    ("devices", "tokens", "microbatches"), [(4, 2048, 1), (1, 512, 3), (4, 256, 2)]
)
def test_devices_and_unequal_microbatches_change_nothing(
    build, one_large_batch, devices, tokens, microbatches
):
    count, result = two_updates(build, devices, tokens)
    assert count == microbatches
    assert_close(result, one_large_batch, 1e-8)


def test_a_batch_that_is_widened_for_a_long_target_gives_the_same_update(build, one_large_batch):
    assert_close(two_updates(build, 1, 2048, target_row=24)[1], one_large_batch, 1e-8)


def test_adams_first_update_moves_the_head_faster_and_the_logit_bias_not_at_all():
    params = {name: np.ones(1, np.float32) for name in ("bio_head", "encoder", "logit_bias")}
    adam = optimizer(OptimizerConfig(), 1e-3, gradient_norm=2**0.5)
    changes, _ = adam.update(
        params | {"logit_bias": np.zeros(1, np.float32)}, adam.init(params), params
    )
    assert np.ravel(jax.tree.leaves(changes)) == pytest.approx([-1.01e-2, -1.01e-3, 0], rel=1e-4)


def test_the_rate_warms_up_and_decays_linearly():
    rates = [learning_rate(step, 4.0, 2, 5) for step in range(1, 8)]
    assert rates == [2, 4, 3, 2, 1, 0, 0]


@pytest.mark.parametrize(("steps", "warmup"), [(50, 5), (9000, 500)])
def test_automatic_choices_follow_the_steps(steps, warmup):
    lengths = np.array([[1024, 30], [200, 20]] * 20)
    config = resolve(load_config({"steps": steps}), lengths)
    assert (config.optimizer.warmup_steps, config.optimizer.decay_steps) == (warmup, steps)
    assert config.batch.tokens == (
        2048 if jax.default_backend() == "cpu" else 8192 * jax.device_count()
    )


def test_epochs_end_where_the_rate_has_decayed_to_nothing():
    lengths = np.array([[1024, 30]] * 40)
    assert resolve(load_config({"optimizer.decay_steps": 7}), lengths).steps == 7


@pytest.mark.parametrize("size", [1e-5, 1.0])
def test_clipping_equals_that_of_optax(size):
    random = np.random.RandomState(0)
    grads = {
        shape: np.float32(size * random.randn(*shape)) for shape in [(48, 1500), (48, 5), (3,)]
    }
    expected, _ = optax.clip_by_global_norm(0.1).update(grads, optax.EmptyState())
    for name, value in _clipped(grads, CpuBackend().global_norm(grads), 0.1).items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-6)
