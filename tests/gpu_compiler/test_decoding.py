"""Decoding's programs, compiled for H100s that are not here."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from factsum_jax.decoding import loop_engine
from factsum_jax.decoding.settings import SearchSettings
from factsum_jax.decoding.stages import PackedSteering
from factsum_jax.distributed.mesh import by_row, data_mesh, replicated
from factsum_jax.kernels.choose import decoding_backend
from factsum_jax.kernels.gpu_compiler import absent_gpus
from factsum_jax.kernels.program_costs import collectives, kernels_of
from factsum_jax.models.batch import Tokens
from factsum_jax.models.encoder_decoder import abstract_model
from factsum_jax.pretrained.model import architecture_of


def placed(tree, sharding):
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


@pytest.mark.parametrize("count", [1, 8])  # Each host decodes by itself.
@pytest.mark.parametrize("name", ["facebook/bart-base", "google/flan-t5-base"])
def test_a_call_writes_many_tokens_in_place_and_devices_exchange_nothing(monkeypatch, name, count):
    def shapes_only(_, function, *constants):
        return partial(jax.eval_shape, partial(function, *constants))

    monkeypatch.setattr("factsum_jax.decoding.engine.compiled", shapes_only)
    architecture = replace(architecture_of(name), encoder_layers=1, decoder_layers=1)
    search = SearchSettings(4, 10, 60, no_repeat_ngram=3, start=0, eos=2)
    (graph, params), rows = abstract_model(architecture), 32 * count
    with absent_gpus("h100", count) as devices:
        mesh, backend = data_mesh(devices), decoding_backend("bfloat16")
        params = jax.eval_shape(lambda p: jax.tree.map(backend.store, p), params)
        model = nnx.merge(graph, placed(params, replicated(mesh)))
        engine = loop_engine.LoopEngine(model, backend, mesh, 1024)

        def compiled(program, *arrays):
            return program.func.lower(*program.args, *placed(arrays, by_row(mesh))).compile()

        batch = engine.empty(search, rows)
        source = Tokens(*np.zeros((3, rows // 4, 512), np.int32))
        caches = batch.cross_caches, batch.source_segments
        admit = compiled(engine.program(loop_engine.admit), caches, source, source.ids[:, 0])
        engine.fit(batch, 1024)
        allowed = jnp.zeros((rows, 4, engine.vocab // 8), jnp.uint8)
        steering = PackedSteering(np.zeros((rows, search.max_tokens), np.int32), allowed)
        program = engine.program(loop_engine.write_tokens, search, 10)
        step = compiled(program, batch, np.zeros(rows, bool), steering)

    cross_cache = 2 * 32 * 1024 * architecture.width * 2
    for each in admit, step:
        assert collectives(kernels_of(each.as_text())) == {}
        assert each.memory_analysis().alias_size_in_bytes >= cross_cache
    # The loop's length is known, so the GPU never has to ask the host whether it goes on.
    assert max(kernel.runs for kernel in kernels_of(step.as_text())) == 10
    assert step.as_text().count(" while(") == step.as_text().count("known_trip_count")
