"""Puts JAX's compilation cache in the user's cache folder, or where all of a run's hosts see it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from factsum_jax.storage.paths import absolute, is_remote

_FOLDER, _XLA_CACHES = "jax_compilation_cache_dir", "jax_persistent_cache_enable_xla_caches"


def use_user_cache() -> None:
    """Turns the cache on for the process, unless the user has chosen its place."""
    if jax.config.values[_FOLDER] is None:
        jax.config.update(_FOLDER, _user_folder())
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        # Generation compiles many small programs, which the default would leave out.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.01)


@contextmanager
def shared_cache(folder: Path | None) -> Iterator[None]:
    """Points every host's cache at `folder` for the block, or turns it off with None.

    Only host 0 writes the cache. With a local one, it alone would skip compiling, and on GPUs the
    others would wait for its share of the autotuning.
    """
    before = {name: jax.config.values[name] for name in (_FOLDER, _XLA_CACHES)}
    if jax.process_count() == 1 or before[_FOLDER] not in (None, _user_folder()):
        yield
        return
    ours = {_FOLDER: str(absolute(folder)) if folder else None}
    if folder and is_remote(folder):
        ours[_XLA_CACHES] = "none"  # JAX hands these to XLA as local paths.
    _configure(ours)
    try:
        yield
    finally:
        _configure(before)


def forget(program: str) -> None:
    """Deletes a program's cache entries. JAX never replaces a truncated one."""
    folder = jax.config.values[_FOLDER]
    for entry in () if not folder or is_remote(folder) else Path(folder).glob("*-cache"):
        if entry.name.startswith(f"{program}-"):
            entry.unlink(missing_ok=True)


def _user_folder() -> str:
    import platformdirs  # A bare accelerator image lacks it.

    return str(platformdirs.user_cache_path("factsum") / "compiled")


def _configure(options: dict[str, str | None]) -> None:
    for name, value in options.items():
        jax.config.update(name, value)
    reset_cache()  # JAX reads the options once.
