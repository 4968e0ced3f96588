"""Defines multi-head attention, and the contexts that tell it what to attend to."""

from dataclasses import dataclass

from flax import nnx

from factsum_jax.kernels.attention import AttentionDropout, Bias, KeyValues, KVCache, Mask
from factsum_jax.models.layers import Dense, States
from factsum_jax.models.mode import Mode


class Attention(nnx.Module):
    def __init__(
        self,
        width: int,
        heads: int,
        head_dim: int,
        rngs: nnx.Rngs,
        *,
        bias: bool = True,
        scaled: bool = True,
    ) -> None:
        inner = heads * head_dim
        self.query = Dense(width, inner, ("embed", "heads"), rngs, bias)
        self.key = Dense(width, inner, ("embed", "heads"), rngs, bias)
        self.value = Dense(width, inner, ("embed", "heads"), rngs, bias)
        self.out = Dense(inner, width, ("heads", "embed"), rngs, bias)
        self.heads = heads
        self.scale = head_dim**-0.5 if scaled else 1.0

    def __call__(self, x: States, context: "Context", mode: Mode) -> States:
        """Attends from each position of `x` to the keys that the context lets it see."""
        kv = context.keys_and_values(self, x, mode)
        (queries,) = mode.backend.project_heads(x, [self.query.weights], self.heads, self.scale)
        drop = AttentionDropout(mode.seeds, mode.attention_dropout)
        heads = mode.backend.attention(queries, kv, context.mask, drop, context.bias)
        return self.out(heads.swapaxes(1, 2).reshape(*x.shape[:2], -1), mode)

    def project_kv(self, x: States, mode: Mode) -> KeyValues:
        """Projects hidden states to this layer's keys and values."""
        layers = self.key.weights, self.value.weights
        return KeyValues(*mode.backend.project_heads(x, layers, self.heads))


@dataclass
class Context:
    """Tells attention where its keys and values come from, and which of them a query sees.

    The two contexts here are for whole sequences. `kv_cache.py` has the two for decoding, so that a
    family's layers are written once for both.
    """

    mask: Mask
    bias: Bias = None

    def keys_and_values(self, layer: Attention, x: States, mode: Mode) -> KeyValues | KVCache:
        raise NotImplementedError


class SelfContext(Context):
    """Self-attention takes its keys and values from the layer's own input."""

    def keys_and_values(self, layer: Attention, x: States, mode: Mode) -> KeyValues:
        return layer.project_kv(x, mode)


@dataclass(kw_only=True)
class CrossContext(Context):
    """Cross-attention takes its keys and values from the encoder's output."""

    encoded: States

    def keys_and_values(self, layer: Attention, x: States, mode: Mode) -> KeyValues:
        return layer.project_kv(self.encoded, mode)
