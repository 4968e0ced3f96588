"""Computes matmuls in mixed precision: the operands are cast to a dtype, and sums stay in f32."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from factsum_jax.kernels.recompute import kept


def cast_einsum(
    equation: str, left: Array, right: Array, dtype: DTypeLike, result: DTypeLike = jnp.float32
) -> Array:
    """Casts both operands to `dtype`, and returns their einsum, rounded once to `result`."""
    # Accelerators would otherwise round f32 operands to fewer bits.
    precision = "highest" if dtype == jnp.float32 else None
    operands = left.astype(dtype), right.astype(dtype)
    return jnp.einsum(equation, *operands, precision=precision, preferred_element_type=result)


class _Dtypes(NamedTuple):
    operands: DTypeLike  # Both are cast to this.
    left: DTypeLike  # An operand's gradient has the dtype that the operand came in.
    right: DTypeLike
    result: DTypeLike


def matmul(
    equation: str, left: Array, right: Array, dtype: DTypeLike, result: DTypeLike = jnp.float32
) -> Array:
    """Computes `cast_einsum`, with a custom VJP whose two matmuls also run in `dtype`.

    Autodiff would leave the cotangent in f32, and so run both backward matmuls at full precision.
    It would also round the gradient of an f32 weight.
    """
    return _matmul(equation, _Dtypes(dtype, left.dtype, right.dtype, result), left, right)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _matmul(equation: str, dtypes: _Dtypes, left: Array, right: Array) -> Array:
    return cast_einsum(equation, left, right, dtypes.operands, dtypes.result)


def _forward(
    equation: str, dtypes: _Dtypes, left: Array, right: Array
) -> tuple[Array, tuple[Array, Array]]:
    left, right = left.astype(dtypes.operands), kept(right.astype(dtypes.operands))
    return cast_einsum(equation, left, right, dtypes.operands, dtypes.result), (left, right)


def _backward(
    equation: str, dtypes: _Dtypes, operands: tuple[Array, Array], cotangent: Array
) -> tuple[Array, Array]:
    (left, right), dtype = operands, dtypes.operands
    cotangent = cotangent.astype(dtype)
    axes = left_axes, right_axes, out_axes = equation.replace("->", ",").split(",")
    to_left = f"{out_axes},{right_axes}->{left_axes}"
    d_right = jax.lax.platform_dependent(
        cpu=lambda: _right_gradient_on_cpu(axes, left, cotangent, dtype).astype(dtypes.right),
        default=lambda: _right_gradient(axes, left, cotangent, dtype, dtypes.right),
    )
    return cast_einsum(to_left, cotangent, right, dtype, dtypes.left), d_right


def _right_gradient(
    axes: list[str],
    left: Array,
    cotangent: Array,
    dtype: DTypeLike,
    result: DTypeLike = jnp.float32,
) -> Array:
    """Returns the gradient of a matmul's right operand. `axes` are its einsum's three terms."""
    left_axes, right_axes, out_axes = axes
    return cast_einsum(f"{left_axes},{out_axes}->{right_axes}", left, cotangent, dtype, result)


def _right_gradient_on_cpu(
    axes: list[str], left: Array, cotangent: Array, dtype: DTypeLike
) -> Array:
    """Computes `_right_gradient` by contracting the first operand's last axis, as CPUs prefer."""
    left_axes, right_axes, out_axes = axes
    # In bf16, XLA would transpose slowly inside the cast's loop, or fall back to f32.
    transpose = jnp.matrix_transpose if dtype == jnp.float32 else _unfused_transpose
    operands, is_matrix = [(left, left_axes), (cotangent, out_axes)], len(right_axes) == 2
    leading = right_axes[0 if is_matrix else -1]
    ordered = operands if leading in left_axes else operands[::-1]
    (first, first_axes), (second, second_axes) = ordered
    if is_matrix:
        first, second = (x.reshape(-1, x.shape[-1]) for x in (first, second))
        return cast_einsum("ij,jk->ik", transpose(first), second, dtype)
    flipped = f"{_swap_last_two(first_axes)},{second_axes}->{_swap_last_two(right_axes)}"
    return transpose(cast_einsum(flipped, transpose(first), second, dtype))


def _unfused_transpose(x: Array) -> Array:
    return unfused(jnp.matrix_transpose, x)


def unfused(function: Callable[..., Array], *arrays: Array) -> Array:
    """Calls a function in a branch that XLA cannot see through, so that nothing fuses with it.

    An optimisation barrier is not enough: on a CPU, XLA may drop it before it fuses.
    """
    always = jax.lax.optimization_barrier(jnp.array(True))
    result = jax.eval_shape(function, *arrays)
    return jax.lax.cond(always, function, lambda *_: jnp.zeros_like(result), *arrays)


def _swap_last_two(axes: str) -> str:
    return axes[:-2] + axes[-1] + axes[-2]


_matmul.defvjp(_forward, _backward)
