"""The loss curves of the bf16 steps beside the f32 one's, for a real model on XSum's pairs.

All see the same batches, and drop the same units. The accelerator's step runs on this machine with
plain attention, and with every rounding of its activations carried out.
"""

import os
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax.numpy as jnp
import numpy as np

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.choose import Choice
from factsum_jax.runs.log_lines import read_log
from factsum_jax.settings.presets import PAPER
from factsum_jax.training import trainer

_ARMS = {
    "f32": {"precision": "float32", "attention": "plain"},
    "accelerator": {"precision": "bfloat16", "attention": "plain"},
    "cpu": {"precision": "bfloat16"},
}
_SMALL = PAPER | {"batch.tokens": 512, "data.max_source_length": 384, "log_every": 1}


def learn(arm: str, config: dict[str, Any], data: Path, workdir: Path) -> list[dict[str, Any]]:
    choice = Choice(Backend(jnp.bfloat16), "plain")
    as_there = patch.object(trainer, "training_backend", lambda *_: choice)
    with as_there if arm == "accelerator" else nullcontext():
        factsum_jax.train(config | _ARMS[arm], data=data, workdir=workdir)
    return read_log(workdir, config["steps"])


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="facebook/bart-base")
    flags.add_argument("--steps", type=int, default=100)
    flags.add_argument("--arms", nargs="+", choices=[*_ARMS][1:], default=["accelerator"])
    given, result = flags.parse_args(), dict[str, Any]()
    # XLA would otherwise skip a rounding to bf16 wherever the next operation works in f32.
    os.environ["XLA_FLAGS"] = (
        f"{os.environ.get('XLA_FLAGS', '')} --xla_allow_excess_precision=false"
    )
    config = _SMALL | {"model": given.model, "steps": given.steps, "evaluation.every": given.steps}
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        factsum_jax.prepare(given.data / "xsum" / "train.jsonl.gz", out=data, config=config)
        logs = {arm: learn(arm, config, data, Path(scratch, arm)) for arm in ("f32", *given.arms)}
    losses = {arm: np.array([line["loss"] for line in log]) for arm, log in logs.items()}
    for arm, log in logs.items():
        gaps = np.abs(losses[arm] / losses["f32"] - 1)
        result[arm] = {
            "loss_by_fifth": [part.mean() for part in np.array_split(losses[arm], 5)],
            "validation_loss": [log[0]["initial_validation_loss"], log[-1]["validation_loss"]],
        } | ({} if arm == "f32" else {"mean_gap": gaps.mean(), "largest_gap": gaps.max()})
    report(result, given.json)


if __name__ == "__main__":
    main()
