"""Computes matmuls in mixed precision: the operands are cast to a dtype, and sums stay in f32."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike


def cast(x: Array, dtype: DTypeLike) -> Array:
    """Returns `x.astype(dtype)`. A CPU rounds to bf16 by integer arithmetic, to the same bits."""
    if x.dtype != jnp.float32 or dtype != jnp.bfloat16:
        return x.astype(dtype)

    def in_integers() -> Array:
        bits = jax.lax.bitcast_convert_type(x, jnp.uint32)
        to_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return jax.lax.bitcast_convert_type(to_even.astype(jnp.uint16), dtype)

    return jax.lax.platform_dependent(cpu=in_integers, default=lambda: x.astype(dtype))


def cast_einsum(equation: str, left: Array, right: Array, dtype: DTypeLike) -> Array:
    """Casts both operands to `dtype`, and takes their einsum with sums and result in f32."""
    # Accelerators would otherwise round f32 operands to fewer bits.
    precision = "highest" if dtype == jnp.float32 else None
    operands = cast(left, dtype), cast(right, dtype)
    return jnp.einsum(equation, *operands, precision=precision, preferred_element_type=jnp.float32)


@partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def matmul(equation: str, left: Array, right: Array, dtype: DTypeLike) -> Array:
    """Computes `cast_einsum`, and casts the operands of its two gradients' matmuls too.

    Automatic differentiation would multiply by the f32 cotangent as it comes, and so leave two
    matmuls in three at full precision.
    """
    return cast_einsum(equation, left, right, dtype)


def _forward(
    equation: str, left: Array, right: Array, dtype: DTypeLike
) -> tuple[Array, tuple[Array, Array]]:
    left, right = cast(left, dtype), cast(right, dtype)
    return cast_einsum(equation, left, right, dtype), (left, right)


def _backward(
    equation: str, dtype: DTypeLike, operands: tuple[Array, Array], cotangent: Array
) -> tuple[Array, Array]:
    left, right = operands
    cotangent = cast(cotangent, dtype)
    axes = left_axes, right_axes, out_axes = equation.replace("->", ",").split(",")
    d_left = cast_einsum(f"{out_axes},{right_axes}->{left_axes}", cotangent, right, dtype)
    return d_left, jax.lax.platform_dependent(
        cpu=lambda: _right_gradient_on_cpu(axes, left, cotangent, dtype),
        default=lambda: _right_gradient(axes, left, cotangent, dtype),
    )


def _right_gradient(axes: list[str], left: Array, cotangent: Array, dtype: DTypeLike) -> Array:
    """Returns the gradient of a matmul's right operand. `axes` are its einsum's three terms."""
    left_axes, right_axes, out_axes = axes
    return cast_einsum(f"{left_axes},{out_axes}->{right_axes}", left, cotangent, dtype)


def _right_gradient_on_cpu(
    axes: list[str], left: Array, cotangent: Array, dtype: DTypeLike
) -> Array:
    """Computes `_right_gradient` as a CPU's kernels prefer: over the first operand's last axis."""
    left_axes, right_axes, out_axes = axes
    # In bf16, XLA would transpose slowly inside the cast's loop, or fall back to f32.
    transpose = jnp.matrix_transpose if dtype == jnp.float32 else _unfused_transpose
    operands, is_matrix = [(left, left_axes), (cotangent, out_axes)], len(right_axes) == 2
    leading = right_axes[0 if is_matrix else -1]
    (first, own), (second, others) = operands if leading in left_axes else operands[::-1]
    if is_matrix:
        first, second = (x.reshape(-1, x.shape[-1]) for x in (first, second))
        return cast_einsum("ij,jk->ik", transpose(first), second, dtype)
    flipped = f"{_swap_last_two(own)},{others}->{_swap_last_two(right_axes)}"
    return transpose(cast_einsum(flipped, transpose(first), second, dtype))


def _unfused_transpose(x: Array) -> Array:
    """Returns `x.mT` from a branch that XLA cannot see through, so that nothing fuses with it."""
    always = jax.lax.optimization_barrier(jnp.array(True))
    return jax.lax.cond(always, lambda: x.mT, lambda: jnp.zeros_like(x.mT))


def _swap_last_two(axes: str) -> str:
    return axes[:-2] + axes[-1] + axes[-2]


matmul.defvjp(_forward, _backward)
