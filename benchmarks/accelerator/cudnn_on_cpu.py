"""Emulates cuDNN's attention on a CPU, beneath JAX's checks, offsets and gradient rule.

It computes what cuDNN's documentation says, and puts NaN wherever cuDNN writes nothing. Its dropout
masks depend on the seed and the keys, since a CPU's program cannot count how often it has run.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from jax.interpreters import mlir

from factsum_jax.kernels.dropout import dropout, fold
from factsum_jax.kernels.planning.accelerators import chip_of
from factsum_jax.kernels.planning.gpu_compiler import answering_for

_Places = tuple[Array, Array]  # Each position's sequence, or -1 for none, and its place in that.


@contextmanager
def cudnn_on_cpu(gpu: str = "h100") -> Iterator[None]:
    for primitive, function in (
        (cudnn._dot_product_attention_fwd_p_wrapper, _forward),
        (cudnn._dot_product_attention_bwd_p_wrapper, _backward),
    ):
        mlir.register_lowering(primitive, mlir.lower_fun(function), platform="cpu")
    with answering_for(chip_of(gpu)):
        yield


def _forward(*operands: Array, is_training: bool, **options: Any) -> list[Array]:
    places, (batch, length, heads, _) = _places(operands), operands[0].shape
    output = _only_written(_attend(operands[:4], places, **options), places[0])
    sequences = batch * cudnn.get_max_seg_per_batch(operands[6])
    return [output, jnp.zeros((sequences, heads, length))][: 1 + is_training]


def _backward(*operands: Array, **options: Any) -> list[Array]:
    places, d_output = _places(operands), operands[12]
    _, backward = jax.vjp(partial(_attend, places=places, **options), operands[:4])
    *by_position, d_bias = backward(jnp.where(_is_written(places[0]), d_output, 0))[0]
    written = map(_only_written, by_position, (places[0], places[1], places[1]))
    return [*written, d_bias][: 3 + options["variadic_args"][1]]


def _places(operands: Sequence[Array]) -> list[_Places]:
    """Finds the queries' and the keys' sequences, from the lengths and offsets that cuDNN gets."""
    sides, extents = operands[:2], cudnn._fix_seqlen_offsets(*operands[4:8], *operands[:2])
    found = []
    for x, lengths, offsets in zip(sides, extents[:2], extents[2:], strict=True):
        batch, row, heads, channels = x.shape
        lengths = lengths.ravel() if lengths.size else jnp.full(batch, row)
        starts = offsets.ravel() // (heads * channels) if offsets.size else row * jnp.arange(batch)
        places = jnp.arange(batch * row).reshape(batch, row, 1) - starts[: len(lengths)]
        is_in = (places >= 0) & (places < lengths)
        found.append((jnp.where(is_in.any(-1), is_in.argmax(-1), -1), places.sum(-1, where=is_in)))
    return found


def _attend(inputs: Sequence[Array], places: list[_Places], **options: Any) -> Array:
    queries, keys, values, bias = inputs
    (of_query, query_at), (of_key, key_at) = places
    wide = [x.astype(jnp.float32) for x in (queries, keys, values)]
    scores = options["scale"] * jnp.einsum("bqhd,bkhd->bhqk", *wide[:2])
    if bias.size:
        by_head = bias[0].astype(jnp.float32)[:, query_at[..., None], key_at[:, None]]
        scores += by_head.swapaxes(0, 1)
    visible = of_query[..., None] == of_key[:, None]
    if "CAUSAL" in options["mask_type"].name:
        visible &= query_at[..., None] >= key_at[:, None]
    bits = jax.lax.stop_gradient(wide[1]).view(jnp.uint32).sum((1, 2, 3)) >> 16
    seeds = fold(jnp.uint32(options["seed"]), bits)
    weights = jax.nn.softmax(scores, where=visible[:, None])
    weights = dropout(weights, seeds, options["dropout_rate"])
    return jnp.einsum("bhqk,bkhd->bqhd", weights, wide[2]).astype(queries.dtype)


def _only_written(x: Array, places: _Places) -> Array:
    return jnp.where(_is_written(places), x, jnp.nan)


def _is_written(places: _Places) -> Array:
    return (places[0] >= 0)[..., None, None]
