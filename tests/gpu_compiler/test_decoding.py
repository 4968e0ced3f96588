"""Decoding's programs, compiled for GPUs that are not here."""

import re
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from factsum_jax.decoding.engine import engines
from factsum_jax.decoding.engine.batch import PackedSteering
from factsum_jax.decoding.engine.engines import prepared_model
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.kernels.choose import decoding_backend
from factsum_jax.kernels.planning.gpu_compiler import absent_gpus
from factsum_jax.kernels.planning.program_costs import bytes_moved, kernels_of
from factsum_jax.models.batch import StaticInt, Tokens
from factsum_jax.models.build import abstract_model
from factsum_jax.models.encoder_decoder import encoder_layer
from factsum_jax.pretrained.model import architecture_of


def placed(tree, sharding):
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


@pytest.fixture
def engine_on():
    """Makes a real model's engine, with one layer in each stack and only shapes for weights."""

    def shapes_only(function, *constants):
        return partial(jax.eval_shape, partial(function, *constants))

    @contextmanager
    def made(name, gpu="h100"):
        architecture = replace(architecture_of(name), encoder_layers=1, decoder_layers=1)
        with absent_gpus(gpu, 1) as (absent,):
            host, on_gpu = jax.devices()[0], jax.sharding.SingleDeviceSharding(absent)
            backend = decoding_backend("bfloat16", architecture.attention_needs)
            graph, params = jax.eval_shape(
                lambda p: nnx.split(prepared_model(architecture, p, backend, host, True)),
                abstract_model(architecture)[1],
            )
            model = nnx.merge(graph, placed(params, on_gpu))
            engine = engines.LoopEngine(model, backend, host, 1024)
            engine.run.weightless = shapes_only
            yield engine

    return made


def compiled(engine, program, *arrays):
    on_gpu = jax.tree.leaves(engine.model)[0].sharding
    return program.func.lower(*program.args, *placed(arrays, on_gpu)).compile()


def admit_and_step(engine, beams):
    search, rows = (
        SearchSettings(beams, 10, 60, no_repeat_ngram=3, start=0, eos=2),
        32,
    )
    batch, source = engine.empty(search, rows), Tokens(*np.zeros((3, rows // 4, 512), np.int32))
    program = engine.run.program(engines.prefill, engine.model, donate=True)
    admit = compiled(engine, program, batch.source_caches, source, source.ids[:, 0])
    batch = batch._replace(source_in_use=StaticInt(512) if engine.backend.reads_padding else None)
    allowed = jnp.zeros((rows, beams, engine.vocab // 8), jnp.uint8)
    preambles = np.zeros((rows, search.max_tokens), np.int32)
    steering = PackedSteering(preambles, allowed, np.ones(rows, bool))
    program = engine.run.program(engines.write_tokens, engine.model, search, 10, donate=True)
    return admit, compiled(engine, program, batch, np.zeros(rows, bool), steering)


def largest(program, operation):
    """Counts the numbers in the largest array that any such operation gives."""
    shapes = re.findall(rf"= \(?\w+\[([\d,]+)\][^=]* {operation}\(", program)
    return max((np.prod([*map(int, shape.split(","))]) for shape in shapes), default=0)


@pytest.mark.parametrize("gpu", ["a100-80gb", "h100"])
@pytest.mark.parametrize("name", ["facebook/bart-base", "google/flan-t5-base"])
def test_a_call_writes_many_tokens_in_place(engine_on, name, gpu):
    with engine_on(name, gpu) as engine:
        admit, step = admit_and_step(engine, 4)
    width = engine.model.config.width
    cross_cache = 2 * 32 * 1024 * width * 2
    for each in admit, step:
        assert each.memory_analysis().alias_size_in_bytes >= cross_cache
        assert "__cudnn$fmha" in each.as_text()
        assert largest(each.as_text(), "concatenate") < width * width  # No weights are joined.
    # The cross cache is read where it lies, and by cuDNN alone.
    kernels = kernels_of(step.as_text())
    assert step.memory_analysis().temp_size_in_bytes < cross_cache
    assert not [k for k in kernels if k.runs == 1 and k.bytes >= cross_cache / 4]
    # The loop's length is known, so the GPU never has to ask the host whether it goes on.
    assert max(kernel.runs for kernel in kernels) == 10
    assert step.as_text().count(" while(") == step.as_text().count("known_trip_count")


def test_many_beams_do_not_sort_the_vocabulary(engine_on):
    with engine_on("facebook/bart-base") as engine:
        _, step = admit_and_step(engine, 12)
    assert 0 < largest(step.as_text(), "sort") / 32 < engine.vocab / 8


def test_an_encoder_layer_writes_no_scores_to_memory(engine_on):
    with engine_on("facebook/bart-large") as engine:
        layer = engine.run.program(encoder_layer, engine.model.encoder.layers[0])
        x, segments = jnp.zeros((8, 1024, 1024), jnp.bfloat16), np.ones((8, 1024), np.int32)
        moved = bytes_moved(kernels_of(compiled(engine, layer, x, segments, None).as_text()))
    print(f"The layer moves {moved / 1e9:.3f} GB.")
    assert 10 * x.nbytes < moved < 1.3e9
