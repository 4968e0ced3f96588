"""Matrix products with low-precision operands and f32 results, forward and backward."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

_FEW = 128


def narrow(x: Array, dtype: DTypeLike) -> Array:
    """`x.astype(dtype)`. A CPU rounds to bf16 much faster in integers, to the same bits."""
    if x.dtype != jnp.float32 or dtype != jnp.bfloat16:
        return x.astype(dtype)

    def in_integers() -> Array:
        bits = jax.lax.bitcast_convert_type(x, jnp.uint32)
        to_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return jax.lax.bitcast_convert_type(to_even.astype(jnp.uint16), dtype)

    return jax.lax.platform_dependent(cpu=in_integers, default=lambda: x.astype(dtype))


def raw_product(equation: str, left: Array, right: Array, dtype: DTypeLike) -> Array:
    """An einsum of operands cast to `dtype`, accumulated in f32."""
    # Accelerators would otherwise round f32 operands to fewer bits.
    precision = "highest" if dtype == jnp.float32 else None
    return jnp.einsum(
        equation,
        narrow(left, dtype),
        narrow(right, dtype),
        precision=precision,
        preferred_element_type=jnp.float32,
    )


def large_first(equation: str, large: Array, small: Array, dtype: DTypeLike) -> Array:
    """The transpose of `raw_product`, with the operands kept in this order.

    A CPU streams through the first operand, but copies the second or reads it in strides. In a step
    of decoding, that would take up to twice as long as the product.
    """
    y = raw_product(equation, large, small, dtype)
    return jax.lax.optimization_barrier(y).mT  # Or XLA swaps them back.


def turned_product(weights: Array, x: Array, dtype: DTypeLike) -> Array:
    """`x @ weights.T`."""
    rows = x.reshape(-1, x.shape[-1])
    if len(rows) > _FEW:
        return raw_product("...i,oi->...o", x, weights, dtype)
    return large_first("oi,ni->on", weights, rows, dtype).reshape(*x.shape[:-1], -1)


@partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def product(equation: str, left: Array, right: Array, dtype: DTypeLike) -> Array:
    """`raw_product`, with gradients that are also computed in `dtype`.

    Automatic differentiation would multiply by the f32 cotangent as it comes, and so leave two
    products in three at full precision.
    """
    return raw_product(equation, left, right, dtype)


def _forward(
    equation: str, left: Array, right: Array, dtype: DTypeLike
) -> tuple[Array, tuple[Array, Array]]:
    left, right = narrow(left, dtype), narrow(right, dtype)
    return raw_product(equation, left, right, dtype), (left, right)


def _backward(
    equation: str, dtype: DTypeLike, operands: tuple[Array, Array], cotangent: Array
) -> tuple[Array, Array]:
    left, right = operands
    cotangent = narrow(cotangent, dtype)
    left_axes, right_axes, out_axes = equation.replace("->", ",").split(",")
    d_left = raw_product(f"{out_axes},{right_axes}->{left_axes}", cotangent, right, dtype)

    def direct() -> Array:
        return raw_product(f"{left_axes},{out_axes}->{right_axes}", left, cotangent, dtype)

    def for_cpu() -> Array:
        # Its bf16 kernels sum over the first operand's last axis. XLA would transpose that operand
        # inside a fused loop, many times slower than by itself, or fall back to f32.
        operands = [(left, left_axes), (cotangent, out_axes)]
        leading = right_axes[0 if right.ndim == 2 else -1]
        (first, axes), (second, others) = operands if leading in left_axes else operands[::-1]
        if right.ndim == 2:
            first, second = (x.reshape(-1, x.shape[-1]) for x in (first, second))
            return raw_product("ij,jk->ik", _transposed(first), second, dtype)
        flipped = f"{_swapped(axes)},{others}->{_swapped(right_axes)}"
        return _transposed(raw_product(flipped, _transposed(first), second, dtype))

    return d_left, jax.lax.platform_dependent(cpu=for_cpu, default=direct)


def _transposed(x: Array) -> Array:
    """`x.mT`, in a branch that the compiler cannot see through, so that nothing fuses with it."""
    always = jax.lax.optimization_barrier(jnp.array(True))
    return jax.lax.cond(always, lambda: x.mT, lambda: jnp.zeros_like(x.mT))


def _swapped(axes: str) -> str:
    return axes[:-2] + axes[-1] + axes[-2]


product.defvjp(_forward, _backward)
