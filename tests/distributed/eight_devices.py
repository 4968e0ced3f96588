"""Meshes against one device. `test_mesh.py` runs this in a process that has eight."""

import re
from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest

from factsum_jax.models.architecture import Lora
from factsum_jax.models.families.bart import BartConfig
from factsum_jax.models.families.t5 import T5Config
from factsum_jax.models.sled import Chunking
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.settings.presets import load_config
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.setup.layout import training_mesh
from factsum_jax.training.trainer import Trainer
from tests.helpers import random_examples

SIZES = {"vocab": 600, "width": 32, "encoder_layers": 2, "decoder_layers": 2, "bio_head": True}
MODELS = {
    "bart": BartConfig(**SIZES, encoder_heads=8, decoder_heads=8, encoder_mlp=64, decoder_mlp=48),
    "t5": T5Config(**SIZES, heads=8, head_dim=2, mlp=48, gated=True, tied=False),
}
# This one has adapters and a new token, and reads its sources in chunks.
MODELS["lora"] = replace(MODELS["t5"], lora=Lora(4, 8.0, (7,)))
EXAMPLES = random_examples([(100, 3), (9, 30), (70, 7), (40, 2), (120, 19), (5, 5), (33, 4)], 600)
ROWS = [EXAMPLES[:3], EXAMPLES[3:4], EXAMPLES[4:6], EXAMPLES[6:], EXAMPLES[:1]] * 2
RATE = 1e-2


def trainer_for(model, mesh, devices=8, batch=None):
    batch = batch or {
        "tokens": 2560,
        "source_row": 256,
        "target_row": 48,
        "microbatch_tokens": 1280,
    }
    # With Adam's usual epsilon, rounding alone would decide which way a flat weight moves.
    optimizer = {"learning_rate": RATE, "warmup_steps": 0, "eps": 1e-4}
    settings = {"batch": batch, "mesh": mesh, "precision": "float32", "optimizer": optimizer}
    lengths = np.array([[8, 4]])
    config = resolve(load_config("paper", settings | {"steps": 9}), lengths)
    return Trainer(config, model, training_mesh(config.mesh, model, jax.devices()[:devices]))


@cache
def first_weights(family):
    return jax.device_get(initial_params(MODELS[family], [], 0, 600))


@cache
def two_updates(family, devices=8, **mesh):
    """With dropout on."""
    trainer = trainer_for(MODELS[family], mesh, devices)
    state, losses = trainer.start(first_weights(family)), []
    chunking = Chunking(32, 2) if family == "lora" else None
    for step, rows in enumerate([ROWS, ROWS[::-1]], 1):
        state, metrics = trainer.step(state, trainer.inputs(rows, step, chunking=chunking), step)
        losses.append(metrics["loss"])
    return jax.device_get((losses, jax.tree.leaves(trainer.weights(state))))


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize(
    "mesh",
    [{}, {"fsdp": 8}, {"tensor": 8}, {"fsdp": 2, "tensor": 2, "scan_layers": False}],
    ids=str,
)
def test_a_mesh_gives_the_loss_and_weights_of_one_device(family, mesh):
    (losses, weights), expected = two_updates(family, **mesh), two_updates(family, 1)
    np.testing.assert_allclose(losses, expected[0], rtol=1e-5)
    first = jax.tree.leaves(first_weights(family))
    assert max(np.abs(a - b).max() for a, b in zip(first, weights, strict=True)) > RATE
    for found, wanted in zip(weights, expected[1], strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3 * RATE)


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_fsdp_makes_an_eighth_of_the_state_on_each_device(family):
    model = MODELS[family]
    trainer = trainer_for(model, {"fsdp": 8})
    params = trainer.random_params(jax.random.key(0))
    assert share_on_a_device(params) < 0.16
    jax.tree.map(np.testing.assert_array_equal, params, first_weights(family))
    assert share_on_a_device(trainer.start(params)) < 0.16


def test_fsdp_shards_frozen_weights_too():
    trainer = trainer_for(MODELS["lora"], {"fsdp": 8})
    trainer.start(first_weights("lora"))
    assert share_on_a_device(trainer.frozen) < 0.16


def share_on_a_device(tree):
    arrays = jax.tree.leaves(tree)
    return sum(x.addressable_shards[0].data.size for x in arrays) / sum(x.size for x in arrays)


def test_an_fsdp_step_never_holds_the_whole_model():
    """The batch is so small that nearly all of the step's own memory is weights and gradients."""
    sizes = {"width": 256, "encoder_mlp": 1024, "decoder_mlp": 1024, "max_positions": 8}
    model = replace(MODELS["bart"], encoder_layers=8, decoder_layers=8, **sizes)
    batch = {"tokens": 64, "source_row": 8, "target_row": 4}
    trainer = trainer_for(model, {"fsdp": 8}, batch=batch)
    whole = 4 * sum(x.size for x in jax.tree.leaves(trainer.abstract_state().params))
    step = trainer.compiled()
    assert re.search(r"f32\[(1,)?256,1024\]\S* all-gather", step.as_text())
    assert "collective-permute" not in step.as_text()  # Shards are gathered, and never traded.
    assert step.memory_analysis().temp_size_in_bytes < 0.8 * whole
