"""Starts JAX on the intended devices, and never falls back on the CPU unasked."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from pkgutil import iter_modules

import jax
from jax._src import hardware_utils, xla_bridge
from jax.extend.backend import clear_backends

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.console.garbage import collect_less_often
from factsum_jax.kernels.cpu.allocator import keep_freed_memory
from factsum_jax.kernels.device import TRAINING_SHARE
from factsum_jax.storage.compilation_cache import use_user_cache

_starting = threading.RLock()
_SHARES = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
_OR_CPU = "or set JAX_PLATFORMS=cpu to do without it."
_CURES = {
    "GPU": "The extra [cuda] needs driver 580 or later, and [cuda12] driver 525. Install the one "
    f"that nvidia-smi allows and uninstall the other's jax-cuda packages, {_OR_CPU}",
    "TPU": f"End any other process that holds it, {_OR_CPU}",
}


def start_jax(for_training: bool = False) -> None:
    """Tunes the process and starts the devices. Call it after joining any other hosts."""
    tune_process()
    with ExitStack() as undo:
        if for_training and not any(map(os.environ.get, _SHARES)):  # JAX's default share is 75%.
            os.environ[_SHARES[0]] = str(TRAINING_SHARE)
            undo.callback(os.environ.pop, _SHARES[0])
        start_devices()


@cache
def tune_process() -> None:
    """Turns on the compilation cache and tunes memory. Call it before any thread starts."""
    use_user_cache()
    collect_less_often()
    # Look for plugins, because asking JAX whether it is on a CPU would start its threads.
    if not any(map(find_spec, ("jax_plugins", "libtpu"))):
        keep_freed_memory()


@cache
def start_devices() -> None:
    """Starts JAX, and refuses to fall back on the CPU when an accelerator fails to start.

    JAX would log a traceback and go on, whether or not the machine has such a device.
    """
    faults: list[str] = []

    def note_fault(record: logging.LogRecord) -> bool:
        if error := record.exc_info and record.exc_info[1]:
            faults.append(first_line(error))
        return not faults  # After a fault, JAX says only that it falls back on the CPU.

    xla_bridge.logger.addFilter(note_fault)
    try:
        with _starting:
            platform = jax.default_backend()
    except RuntimeError as error:
        cause = "; ".join([*faults, first_line(error)])
        cure = _CURES.get(_expected_device() or "", "Check JAX_PLATFORMS and JAX's plugins.")
        raise InputError(f"JAX cannot start ({cause}). {cure}") from error
    finally:
        xla_bridge.logger.removeFilter(note_fault)
    is_fallback = platform == "cpu" and not jax.config.values["jax_platforms"]
    if is_fallback and (device := _expected_device()):
        quiet = xla_bridge._backend_errors.get(device.lower(), "see JAX's log")
        raise InputError(
            f"This machine has a {device}, and JAX's plugin for it failed to start "
            f"({'; '.join(faults) or quiet}). {_CURES[device]}"
        )


def _expected_device() -> str | None:
    """Names the kind of accelerator that this process may use, and has a plugin for."""
    namespace = find_spec("jax_plugins")
    plugins = iter_modules(namespace.submodule_search_locations) if namespace else ()
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")
    has_plugin = any("cuda" in plugin.name for plugin in plugins)
    if has_plugin and not is_hidden and hardware_utils.has_visible_nvidia_gpu():
        return "GPU"
    if find_spec("libtpu") and hardware_utils.num_available_tpu_chips_and_device_id()[0]:
        return "TPU"
    return None


@contextmanager
def without_accelerators() -> Iterator[None]:
    """Keeps the block from starting an accelerator, which another job may be holding.

    If this process has not started JAX yet, it is free to start it on any device afterwards.
    """
    with _starting:
        if not xla_bridge.backends_are_initialized():
            before = jax.config.values["jax_platforms"]
            jax.config.update("jax_platforms", "cpu")
            try:
                yield
            finally:
                jax.config.update("jax_platforms", before)
                clear_backends()
            return
    yield
