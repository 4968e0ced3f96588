"""Compares each of this device's fused kernels with plain attention."""

import logging
from pathlib import Path
from typing import Any

import jax.numpy as jnp

from benchmarks.accelerator.profiles import traced
from benchmarks.accelerator.rows import HEAD_DIM, masks_of
from benchmarks.harness import serve, show
from factsum_jax.console.errors import first_line
from factsum_jax.console.progress import log
from factsum_jax.kernels.attention import SegmentMask
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.device import Devices
from factsum_jax.kernels.fused import FusedKernel, decoding_kernel, training_kernels
from factsum_jax.kernels.startup import start_jax
from factsum_jax.kernels.trial import MOST_ERROR, Trial, errors, fault_of


def measure(records: str, has_bias: bool, small: bool, trace: str | None) -> dict[str, Any]:
    """Checks the first training kernel and the decoding kernel, and then the rest."""
    logging.basicConfig()
    log.setLevel(logging.DEBUG)  # A trial then logs a failure's traceback.
    start_jax()
    devices, faulty = Devices.here(), []
    masks = masks_of(Path(records), 1 if small else 4)
    kernels, decoding = training_kernels(devices), decoding_kernel(devices)
    for kernel in *kernels[:1], decoding, *kernels[1:]:
        if kernel and (kernel.has_bias or not has_bias):
            name = kernel.name + ", generating" * (kernel is decoding) + ", with a bias" * has_bias
            trial = Trial(HEAD_DIM, has_bias, for_training=kernel is not decoding)
            if not _is_sound(name, kernel, trial, masks["encoder"], trace):
                faulty.append(name)
            trace = None  # Only the first is traced.
    return {"_faulty": faulty}


def _is_sound(
    name: str, kernel: FusedKernel, trial: Trial, real: SegmentMask, trace: str | None
) -> bool:
    backend = kernel.backend(jnp.dtype("bfloat16"), kernel=kernel.function)
    if trial.for_training and kernel.dropout:
        trial = trial._replace(rate=0.1, builtin_dropout=kernel.dropout == "builtin")
    fault = fault_of(backend, trial)
    show({f"{name}, in a run's trial": fault or "passes"})
    if fault or not trial.for_training:
        return not fault
    with traced(trace):
        return _is_sound_on(real, name, backend, trial)


def _is_sound_on(real: SegmentMask, name: str, backend: Backend, trial: Trial) -> bool:
    label = f"{name}, error on real rows"
    try:
        found = errors(backend, trial, real)
    except Exception as error:  # As in the trial.
        log.exception(label)
        show({label: first_line(error)})
        return False
    show({label: found})
    return all(error < MOST_ERROR for error in found.values())


if __name__ == "__main__":
    serve(measure)
