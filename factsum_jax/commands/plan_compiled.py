"""`factsum plan --compile`: what the real train step costs, by XLA's compiler for GPUs."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from factsum_jax.console.progress import log
from factsum_jax.kernels.planning.accelerators import best_speeds
from factsum_jax.kernels.planning.gpu_compiler import absent_gpus
from factsum_jax.kernels.planning.program_costs import (
    bytes_moved,
    collectives,
    kernels_of,
    least_seconds,
)
from factsum_jax.models.architecture import Architecture
from factsum_jax.settings.schema import ResolvedConfig
from factsum_jax.storage.files import text_writer
from factsum_jax.training.setup.layout import training_mesh
from factsum_jax.training.trainer import Trainer


def compiled_step(
    config: ResolvedConfig, architecture: Architecture, gpu: str, count: int, hlo: Path | None
) -> dict[str, Any]:
    """Returns the costs for one of `count` GPUs, and writes the optimised program to `hlo`."""
    with absent_gpus(gpu, count) as devices, text_writer(hlo) if hlo else nullcontext() as file:
        log.info(f"Compiling the step for {count:,} x {gpu}, which may take some minutes.")
        mesh = training_mesh(config.mesh, architecture, devices)
        step = Trainer(config, architecture, mesh).compiled()
        program, memory = str(step.as_text()), step.memory_analysis()
        if file:
            file.write(program)
    kernels, speeds = kernels_of(program), best_speeds(gpu, config.precision)
    assert memory is not None
    outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes  # The state is donated.
    return {
        "memory_per_device": memory.argument_size_in_bytes + memory.temp_size_in_bytes + outputs,
        "temporaries": memory.temp_size_in_bytes,
        "bytes_moved": bytes_moved(kernels),
        "kernels": sum(kernel.runs for kernel in kernels if not kernel.collective),
        "collectives": collectives(kernels),
        "least_seconds_per_step": least_seconds(kernels, speeds),
        "notes": [
            "These are for one device, and are read from the optimised program. None is measured.",
            "The memory leaves out what cuDNN and NCCL take for themselves. On a real GPU, XLA "
            "times several kernels for each matmul, and may choose others.",
            "The bytes moved are each kernel's operands and results, added up. A collective's are "
            "those of its whole array.",
            f"The time is a lower bound. It takes {speeds.flops / 1e12:.3g} TFLOP/s, "
            f"{speeds.bytes / 1e12:.2g} TB/s and {speeds.launch_seconds * 1e6:g} microseconds to "
            "start a kernel, and no time for collectives or for fused attention's arithmetic.",
        ],
    }
