"""`factsum plan`: a run's size, memory and time, worked out from its config alone."""

import math
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.kernels.choose import intended_backend
from factsum_jax.kernels.device import Devices
from factsum_jax.kernels.planning.accelerators import (
    CPU,
    best_speeds,
    chip_of,
    devices_of,
    limits,
    usual_name,
)
from factsum_jax.kernels.planning.gpu_compiler import absent_gpus
from factsum_jax.kernels.planning.program_costs import (
    bytes_moved,
    collectives,
    kernels_of,
    least_seconds,
)
from factsum_jax.kernels.startup import without_accelerators
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.flops import row_flops
from factsum_jax.models.sled import Chunking
from factsum_jax.models.special_tokens import SpecialIds
from factsum_jax.pretrained.model import architecture_of, find_model, tokenizer_of
from factsum_jax.pretrained.sources import chunking_for, default_cut, with_chunk
from factsum_jax.records.batches import in_positions
from factsum_jax.records.manifest import open_prepared, settings_at
from factsum_jax.records.packing import Lengths
from factsum_jax.settings.keys import flatten, updated, with_defaults
from factsum_jax.settings.presets import ConfigSource, load_config
from factsum_jax.settings.schema import Config, ResolvedConfig
from factsum_jax.storage.files import check_not_inputs, text_writer
from factsum_jax.storage.paths import AnyPath, as_path
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.setup.fit import fill_devices, rematerialise_if_needed
from factsum_jax.training.setup.layout import (
    USUAL_UTILISATION,
    StepLayout,
    attention_in_words,
    shape_of,
    training_mesh,
)
from factsum_jax.training.setup.memory import parameters, step_memory, trained_parameters
from factsum_jax.training.setup.resolve import check_settings, choose_from_data

_TARGET_SHARE = 1 / 8  # Of a source's length. News corpora's run from about 1/16 up to this.


@without_accelerators()
def plan(
    config: ConfigSource = None,
    *,
    accelerator: str = "h100",
    count: int = 1,
    data: AnyPath | None = None,
    utilisation: float = USUAL_UTILISATION,
    overrides: Mapping[str, Any] | None = None,
    compile: bool = False,
    hlo: AnyPath | None = None,
) -> dict[str, Any]:
    """Estimates a run's memory and time on `count` devices, which need not be here.

    Memory is in bytes, and time in seconds. With `compile`, the real step is compiled for GPUs, and
    its costs are added under "compiled". `hlo` implies that, and names a file for the program.
    """
    stored = None if data is None else settings_at(as_path(data))
    name, asked = usual_name(accelerator), load_config(config, overrides, stored)
    if count < 1:
        raise InputError(f"The count of devices is {count}. Make it at least 1.")
    if not 0 < utilisation <= 1:
        raise InputError(f"The utilisation is {utilisation:g}. Make it over 0, and at most 1.")
    if compile := compile or hlo is not None:
        chip_of(name)
    if hlo_path := None if hlo is None else as_path(hlo):
        check_not_inputs([hlo_path], _inputs(config, asked, data))
    architecture, is_cpu = architecture_of(asked.model).with_head(asked.bio_head), name == CPU
    architecture = architecture.with_lora(asked.lora)
    special = SpecialIds(0 if architecture.special_tokens.bos else None)
    devices = devices_of(name, count)
    if asked.jaens and data is not None:  # Its markers' lengths depend on the tokenizer.
        special = find_model(asked.model).tokenizer.special
    check_settings(asked, architecture, special, devices)
    if data is None:
        asked = replace(asked, data=with_chunk(asked.data, architecture))
        tokens = _assumed_lengths(asked, architecture)
        lengths = in_positions(tokens, _chunking(asked, architecture, special))
        asked = with_defaults(asked, {"data.max_source_length": int(tokens[0, 0])})
        settings = resolve(asked, lengths, devices)
        steps = asked.steps or asked.optimizer.decay_steps
    else:
        prepared = open_prepared(as_path(data))
        published, used = map(tokenizer_of, (asked.model, prepared.manifest["tokenizer"]["name"]))
        if published != used or Path(published).is_dir():  # Otherwise the network is not needed.
            prepared.check_tokenizer(find_model(published).tokenizer, asked.model)
        asked = prepared.applied(asked, architecture)
        settings, architecture, examples, _ = choose_from_data(
            asked, prepared, architecture, special, devices, _chunking(asked, architecture, special)
        )
        steps, lengths = settings.steps, examples.lengths
    choice = intended_backend(settings, architecture.attention_needs, devices)
    size, limit, rate = limits(name, settings.precision)
    if settings.data.chunk and settings.data.chunk < lengths[:, 0].max():
        room = int(size if is_cpu else limit)
        settings = rematerialise_if_needed(settings, architecture, devices, room)
    if asked.batch.microbatch_tokens is None and not is_cpu:
        devices = devices._replace(memory=int(limit))
        settings = fill_devices(settings, architecture, lengths, devices, choice.holds_all_scores)
    layout = StepLayout.of(settings, architecture, devices, choice.holds_all_scores)
    shape = shape_of(settings.batch)
    memory = step_memory(architecture, layout)
    seconds = layout.seconds(architecture, rate, utilisation)
    needed, compiled = sum(memory.values()), {}
    if compile:
        compiled["compiled"] = _compiled_step(settings, architecture, name, count, hlo_path)
        needed = compiled["compiled"]["memory_per_device"]
    # `_least_change` uses the estimate, so its limit is corrected by the compiler's result.
    fits, formula_limit = needed <= limit, limit * sum(memory.values()) / needed

    device = "this machine's, with its rate measured" if is_cpu else "its maker's specifications"
    assumed = [
        f"A device has {size / 2**30:.3g} GiB and does {rate / 1e12:.3g} TFLOP/s: {device}.",
        f"A step may fill {limit / size:.0%} of that memory, and reaches {utilisation:.0%} of that "
        "rate, with its communication. Compiling, validating and saving take no time.",
        f"Attention is {attention_in_words(choice, layout, architecture)}.",
    ]
    if data is None:
        ending = "" if asked.steps or not steps else " The run lasts until its rate is 0."
        assumed.append(
            f"Each source has {tokens[0, 0]:,} tokens and each target {tokens[0, 1]:,}.{ending} "
            "Give --data for the real numbers."
        )
    return {
        "model": settings.model,
        "accelerator": name,
        "count": count,
        "precision": settings.precision,
        "mesh": {key: getattr(layout, key) for key in flatten(settings.mesh)},
        "batch": {
            "rows": shape.rows,
            "source_row": shape.source,
            "target_row": shape.target,
            "microbatches": layout.microbatches,
        },
        "parameters": parameters(architecture),
        "trained_parameters": trained_parameters(architecture),
        "memory_per_device": sum(memory.values()),
        "memory": memory,
        "memory_limit": int(limit),
        "fits": fits,
        "would_fit": None if fits else _least_change(settings, architecture, layout, formula_limit),
        "flops_per_step": shape.rows
        * row_flops(architecture, shape.source, shape.target, layout.chunk),
        "seconds_per_step": seconds,
        "steps": steps,
        "seconds": steps and steps * seconds,
        "computed": [
            "The parameters, and the memory for them and for the optimiser's state.",
            "The FLOPs of all matmuls, forward and backward, with attention over whole "
            "rows. The time also counts rematerialising, and rows of padding.",
        ],
        "estimated": [
            "The rest of the memory, by a formula that is checked against XLA's compilers for an "
            "H100 and for a CPU, and not against the one for TPUs."
        ],
        "assumed": assumed,
    } | compiled


