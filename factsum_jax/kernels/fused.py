"""Lists the fused attention kernels of each device, in the order that they are tried."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from factsum_jax.kernels.attention import AttentionKernel
from factsum_jax.kernels.device import Devices
from factsum_jax.kernels.fused_backends import (
    FusedBackend,
    JoinedBackend,
    PackedBackend,
    RowCacheBackend,
)
from factsum_jax.kernels.gpu.cudnn import packed_attention, whole_row_attention
from factsum_jax.kernels.gpu.pallas_attention import pallas_attention
from factsum_jax.kernels.tpu.splash import tpu_attention

_HOPPER = 9, 0


class FusedKernel(NamedTuple):
    name: str
    function: AttentionKernel
    backend: type[FusedBackend]
    dropout: Literal["ours", "builtin", None]  # "ours" has the same masks as plain attention.
    has_bias: bool
    takes_heads_of: Callable[[int], bool]

    @property
    def key(self) -> str:
        """Returns the value of the `attention` setting that puts this kernel first."""
        return self.name.lower().replace(" ", "_").replace("-", "_")


PACKED = FusedKernel("cuDNN", packed_attention, PackedBackend, "builtin", True, lambda n: n <= 128)
# Before Hopper, cuDNN takes 128 channels, and up to 16 of them tell the examples apart.
WHOLE_ROWS = FusedKernel(
    "whole-row cuDNN", whole_row_attention, JoinedBackend, "builtin", True, lambda n: n <= 112
)
PALLAS = FusedKernel(
    "Pallas", pallas_attention, JoinedBackend, "ours", True, lambda n: n.bit_count() == 1
)
SPLASH = FusedKernel("Splash", tpu_attention, JoinedBackend, None, False, lambda _: True)


def training_kernels(
    devices: Devices, has_dropout: bool = False, holds_score_gradients: bool = False
) -> list[FusedKernel]:
    """Lists a device's kernels, best first.

    For a bias's gradient, or to be deterministic, cuDNN stores the gradient of a whole row's score
    matrix. `PACKED` would store one for each example, so it then comes last.
    """
    if devices.platform != "gpu":
        return [SPLASH] if devices.platform == "tpu" else []
    by_offsets = [PACKED] if devices.capability >= _HOPPER else []
    # With dropout, prefer Pallas: it skips most scores between examples, and so their random bits.
    others = [PALLAS, WHOLE_ROWS] if has_dropout else [WHOLE_ROWS, PALLAS]
    return others + by_offsets if holds_score_gradients else by_offsets + others


def decoding_kernel(devices: Devices) -> FusedKernel | None:
    """Returns a device's kernel for generation, where a row holds one article."""
    return {
        "gpu": PACKED._replace(backend=RowCacheBackend),
        "tpu": SPLASH._replace(backend=FusedBackend),
    }.get(devices.platform)
