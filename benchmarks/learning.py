"""The tuned step's loss curve beside the plain one's, for bart-base on XSum's pairs.

One has bf16 matmuls and this machine's form of attention. The other has f32 and plain attention.
They see the same batches, and drop the same units.
"""

import tempfile
from pathlib import Path

import numpy as np

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.runs.logbook import read_log

_ARMS = {
    "tuned": {"precision": "bfloat16"},
    "plain": {"precision": "float32", "attention": "plain"},
}
_SMALL = {"batch.tokens": 512, "data.max_source_length": 384, "log_every": 1}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--steps", type=int, default=100)
    given, logs = flags.parse_args(), {}
    config = _SMALL | {"steps": given.steps, "evaluation.every": given.steps}
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        factsum_jax.prepare(given.data / "xsum" / "train.jsonl.gz", out=data, config=config)
        for name, changes in _ARMS.items():
            factsum_jax.train(config | changes, data=data, workdir=Path(scratch, name))
            logs[name] = read_log(Path(scratch, name), given.steps)
    losses = {name: np.array([line["loss"] for line in log]) for name, log in logs.items()}
    gaps = np.abs(losses["tuned"] / losses["plain"] - 1)
    result = {
        name: {
            "loss_by_fifth": [part.mean() for part in np.array_split(losses[name], 5)],
            "validation_loss": [log[0]["initial_validation_loss"], log[-1]["validation_loss"]],
        }
        for name, log in logs.items()
    }
    report({"mean_gap": gaps.mean(), "largest_gap": gaps.max(), **result}, given.json)


if __name__ == "__main__":
    main()
