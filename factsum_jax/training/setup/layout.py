"""Lays a train step out on devices: the mesh's sizes, the microbatches, and the time it takes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
from jax.sharding import AxisType, Mesh

from factsum_jax.console.errors import InputError
from factsum_jax.distributed.mesh import device_grid
from factsum_jax.distributed.sharding import RULES
from factsum_jax.kernels.choose import Choice
from factsum_jax.kernels.device import Devices
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.flops import row_flops, second_pass_flops
from factsum_jax.records.packing import Shape
from factsum_jax.settings.declaration import Resolved
from factsum_jax.settings.schema import BatchConfig, MeshConfig, ResolvedConfig

USUAL_UTILISATION = 0.4  # A typical share of the devices' peak FLOP/s.


def training_mesh(
    config: MeshConfig, architecture: Architecture, devices: Sequence[jax.Device]
) -> Mesh:
    sizes = mesh_sizes(config, architecture, len(devices))
    return Mesh(device_grid(sizes, devices), (*sizes,), axis_types=(AxisType.Auto,) * 3)


def mesh_sizes(config: MeshConfig, architecture: Architecture, devices: int) -> dict[str, int]:
    """Returns each mesh axis's size. Refuses a mesh that does not fit the devices or the model."""
    data = config.data or max(devices // (config.fsdp * config.tensor), 1)
    sizes = {"data": data, "fsdp": config.fsdp, "tensor": config.tensor}
    if (needed := math.prod(sizes.values())) != devices:
        shown = " x ".join(f"mesh.{axis} {size}" for axis, size in sizes.items())
        raise InputError(
            f"The mesh, {shown}, has {needed} devices, and there are {devices}. Change one of them."
        )
    lengths = {
        "embed": [architecture.width],
        "vocab": [architecture.padded_vocab],
        "heads": [stack.heads for stack in architecture.stacks],
        # The BIO head's hidden layer, which is as wide as the model, is split as an MLP is.
        "mlp": [architecture.width, *(stack.mlp for stack in architecture.stacks)],
    }
    for logical, counts in lengths.items():
        if (common := math.gcd(*counts)) % sizes[axis := RULES[logical]]:
            raise InputError(
                f"mesh.{axis} is {sizes[axis]}, which does not divide the model's {logical} axis. "
                f"Choose a divisor of {common}."
            )
    return sizes


def shape_of(batch: BatchConfig[Resolved]) -> Shape:
    """Returns the shape of a global batch."""
    return Shape(batch.tokens // batch.source_row, batch.source_row, batch.target_row)


class StepLayout(NamedTuple):
    """Says how a step is spread over devices and microbatches. `factsum plan` uses it too."""

    data: int
    fsdp: int
    tensor: int
    rematerialise: bool
    scan_layers: bool
    microbatches: int
    rows_per_device: int  # In one microbatch.
    source_length: int
    target_length: int
    operand_bytes: int  # The itemsize of a matmul's operands.
    holds_all_scores: bool  # Whether attention builds the full matrix of scores.
    platform: str
    chunk: int = 0  # The size of the encoder's chunks, if any.
    has_unlikelihood: bool = False

    @classmethod
    def of(
        cls,
        config: ResolvedConfig,
        architecture: Architecture,
        devices: Devices,
        holds_all_scores: bool,
    ) -> "StepLayout":
        """Takes the fewest microbatches that hold a step's rows."""
        mesh, shape = config.mesh, shape_of(config.batch)
        data, fsdp, tensor = mesh_sizes(mesh, architecture, devices.number).values()
        most_rows = max(config.batch.microbatch_tokens // shape.source, 1)
        microbatches = math.ceil(shape.rows / (most_rows * data * fsdp))
        rows = math.ceil(shape.rows / (microbatches * data * fsdp))
        batch = microbatches, rows, shape.source, shape.target
        operand = jax.numpy.dtype(config.precision).itemsize
        kernels = operand, holds_all_scores, devices.platform
        longest = min(config.data.max_source_length, shape.source)
        chunk = config.data.chunk if config.data.chunk and config.data.chunk < longest else 0
        sharding = data, fsdp, tensor, mesh.rematerialises, mesh.scans_layers
        return cls(*sharding, *batch, *kernels, chunk, config.unlikelihood > 0)

    @property
    def encoder_keys(self) -> int:
        """Counts the keys that each of the encoder's queries meets in plain attention."""
        return self.chunk or self.source_length

    @property
    def devices(self) -> int:
        return self.data * self.fsdp * self.tensor

    @property
    def microbatch_rows(self) -> int:
        """Counts the rows of one microbatch, over all devices."""
        return self.rows_per_device * self.data * self.fsdp

    @property
    def all_rows(self) -> int:
        """Counts the rows of a whole step, with any that only pad it."""
        return self.microbatches * self.microbatch_rows

    def seconds(self, architecture: Architecture, peak_rate: float, utilisation: float) -> float:
        """Estimates a step's time, if each device reaches this share of `peak_rate` FLOP/s."""
        row = self.source_length, self.target_length, self.chunk
        flops = row_flops(architecture, *row)
        flops += self.rematerialise * second_pass_flops(architecture, *row)
        return self.all_rows * flops / (self.devices * peak_rate * utilisation)


def attention_in_words(choice: Choice, layout: StepLayout, architecture: Architecture) -> str:
    """Completes "Attention is ...". For unfused attention, adds its cost and how to avoid it."""
    if not choice.holds_all_scores:
        return choice.attention
    heads = architecture.stacks[0].heads // layout.tensor
    scores = 4 * layout.rows_per_device * heads * layout.source_length * layout.encoder_keys
    cure = (
        f"{choice.cure} avoids that" if choice.cure else "A lower batch.source_row makes that less"
    )
    return (
        f"{choice.attention}. So each encoder layer writes all of its scores to memory and reads "
        f"them back, {scores / 2**20:,.0f} MiB for a microbatch. {cure}"
    )
