"""BARTs that start from random weights, by name."""

from typing import Any

from factsum_jax.models.architecture import BartConfig


def _bart(width: int, layers: int, heads: int, mlp: int) -> BartConfig:
    sizes: dict[str, Any] = {
        f"{stack}_{name}": size
        for stack in ("encoder", "decoder")
        for name, size in {"layers": layers, "heads": heads, "mlp": mlp}.items()
    }
    return BartConfig(width=width, **sizes)


# Names for BARTs with random weights, and the model whose tokenizer they borrow.
RANDOM = {
    "tiny": _bart(32, 2, 2, 64),
    "scratch-small": _bart(128, 2, 4, 512),
    "scratch-base": _bart(768, 6, 12, 3072),
    "scratch-large": _bart(1024, 12, 16, 4096),
    "scratch-3b": _bart(2048, 24, 32, 8192),
}
LENDER = "facebook/bart-base"
SAME_SIZES = {LENDER: "scratch-base", "facebook/bart-large": "scratch-large"}
