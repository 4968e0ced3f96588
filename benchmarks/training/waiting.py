"""How long a step waits for its input, when the data is in a bucket.

A stand-in for the bucket runs in another process, and holds each request for 50 ms. A clock stands
in for a device that takes 40 ms a step. The rest is a real host's work: it plans the whole batch,
and reads, checks, collates and transfers its own share of the rows.
"""

import multiprocessing
import os
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax

import factsum_jax
from benchmarks.harness import parser, report
from benchmarks.training.feed import repeat_train
from factsum_jax.kernels.device import Devices
from factsum_jax.kernels.startup import start_jax
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.packing import Cursor
from factsum_jax.settings.presets import load_config
from factsum_jax.storage.paths import as_path
from factsum_jax.training.feed import feed
from factsum_jax.training.setup.layout import training_mesh
from factsum_jax.training.setup.resolve import choose_from_data
from factsum_jax.training.trainer import Trainer

_READ_SECONDS, _STEP_SECONDS = 0.05, 0.04


def serve_bucket(folder: Path, parent: Connection) -> None:
    from tests.storage.fake_storage import Storage

    with Storage(delay=_READ_SECONDS) as storage:
        for path in folder.iterdir():
            storage.put(f"data/{path.name}", path.read_bytes())
        parent.send(storage.environment())
        threading.Event().wait()


def waits(rows: int, host_count: int, steps: int, compiling: float) -> dict[str, Any]:
    start_jax()
    model, prepared = find_model("tiny"), open_prepared(as_path("gs://team/data"))
    batch = {"tokens": 1024 * rows, "microbatch_tokens": 1024 * rows, "source_row": 1024}
    asked = prepared.applied(load_config("paper", {"batch": batch}), model.architecture)
    config, architecture, examples, _ = choose_from_data(
        asked, prepared, model.architecture, model.tokenizer.special, Devices("gpu")
    )
    trainer = Trainer(config, architecture, training_mesh(config.mesh, architecture, jax.devices()))
    trainer.local_rows = trainer.local_rows[: rows // host_count]

    def to_one_device(_: Any, local: Any, __: Any) -> jax.Array:
        return jax.device_put(local)

    batches = feed(trainer, examples, Cursor(), range(1, steps + 2))
    with patch.object(jax, "make_array_from_process_local_data", to_one_device), closing(batches):
        asked_at = time.perf_counter()
        next(batches)
        first = time.perf_counter() - asked_at
        time.sleep(compiling)
        start = free_at = time.perf_counter()
        for _ in batches:
            begins_at = max(free_at, time.perf_counter())
            free_at = begins_at + _STEP_SECONDS
            # As in the training loop, the host now waits for the step before this one to end.
            time.sleep(max(begins_at - time.perf_counter(), 0))
    share = 1 - steps * _STEP_SECONDS / (free_at - start)
    return {"waiting_share": share, "first_batch_seconds": first}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--rows", type=int, default=1024, help="in the global batch")
    flags.add_argument("--hosts", type=int, nargs="+", default=[16, 4, 1])
    flags.add_argument("--steps", type=int, default=500)
    flags.add_argument("--records", type=int, default=200_000, help="XSum has about so many")
    flags.add_argument("--compiling", type=float, default=10, help="the first step's seconds")
    given, context = flags.parse_args(), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch:
        sample, data = Path(scratch, "sample"), Path(scratch, "data")
        factsum_jax.prepare(given.data / "xsum" / "train.jsonl.gz", out=sample, config="paper")
        repeat_train(sample, given.records, data)
        here, there = context.Pipe()
        context.Process(target=serve_bucket, args=(data, there), daemon=True).start()
        there.close()  # Otherwise the wait would never end if that process failed.
        os.environ.update(here.recv())
        result = {}
        for count in given.hosts:  # Only a new process takes the stand-in's settings.
            with ProcessPoolExecutor(1, context) as host:
                options = given.rows, count, given.steps, given.compiling
                result[f"one of {count} host(s)"] = host.submit(waits, *options).result()
    report(result, given.json)


if __name__ == "__main__":
    main()
