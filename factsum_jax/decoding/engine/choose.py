"""Puts a model's weights on this host's devices, in the engine that suits them."""

import jax
from flax import nnx
from jax.sharding import Mesh

from factsum_jax.decoding.engine.base import Engine
from factsum_jax.decoding.engine.layer_engine import LayerEngine
from factsum_jax.decoding.engine.loop_engine import LoopEngine
from factsum_jax.distributed.mesh import data_mesh, replicated
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.device import Devices
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.attention import Attention
from factsum_jax.models.encoder_decoder import EncoderDecoder, abstract_model
from factsum_jax.models.layers import has_row_per_token


def engine_for(
    architecture: Architecture,
    params: nnx.State,
    backend: Backend,
    longest_source: int,
    mesh: Mesh | None = None,
) -> Engine:
    mesh = mesh or data_mesh()
    in_a_loop = Devices.here().tuning.decodes_in_a_loop
    model = prepared_model(architecture, params, backend, mesh, joined=in_a_loop)
    if in_a_loop:
        return LoopEngine(model, backend, mesh, longest_source)
    return LayerEngine(model, backend, mesh)


def prepared_model(
    architecture: Architecture,
    params: nnx.State,
    backend: Backend,
    mesh: Mesh,
    joined: bool = False,
) -> EncoderDecoder:
    """Converts `params` in place and keeps them, so that the weights are never held twice.

    If it is `joined`, a decoder layer projects a token's query, key and value in one matmul.
    """
    model = nnx.merge(abstract_model(architecture)[0], params)
    for layer in model.decoder.layers if joined else ():
        if type(getattr(layer, "attention", None)) is Attention:  # A family may have its own.
            layer.attention.join_projections()
    weights = dict(nnx.to_flat_state(nnx.state(model)))
    for path, param in weights.items():
        value, is_kernel = param.get_value(), path[-1] == "kernel"
        if is_kernel or (path[-1] == "table" and has_row_per_token(param)):
            value = backend.prepare_weight(value, is_kernel)
        elif (*path[:-1], "kernel") in weights:  # A dense layer's bias would be cast at each token.
            value = value.astype(backend.activation_dtype)
        param.set_value(jax.device_put(value, replicated(mesh)))
    return model
