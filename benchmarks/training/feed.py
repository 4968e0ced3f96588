"""The input pipeline alone, and how a run's start and resumption grow with its records."""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.distributed.process_pool import part_size
from factsum_jax.kernels.device import Devices
from factsum_jax.models.special_tokens import SpecialIds
from factsum_jax.records.batches import TrainingSplit, collate
from factsum_jax.records.manifest import MANIFEST, open_prepared
from factsum_jax.records.packing import Cursor, plans, widened
from factsum_jax.records.preparing.tally import Tally
from factsum_jax.records.record import lengths
from factsum_jax.records.shards import Serialised, Shard, join_shards, write_shard
from factsum_jax.records.target_format import TargetFormat
from factsum_jax.records.tf_example import serialise
from factsum_jax.settings.presets import load_config
from factsum_jax.storage.files import write_json
from factsum_jax.training.setup.automatic import choose_batch
from factsum_jax.training.setup.layout import shape_of

_BATCHES = 500


def repeat_train(folder: Path, rows: int, out: Path) -> None:
    """A prepared folder with so many training records, each stored by itself."""
    prepared, size = open_prepared(folder), part_size(rows)
    stored = [(serialise(record), lengths(record), Tally()) for record in prepared.split("train")]
    out.mkdir()
    for path in *folder.glob("validation*"), *folder.glob("test*"):
        (out / path.name).symlink_to(path)
    for number, start in enumerate(starts := range(0, rows, size)):
        shard, numbers = Shard("train", number), range(start, min(start + size, rows))
        write_shard(out, shard, (Serialised(shard, *stored[at % len(stored)]) for at in numbers))
    train = prepared.manifest["splits"]["train"] | join_shards(out, "train", len(starts))
    splits = prepared.manifest["splits"] | {"train": train}
    write_json(out / MANIFEST, prepared.manifest | {"splits": splits})


def tokens_per_second(folder: Path) -> float:
    """Planning, reading, checking, parsing and collating, at the paper's batch for accelerators."""
    examples = TrainingSplit(
        open_prepared(folder).split("train"), True, 1024, TargetFormat(SpecialIds(0, 2))
    )
    shape = shape_of(choose_batch(load_config("xsum").batch, examples.lengths, Devices("gpu", 8)))
    tokens, start = 0, time.perf_counter()
    for plan, _ in islice(plans(examples.lengths, shape, 0, Cursor()), _BATCHES):
        filled = np.array([examples.lengths[row].sum(0) for row in plan])
        collate(examples.read(plan), widened(shape, filled[:, 1].max()), 2)
        tokens += int(filled.sum())
    return tokens / (time.perf_counter() - start)


def one_more_step(folder: Path, workdir: Path, steps: int) -> dict[str, float]:
    """The whole command, with the tiny model, so that the data's share shows."""
    flags = ["--config=tiny", f"--config.steps={steps}", f"--data={folder}", f"--workdir={workdir}"]
    flags += ["--config.batch.target_row=64", "--json"]
    start = time.perf_counter()
    command = [sys.executable, "-m", "factsum_jax", "train", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout is not None
        assert json.load(job.stdout)["resumed_from"] == steps - 1
        usage = os.wait4(job.pid, 0)[2]
    return {"seconds": time.perf_counter() - start, "peak_gb": usage.ru_maxrss * 1024 / 1e9}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--records", type=int, nargs="+", default=[100_000, 1_000_000])
    given, result = flags.parse_args(), dict[str, Any]()
    with tempfile.TemporaryDirectory() as scratch:
        sample = Path(scratch, "sample")
        factsum_jax.prepare(given.data / "xsum" / "train.jsonl.gz", out=sample, config="paper")
        one_more_step(sample, Path(scratch, "compiled"), 1)
        for rows in given.records:
            repeat_train(sample, rows, data := Path(scratch, str(rows)))
            result[f"{rows:,} records"] = {
                "tokens_per_second": tokens_per_second(data),
                "start": one_more_step(data, data / "run", 1),
                "resume": one_more_step(data, data / "run", 2),
            }
    report(result, given.json)


if __name__ == "__main__":
    main()
