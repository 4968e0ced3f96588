"""Calls cuDNN's fused attention. Only JAX's private interface to it has offsets and dropout.

cuDNN's dropout is not ours. Its seed is compiled in, and XLA moves each call on to a new mask every
time that it runs it. A call and its gradient's call are counted apart, so they agree on the mask
only if they run equally often and in the same order. `choose.py` sees to that.
"""

from typing import Any, NamedTuple

from jax import Array
from jax._src.cudnn import fused_attention_stablehlo as interface
from jax.typing import DTypeLike
from jaxtyping import Float, Int

from factsum_jax.kernels.attention import AttentionDropout, Heads, pad_to_multiple

CHANNEL_UNIT = 8  # A head's channels have to be a multiple of this, and a row's length even.

Rows = Float[Array, "batch length heads channels"]


class Extents(NamedTuple):
    """Says which positions of each row cuDNN attends among. The names are JAX's.

    With one example in a row, there is only a length for each row. With several, there is a length
    and an offset for each example, and -1 where a row has no more.
    """

    q_seqlen: Int[Array, "batch *examples"]
    kv_seqlen: Int[Array, "batch *examples"]
    q_offsets: Int[Array, "batch examples+1"] | None = None
    kv_offsets: Int[Array, "batch examples+1"] | None = None


def attend(
    queries: Rows,
    keys: Rows,
    values: Rows,
    causal: bool,
    drop: AttentionDropout,
    bias: Float[Array, "heads queries keys"] | None = None,
    extents: Extents | None = None,
) -> Rows:
    """Computes attention. Outside the extents, the result and the gradients are left unwritten."""
    options: dict[str, Any] = extents._asdict() if extents else {}
    if drop.is_on:
        if drop.static_seed is None:
            raise ValueError("cuDNN's dropout needs a seed that is known at compile time.")
        options |= {"dropout_rate": drop.rate, "seed": drop.static_seed}
    if bias is not None:
        options["bias"] = bias.astype(queries.dtype)[None]
    kind = "_".join(["PADDING"] * bool(extents) + ["CAUSAL"] * causal) or "NO_MASK"
    return interface.dot_product_attention(
        queries, keys, values, mask_type=interface.MaskType[kind], **options
    )


def as_rows(x: Heads, dtype: DTypeLike) -> Rows:
    """Lays heads out as cuDNN reads them. XLA undoes the swap against the projection's own."""
    return pad_to_multiple(pad_to_multiple(x.swapaxes(1, 2).astype(dtype), 1, 2), 3, CHANNEL_UNIT)


def as_heads(x: Rows, like: Heads) -> Heads:
    """Undoes `as_rows`."""
    return x[:, : like.shape[2], :, : like.shape[3]].swapaxes(1, 2).astype(like.dtype)
