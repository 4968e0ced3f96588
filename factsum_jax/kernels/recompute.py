"""Decides what a layer keeps for its gradient, and what is computed again in the backward pass.

On an accelerator, elementwise work is paid for in memory traffic alone. So it costs less to redo
dropout masks, activations and norms, inside the kernels that need them, than to store them.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array
from jax.ad_checkpoint import checkpoint_name

Function = TypeVar("Function", bound=Callable)
_KEPT = "kept"
_is_marked = jax.checkpoint_policies.save_only_these_names(_KEPT)
_ATTENTION_KERNELS = ("pallas_call", "dot_product_attention_fwd_wrapper")


def kept(x: Array) -> Array:
    """Tags an array, so that `recomputing` saves it for the backward pass."""
    return checkpoint_name(x, _KEPT)


def recomputing(function: Function, in_scan: bool) -> Function:
    """Applies `jax.checkpoint`, saving only the `kept` arrays and fused attention's results."""
    return jax.checkpoint(function, policy=_is_worth_keeping, prevent_cse=not in_scan)  # type: ignore[return-value]


def _is_worth_keeping(primitive: Any, *operands: Any, **options: Any) -> bool:
    return primitive.name in _ATTENTION_KERNELS or _is_marked(primitive, *operands, **options)
