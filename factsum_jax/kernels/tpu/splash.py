"""Runs JAX's Splash attention kernel on packed rows. It computes the masked scores too."""

import math

import jax
from jax.typing import DTypeLike

from factsum_jax.kernels.attention import (
    NO_DROPOUT,
    AttentionDropout,
    Bias,
    Heads,
    KeyValues,
    SegmentMask,
    pad_to_multiple,
)

_LANES, _LARGEST_TILE = 128, 512


def tpu_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: Bias = None,
    interpret: bool = False,
) -> Heads:
    """Equals `plain_attention` on all but padding. It takes no dropout and no bias."""
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    if bias is not None or drop.is_on:
        raise ValueError("Splash attention takes no dropout and no bias.")
    heads = [pad_to_multiple(x.astype(dtype), 2, _LANES) for x in (queries, *kv)]
    segments = splash.SegmentIds(*(pad_to_multiple(x, 1, _LANES) for x in mask[:2]))
    lengths = heads[0].shape[2], heads[1].shape[2]
    rows, columns = (math.gcd(length, _LARGEST_TILE) for length in lengths)
    visible = (splash.CausalMask if mask.causal else splash.FullMask)(lengths)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([visible] * queries.shape[1]),
        block_sizes=splash.BlockSizes(
            rows, columns, block_q_dkv=rows, block_kv_dkv=columns, use_fused_bwd_kernel=True
        ),
        interpret=interpret,
    )
    return jax.vmap(kernel)(*heads, segments)[:, :, : queries.shape[2]].astype(queries.dtype)
