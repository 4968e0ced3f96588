"""Fits a step into the devices' memory, by the size of a microbatch and by rematerialisation."""

import math
from dataclasses import replace

import numpy as np
from jax.sharding import Mesh

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.distributed import hosts
from factsum_jax.kernels.choose import intended_backend, training_backend
from factsum_jax.kernels.cpu.machine import host_memory
from factsum_jax.kernels.device import Devices, device_memory
from factsum_jax.models.architecture import Architecture
from factsum_jax.records.packing import Lengths, widened
from factsum_jax.runs.folder import RunFolder
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config, ResolvedConfig
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.setup.layout import StepLayout, shape_of
from factsum_jax.training.setup.memory import step_memory

# An estimate may fill these shares of the memory. The rest allows for its error.
_SAFE_SHARE = 0.85
_SAFE_SHARE_WITH_A_BIAS = 0.8  # The estimate leaves out cuDNN's memory for a position bias.
_ROW_SHARE = 0.75  # For one long row. This also allows for longer targets.
_TARGET_ROW = 512  # This is assumed until the targets are known.


def least_device_memory() -> int:
    """Returns the bytes on the smallest device of any host, or 0 on a CPU. Every host must ask."""
    return min(hosts.gather(device_memory() or 0))


def choose_microbatch(
    config: ResolvedConfig,
    architecture: Architecture,
    lengths: Lengths,
    mesh: Mesh,
    folder: RunFolder,
    memory: int,
) -> ResolvedConfig:
    """Calls `fill_devices` for the devices that are here, with `memory` bytes on each."""
    is_plain = training_backend(config, architecture.attention_needs, mesh).holds_all_scores
    devices = Devices.here()._replace(memory=memory)
    # With its earlier microbatch, a resumed run adds its gradients up in the same order.
    earlier = folder.config().batch.microbatch_tokens if folder.last_step() else None
    return fill_devices(config, architecture, lengths, devices, is_plain, earlier)


def fill_devices(
    config: ResolvedConfig,
    architecture: Architecture,
    lengths: Lengths,
    devices: Devices,
    holds_all_scores: bool,
    most_tokens: int | None = None,
) -> ResolvedConfig:
    """Chooses the fewest microbatches that fit in the devices' memory, if that is known."""
    if devices.memory is None:
        return config
    if devices.platform != "gpu":  # The estimate has not been checked against a TPU's compiler.
        most_tokens = min(
            most_tokens or config.batch.microbatch_tokens, config.batch.microbatch_tokens
        )
    shape = widened(shape_of(config.batch), int(lengths[:, 1].max()))
    layout = StepLayout.of(config, architecture, devices, holds_all_scores)
    local_rows = math.ceil(shape.rows / (layout.data * layout.fsdp))
    most_rows = max(most_tokens // shape.source, 1) if most_tokens else local_rows
    share = _SAFE_SHARE_WITH_A_BIAS if architecture.has_position_bias else _SAFE_SHARE
    for count in range(math.ceil(local_rows / most_rows), local_rows + 1):
        rows = math.ceil(local_rows / count)
        tried = layout._replace(
            microbatches=count, rows_per_device=rows, target_length=shape.target
        )
        if sum(step_memory(architecture, tried).values()) <= share * devices.memory:
            break
    return replace(config, batch=replace(config.batch, microbatch_tokens=rows * shape.source))


def memory_here() -> int:
    """Returns the bytes of the smallest device of any host. For a CPU, that is the host's RAM."""
    return min(hosts.gather(device_memory() or host_memory()))


def chunks_that_fit(config: Config, architecture: Architecture, chunk: int, wanted: int) -> int:
    """Returns how many chunks of this size one row has room for here, up to those `wanted`."""
    settings: dict[str, int | None] = {"steps": 1, "data.chunk": chunk, "mesh.rematerialise": True}
    settings |= {"batch.tokens": None, "batch.target_row": _TARGET_ROW}
    architecture = architecture.with_head(config.bio_head).with_lora(config.lora)
    room = _ROW_SHARE * memory_here()
    for count in range(wanted, 1, -1):
        sizes = dict.fromkeys(["batch.source_row", "data.max_source_length"], count * chunk)
        tried = resolve(updated(config, settings | sizes), np.array([[count * chunk, _TARGET_ROW]]))
        if _row_bytes(tried, architecture, Devices.here()) <= room:
            return count
    return 1


def rematerialise_if_needed(
    config: ResolvedConfig, architecture: Architecture, devices: Devices, memory: int
) -> ResolvedConfig:
    """Turns an automatic `mesh.rematerialise` on if one row, the least microbatch, needs it."""
    is_automatic = config.mesh.rematerialise is None
    if is_automatic and _row_bytes(config, architecture, devices) > _ROW_SHARE * memory:
        log.info("To fit the documents into memory, each layer runs again for its gradient.")
        return updated(config, {"mesh.rematerialise": True})
    return config


def fit_long_rows(config: ResolvedConfig, architecture: Architecture) -> ResolvedConfig:
    """Rematerialises if needed, and refuses a row that still cannot fit on the devices here.

    On a CPU, the OOM killer would otherwise end the process with no message.
    """
    config = rematerialise_if_needed(config, architecture, Devices.here(), memory := memory_here())
    if (needed := _row_bytes(config, architecture, Devices.here())) > memory:
        raise InputError(
            f"A row of {config.batch.source_row:,} positions needs about {needed / 2**30:.1f} GiB, "
            f"and a device has {memory / 2**30:.1f}. Prepare with a lower data.max_source_length, "
            "or set lora.rank or mesh.fsdp. `factsum plan` says what fits."
        )
    return config


def _row_bytes(config: ResolvedConfig, architecture: Architecture, devices: Devices) -> int:
    is_plain = intended_backend(config, architecture.attention_needs, devices).holds_all_scores
    layout = StepLayout.of(config, architecture, devices, is_plain)
    return sum(step_memory(architecture, layout._replace(rows_per_device=1)).values())
