"""`factsum plan`'s memory beside the compiler's, for steps compiled on simulated CPU devices."""

import sys
from dataclasses import replace
from typing import Any

import jax
import numpy as np

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.kernels.accelerators import platform_of
from factsum_jax.kernels.choose import intended_backend
from factsum_jax.kernels.device import Devices
from factsum_jax.pretrained.model import architecture_of
from factsum_jax.settings.keys import with_defaults
from factsum_jax.settings.presets import load_config
from factsum_jax.training.automatic import resolve
from factsum_jax.training.layout import attention_needs, training_mesh
from factsum_jax.training.trainer import Trainer

# A preset, its changes, the accelerator and the count.
_CASES: dict[str, tuple[str | None, dict[str, Any], str, int]] = {
    "tiny": ("tiny", {}, "cpu", 1),
    "bart-base, cpu": (None, {"precision": "float32"}, "cpu", 1),
    "bart-base": (None, {}, "h100", 1),
    "t5-small, tensor": (None, {"model": "google-t5/t5-small", "mesh.tensor": 2}, "h100", 4),
    "flan-t5-base, fsdp": (None, {"model": "google/flan-t5-base", "mesh.fsdp": 4}, "h100", 4),
    "xsum": ("xsum", {}, "h100", 8),
    "cnndm, rematerialised": ("cnndm", {"mesh.rematerialise": True}, "h100", 1),
    "pretrain_large, mixed": ("pretrain_large", {"mesh.fsdp": 2, "mesh.tensor": 2}, "h100", 8),
    "pretrain_3b": ("pretrain_3b", {}, "h100", 8),
}


def compare(
    preset: str | None, changes: dict[str, Any], accelerator: str, count: int
) -> dict[str, float]:
    planned = factsum_jax.plan(preset, overrides=changes, accelerator=accelerator, count=count)
    batch, devices = planned["batch"], Devices(platform_of(accelerator), count)
    chosen = {f"batch.{key}": batch[key] for key in ("source_row", "target_row")}
    asked = load_config(preset, changes | chosen | {"precision": planned["precision"]})
    architecture = replace(architecture_of(asked.model), bio_head=True)
    asked = with_defaults(asked, {"data.max_source_length": architecture.usual_source})
    config = resolve(asked, np.ones((1, 2), int), devices)
    # A fused kernel cannot be compiled here. Blockwise attention keeps the same arrays.
    is_plain = intended_backend(
        config, attention_needs(architecture), devices.platform
    ).holds_all_scores
    config = replace(config, attention="plain" if is_plain else "auto")
    trainer = Trainer(
        config, architecture, training_mesh(config.mesh, architecture, jax.devices()[:count])
    )
    figures: Any = trainer.compiled().memory_analysis()
    ours = planned["memory_per_device"]
    theirs = figures.argument_size_in_bytes + figures.temp_size_in_bytes
    return {"plan_gib": ours / 2**30, "compiler_gib": theirs / 2**30, "ratio": ours / theirs}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--cases", nargs="+", choices=_CASES, default=list(_CASES))
    given, result = flags.parse_args(), {}
    jax.config.update("jax_num_cpu_devices", 8)
    for name in given.cases:
        result[name] = compare(*_CASES[name])
        print(f"{name}: {result[name]}", file=sys.stderr)
    report(result, given.json)


if __name__ == "__main__":
    main()
