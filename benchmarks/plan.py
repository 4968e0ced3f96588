"""`factsum plan`'s memory beside the compiler's, for steps compiled on simulated CPU devices."""

import sys
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.kernels.accelerators import platform_of
from factsum_jax.pretrained.model import architecture_of
from factsum_jax.settings.presets import load_config
from factsum_jax.training.attention_path import AttentionPath, intended_path
from factsum_jax.training.automatic import choose_batch, choose_schedule, fill
from factsum_jax.training.sharding import training_mesh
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
    batch, is_cpu, lengths = planned["batch"], accelerator == "cpu", np.ones((1, 2), int)
    chosen = {f"batch.{key}": batch[key] for key in ("source_row", "target_row")}
    config = load_config(preset, changes | chosen | {"precision": planned["precision"]})
    config = choose_schedule(choose_batch(config, lengths, 0 if is_cpu else count), lengths)
    model = replace(architecture_of(config.model), bio_head=True)
    config = fill(config, {"data.max_source_length": model.usual_source})
    # A fused kernel cannot be compiled here. Blockwise attention keeps the same arrays.
    path = intended_path(config, model, platform_of(accelerator))
    stand_in = AttentionPath(path.description, blockwise=not path.is_plain)
    with patch("factsum_jax.training.trainer.checked_path", lambda *_: stand_in):
        trainer = Trainer(config, model, training_mesh(config.mesh, model, jax.devices()[:count]))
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
