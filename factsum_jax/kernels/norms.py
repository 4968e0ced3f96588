"""Computes layer norm and RMS norm: plainly, and in a form for activations that are in bf16."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from factsum_jax.kernels.recompute import kept

_Rows = Float[Array, "batch length embed"]
_Weights = Float[Array, "embed"]


def plain_norm(x: _Rows, scale: _Weights, bias: _Weights | None, epsilon: float) -> _Rows:
    """Computes layer norm or, with no bias, RMS norm, which does not take the mean away."""
    x = x if bias is None else x - _mean(x)
    scaled = x * jax.lax.rsqrt(_mean(jnp.square(x)) + epsilon) * scale
    return scaled if bias is None else scaled + bias


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def bf16_norm(x: _Rows, scale: _Weights, bias: _Weights | None, epsilon: float) -> _Rows:
    """Computes `plain_norm` in f32, and rounds it to bf16.

    Forward and backward each read the rows twice: for their statistics, and for the result.
    Autodiff would write two f32 copies of the rows to memory, and read them back.
    """
    return plain_norm(x.astype(jnp.float32), scale, bias, epsilon).astype(jnp.bfloat16)


def _forward(
    x: _Rows, scale: _Weights, bias: _Weights | None, epsilon: float
) -> tuple[_Rows, tuple]:
    wide = x.astype(jnp.float32)
    mean = jnp.zeros(()) if bias is None else _mean(wide)
    variance = jnp.maximum(_mean(jnp.square(wide)) - jnp.square(mean), 0)
    # Without the barrier, XLA would fuse the computation of `x` into both passes.
    x, mean, inverse = jax.lax.optimization_barrier((x, mean, jax.lax.rsqrt(variance + epsilon)))
    x, mean, inverse = map(kept, (x, mean, inverse))
    scaled = (x.astype(jnp.float32) - mean) * inverse * scale
    output = scaled if bias is None else scaled + bias
    return output.astype(jnp.bfloat16), (x, mean, inverse, scale, bias)


def _backward(_: float, saved: tuple, d_output: _Rows) -> tuple[_Rows, _Weights, _Weights | None]:
    x, mean, inverse, scale, bias = saved

    def widened(x: _Rows, d_output: _Rows) -> tuple[_Rows, _Rows]:
        return (x.astype(jnp.float32) - mean) * inverse, d_output.astype(jnp.float32)

    normed, wide = widened(x, d_output)
    means = 0.0 if bias is None else _mean(wide * scale), _mean(wide * scale * normed)
    x, d_output, (shift, slope) = jax.lax.optimization_barrier((x, d_output, means))
    normed, wide = widened(x, d_output)
    d_x = (inverse * (wide * scale - shift - normed * slope)).astype(x.dtype)
    return d_x, (wide * normed).sum((0, 1)), None if bias is None else wide.sum((0, 1))


def _mean(x: _Rows) -> Float[Array, "batch length 1"]:
    return x.mean(-1, keepdims=True)


bf16_norm.defvjp(_forward, _backward)
