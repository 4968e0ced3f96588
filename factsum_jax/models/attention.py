"""Defines multi-head attention, and the contexts that tell it what to attend to."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from flax import nnx

from factsum_jax.kernels.attention import AttentionDropout, Bias, Heads, KeyValues, Mask
from factsum_jax.kernels.backend import DenseWeights
from factsum_jax.models.layers import Dense, States
from factsum_jax.models.mode import Mode


class Attention(nnx.Module):
    joined: Dense | None = None  # Set by `join_projections`.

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
        return self.attend(x, context, mode)[0]

    def attend(self, x: States, context: "Context", mode: Mode) -> tuple[States, Any]:
        """Returns attention's output, and its keys and values (in decoding, the updated cache)."""
        queries, kv = context.project(self, x, mode)
        drop = AttentionDropout(mode.seeds, mode.attention_dropout, mode.static_seed)
        heads = mode.backend.attention(queries, kv, context.mask, drop, context.bias)
        return self.out(heads.swapaxes(1, 2).reshape(*x.shape[:2], -1), mode), kv

    def project_all(self, x: States, mode: Mode) -> tuple[Heads, KeyValues]:
        if self.joined is None:
            layers = self._scaled_query, self.key.weights, self.value.weights
            queries, *kv = mode.backend.project_heads(x, layers, self.heads)
        else:
            (heads,) = mode.backend.project_heads(x, [self.joined.weights], 3 * self.heads)
            queries, *kv = jnp.split(heads, 3, axis=1)
        return queries, KeyValues(*kv)

    def join_projections(self) -> None:
        """Replaces a self-attention's three projections with one, for decoding."""
        self.joined = nnx.data(self.query)
        for name in ["kernel"] if self.query.bias is None else ["kernel", "bias"]:
            query, *kv = (getattr(x, name).get_value() for x in (self.query, self.key, self.value))
            getattr(self.joined, name).set_value(jnp.concatenate([query * self.scale, *kv], -1))
        del self.query, self.key, self.value

    def project_queries(self, x: States, mode: Mode) -> Heads:
        return mode.backend.project_heads(x, [self._scaled_query], self.heads)[0]

    def project_kv(self, x: States, mode: Mode) -> KeyValues:
        layers = self.key.weights, self.value.weights
        return KeyValues(*mode.backend.project_heads(x, layers, self.heads))

    @property
    def _scaled_query(self) -> DenseWeights:
        return self.query.weights._replace(scale=self.scale)


@dataclass(frozen=True)
class Context:
    """Tells attention where its keys and values come from, and which of them a query sees.

    The two contexts here are for whole sequences. `kv_cache.py` has the two for decoding, so that a
    family's layers are written once for both.
    """

    mask: Mask
    bias: Bias = None

    def project(self, layer: Attention, x: States, mode: Mode) -> tuple[Heads, Any]:
        """Returns the queries of `x`, and the keys and values, or the cache, to attend to."""
        raise NotImplementedError


class SelfContext(Context):
    """Self-attention takes its keys and values from the layer's own input."""

    def project(self, layer: Attention, x: States, mode: Mode) -> tuple[Heads, KeyValues]:
        return layer.project_all(x, mode)


@dataclass(frozen=True, kw_only=True)
class CrossContext(Context):
    """Cross-attention takes its keys and values from the encoder's output."""

    encoded: States

    def project(self, layer: Attention, x: States, mode: Mode) -> tuple[Heads, KeyValues]:
        return layer.project_queries(x, mode), layer.project_kv(self.encoded, mode)
