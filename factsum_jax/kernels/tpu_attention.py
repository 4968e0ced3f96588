"""JAX's Splash kernel for packed rows. It has no dropout, and computes the masked scores too."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from factsum_jax.kernels.cpu_blocks import Segments, padded
from factsum_jax.models.mode import Mode

_LANES, _LARGEST_TILE = 128, 512


def attend_on_tpu(
    queries: Float[Array, "batch heads queries head_dim"],
    keys: Float[Array, "batch heads keys head_dim"],
    values: Float[Array, "batch heads keys head_dim"],
    query_segments: Segments,
    key_segments: Segments,
    mode: Mode,
    interpret: bool = False,
) -> Float[Array, "batch heads queries head_dim"]:
    """Equals `attention.attend` on all but padding."""
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    if mode.seeds is not None and mode.attention_dropout:
        raise ValueError("Splash attention has no dropout")
    heads = [padded(x.astype(mode.dtype), 2, _LANES) for x in (queries, keys, values)]
    segments = splash.SegmentIds(*(padded(x, 1, _LANES) for x in (query_segments, key_segments)))
    lengths = heads[0].shape[2], heads[1].shape[2]
    rows, columns = (math.gcd(length, _LARGEST_TILE) for length in lengths)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([splash.FullMask(lengths)] * queries.shape[1]),
        block_sizes=splash.BlockSizes(
            rows, columns, block_q_dkv=rows, block_kv_dkv=columns, use_fused_bwd_kernel=True
        ),
        interpret=interpret,
    )
    return jax.vmap(kernel)(*heads, segments)[:, :, : queries.shape[2]].astype(jnp.float32)
