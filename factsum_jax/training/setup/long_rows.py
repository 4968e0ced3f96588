"""Fits long documents into memory. A microbatch cannot be less than one packed row."""

import numpy as np
import psutil

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.distributed import hosts
from factsum_jax.kernels.choose import intended_backend
from factsum_jax.kernels.device import Devices, device_memory
from factsum_jax.models.architecture import Architecture
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config, ResolvedConfig
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.setup.layout import StepLayout
from factsum_jax.training.setup.memory import step_memory

_SAFE_SHARE = 0.75  # The rest allows for the estimate's error, and for longer targets.
_TARGET_ROW = 512  # This is assumed until the targets are known.


def memory_here() -> int:
    """Returns the bytes of the smallest device of any host. A CPU's are the machine's."""
    return min(hosts.gather(device_memory() or psutil.virtual_memory().total))


def chunks_that_fit(config: Config, architecture: Architecture, chunk: int, wanted: int) -> int:
    """Returns how many chunks of this size one row has room for here, up to those `wanted`."""
    settings: dict[str, int | None] = {"steps": 1, "data.chunk": chunk, "mesh.rematerialise": True}
    settings |= {"batch.tokens": None, "batch.target_row": _TARGET_ROW}
    architecture = architecture.with_head(config.bio_head).with_lora(config.lora)
    room = _SAFE_SHARE * memory_here()
    for count in range(wanted, 1, -1):
        sizes = dict.fromkeys(["batch.source_row", "data.max_source_length"], count * chunk)
        tried = resolve(updated(config, settings | sizes), np.array([[count * chunk, _TARGET_ROW]]))
        if _row_bytes(tried, architecture, Devices.here()) <= room:
            return count
    return 1


def with_room(
    config: ResolvedConfig, architecture: Architecture, devices: Devices, memory: int
) -> ResolvedConfig:
    """Rematerialises if a row would not fit otherwise, unless the config rules that out."""
    is_open = config.mesh.rematerialise is None
    if is_open and _row_bytes(config, architecture, devices) > _SAFE_SHARE * memory:
        log.info("To fit the documents into memory, each layer runs again for its gradient.")
        return updated(config, {"mesh.rematerialise": True})
    return config


def check_room(config: ResolvedConfig, architecture: Architecture, memory: int) -> None:
    """Refuses a row that cannot fit. On a CPU, the system would end the process without a word."""
    if (needed := _row_bytes(config, architecture, Devices.here())) > memory:
        raise InputError(
            f"A row of {config.batch.source_row:,} positions needs about {needed / 2**30:.1f} GiB, "
            f"and a device has {memory / 2**30:.1f}. Prepare with a lower data.max_source_length, "
            "or set lora.rank or mesh.fsdp. `factsum plan` says what fits."
        )


def _row_bytes(config: ResolvedConfig, architecture: Architecture, devices: Devices) -> int:
    is_plain = intended_backend(config, architecture.attention_needs, devices).holds_all_scores
    layout = StepLayout.of(config, architecture, devices, is_plain)
    return sum(step_memory(architecture, layout._replace(rows_per_device=1)).values())