def _compiled_step(
    config: ResolvedConfig, architecture: Architecture, gpu: str, count: int, hlo: Path | None
) -> dict[str, Any]:
    """Returns the costs for one of `count` GPUs, and writes the optimised program to `hlo`."""
    from factsum_jax.training.trainer import Trainer  # Slow to import.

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


def _inputs(source: ConfigSource, config: Config, data: AnyPath | None) -> Iterator[Path]:
    """Lists the user's files that a plan reads."""
    if isinstance(source, str | PathLike):
        yield as_path(source)
    for folder in map(as_path, filter(None, (data, config.model))):
        yield from folder.iterdir() if folder.is_dir() else ()


def _chunking(config: Config, architecture: Architecture, special: SpecialIds) -> Chunking | None:
    """Returns the chunking. It fetches the model's files only if a prefix must be tokenised."""
    if config.data.chunk and config.data.prefix:
        return find_model(config.model).chunking(config.data)
    return chunking_for(config.data, architecture, len(special.opening))


def _assumed_lengths(config: Config, architecture: Architecture) -> Lengths:
    source = config.data.max_source_length or default_cut(architecture)
    target = math.ceil(source * (config.data.gap_sentences or _TARGET_SHARE))
    # Enough of them to fill many rows, from which a target row's length is chosen.
    longest = config.data.summary_limit(architecture.max_positions)
    return np.tile([source, min(target, longest)], (256, 1))


def _least_change(
    config: ResolvedConfig, architecture: Architecture, layout: StepLayout, limit: float
) -> dict[str, Any] | None:
    now = flatten(config) | {"mesh.rematerialise": layout.rematerialise}
    for changes in _memory_savers(layout):
        with suppress(InputError):  # Not every mesh divides the model.
            tried = updated(config, changes)
            devices = Devices(layout.platform, layout.devices)
            smaller = StepLayout.of(tried, architecture, devices, layout.holds_all_scores)
            if sum(step_memory(architecture, smaller).values()) <= limit:
                return {key: value for key, value in changes.items() if value != now[key]}
    return None


def _memory_savers(layout: StepLayout) -> Iterator[dict[str, Any]]:
    """Yields settings that need less and less memory, with those that cost the least time first."""
    splits = range(layout.fsdp, layout.data * layout.fsdp + 1)
    meshes: list[dict[str, Any]] = [{}, {"mesh.rematerialise": True}]
    meshes += [{"mesh.data": None, "mesh.fsdp": fsdp, **meshes[1]} for fsdp in splits[1:]]
    for mesh in meshes:
        for halvings in range(layout.rows_per_device.bit_length()):
            yield mesh | {
                "batch.microbatch_tokens": (layout.rows_per_device >> halvings)
                * layout.source_length
            }
