"""Lists the fused attention kernels of each device, in the order that they are tried."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from factsum_jax.kernels.attention import AttentionKernel
from factsum_jax.kernels.cudnn_packed import packed_attention
from factsum_jax.kernels.cudnn_whole_rows import whole_row_attention
from factsum_jax.kernels.device import Devices
from factsum_jax.kernels.fused_backends import (
    FusedBackend,
    JoinedBackend,
    PackedBackend,
    RowCacheBackend,
)
from factsum_jax.kernels.pallas_attention import pallas_attention
from factsum_jax.kernels.tpu_attention import tpu_attention

_HOPPER = 9, 0
_LONGEST_BIAS = 2048  # With offsets, cuDNN holds a bias for all of a row's scores.


class FusedKernel(NamedTuple):
    name: str
    function: AttentionKernel
    backend: type[FusedBackend]
    dropout: Literal["ours", "own", None]  # Ours drops the very weights that the plain form does.
    has_bias: bool
    takes_heads_of: Callable[[int], bool]


PACKED = FusedKernel("cuDNN", packed_attention, PackedBackend, "own", True, lambda n: n <= 128)
# Before Hopper, cuDNN takes 128 channels, and up to 16 of them tell the examples apart.
WHOLE_ROWS = FusedKernel(
    "whole-row cuDNN", whole_row_attention, JoinedBackend, "own", True, lambda n: n <= 112
)
PALLAS = FusedKernel(
    "Pallas", pallas_attention, JoinedBackend, "ours", True, lambda n: n.bit_count() == 1
)
SPLASH = FusedKernel("Splash", tpu_attention, JoinedBackend, None, False, lambda _: True)


def training_kernels(devices: Devices, has_dropout: bool, biased_row: int) -> list[FusedKernel]:
    """Lists a device's kernels, best first. A position bias covers rows of `biased_row`, or 0."""
    if devices.platform != "gpu":
        return [SPLASH] if devices.platform == "tpu" else []
    has_offsets = devices.capability >= _HOPPER and biased_row <= _LONGEST_BIAS
    # Dropout's random bits cost much for each score, and Pallas skips most of the needless ones.
    others = [PALLAS, WHOLE_ROWS] if has_dropout else [WHOLE_ROWS, PALLAS]
    return [PACKED] * has_offsets + others


def decoding_kernel(devices: Devices) -> FusedKernel | None:
    """Returns a device's kernel for generation, where a row holds one article."""
    return {
        "gpu": PACKED._replace(backend=RowCacheBackend),
        "tpu": SPLASH._replace(backend=FusedBackend),
    }.get(devices.platform)
