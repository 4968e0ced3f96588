"""Chooses the form of attention that a run trains with, and says why."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from factsum_jax.console.errors import first_line
from factsum_jax.kernels.gpu_attention import attend_on_gpu
from factsum_jax.kernels.tpu_attention import attend_on_tpu
from factsum_jax.models.architecture import Architecture, T5Config
from factsum_jax.models.attention import Memory, attend
from factsum_jax.models.mode import Kernel, Mode
from factsum_jax.settings.schema import Config

_KERNELS = {"gpu": (attend_on_gpu, "Pallas"), "tpu": (attend_on_tpu, "Splash")}
_MOST_ERROR = 0.03  # Of a result's norm. Rounding to bf16 alone gives about a tenth of this.


class AttentionPath(NamedTuple):
    description: str
    blockwise: bool = False
    fused: Kernel | None = None

    @property
    def is_plain(self) -> bool:
        return not self.blockwise and self.fused is None


def intended_path(config: Config, model: Architecture, platform: str) -> AttentionPath:
    """No setting is ever given up for a kernel's sake."""
    if config.attention == "plain":
        return AttentionPath("plain, as the config asks")
    if platform == "cpu":
        return AttentionPath("example by example", blockwise=True)
    if platform not in _KERNELS:
        return AttentionPath(f"plain, because there is no kernel for {platform}")
    kernel, name = _KERNELS[platform]
    lacks = {
        "T5's position bias": isinstance(model, T5Config),
        "float32": config.precision == "float32",
        "dropout (regularization.attention_dropout=0 would allow it)": platform == "tpu"
        and config.regularization.attention_dropout > 0,
    }
    if missing := [what for what, is_needed in lacks.items() if is_needed]:
        return AttentionPath(f"plain, because the {name} kernel lacks {' and '.join(missing)}")
    return AttentionPath(f"fused, by the {name} kernel", fused=kernel)


def checked_path(config: Config, model: Architecture) -> AttentionPath:
    """A kernel is used only if it runs on this device, and agrees with the plain form there."""
    path, rate = intended_path(config, model, jax.default_backend()), config.regularization
    if path.fused is not None:
        for head_dim in {stack.inner // stack.heads for stack in model.stacks}:
            if fault := _fault(path.fused, head_dim, rate.attention_dropout):
                return AttentionPath(f"plain, because the fused kernel {fault}")
    return path


@cache
def _fault(kernel: Kernel, head_dim: int, rate: float) -> str | None:
    keys = np.array([np.repeat([1, 2, 0], [150, 90, 16]), np.repeat([1, 0], [200, 56])], np.int32)
    random, real = np.random.RandomState(0), (keys > 0)[:, None, :, None]
    *heads, d_mixed = (0.5 * random.randn(4, 2, 2, 256, head_dim)).astype(np.float32)
    mode = Mode(jnp.bfloat16, attention_dropout=rate, seeds=jnp.array([1, 2], jnp.uint32))

    def plain(q: Array, k: Array, v: Array) -> Array:
        visible = keys[:, :, None] == keys[:, None]
        return attend(q, Memory(k, v), visible, replace(mode, dtype=jnp.float32))

    def results(function: Kernel) -> list[np.ndarray]:
        mixed, backward = jax.vjp(jax.jit(function), *heads)
        return [np.asarray(x) * real for x in (mixed, *backward(d_mixed * real))]

    expected = results(plain)
    try:
        found = results(lambda *heads: kernel(*heads, keys, keys, mode))
    except Exception as error:  # Kernel compilers raise all kinds, on a device that is too old.
        return f"does not run here: {first_line(error)}"
    pairs = zip(found, expected, strict=True)
    agrees = all(np.linalg.norm(a - b) < _MOST_ERROR * np.linalg.norm(b) for a, b in pairs)
    return None if agrees else "disagrees with it on this device"
