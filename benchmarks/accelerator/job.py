"""The main job, by the command line: `factsum train`, a kill, the same command, and `generate`."""

import json
import re
import time
from itertools import islice
from pathlib import Path

from benchmarks.accelerator.bench import ARTICLES, Bench, PartFailed
from benchmarks.accelerator.runs import Log, log_of, rates, settings_for

_MOST_GAP = 0.01  # A step's loss may move by this share when it is redone under other masks.
_WARNINGS = "No more sample summaries|Attention is plain"  # A run goes on after these.


def job(bench: Bench) -> None:
    run, every = bench.scratch / "run", bench.size.checkpoint_every
    settings = settings_for(bench, "bart") | {"steps": 3 * every, "checkpoint_every": every}
    settings |= {"optimizer.warmup_steps": every // 2}  # The preset's would outlast the job.
    words = ["factsum_jax", "train", "--config=xsum", "--json", f"--workdir={run}"]
    words += [f"--data={bench.records / 'xsum'}"]
    words += [f"--config.{key}={value}" for key, value in settings.items()]
    before = _until_killed(bench, words, run)

    start = time.time()
    resumed_from = json.loads(bench.command(*words))["resumed_from"]
    bench.show({"from_step": resumed_from, "seconds": time.time() - start}, "resumed")
    rates(bench, after := log_of(run))
    _check_resumed(bench, before, after, resumed_from)
    _generate(bench, run)
    if warning := re.search(f"({_WARNINGS}).*", bench.logged()):
        bench.fail(warning[0])


def _until_killed(bench: Bench, words: list[str], run: Path) -> Log:
    """Trains until a step after the first checkpoint has been logged. Returns the log by then."""
    start, first = time.time(), run / "checkpoints" / str(bench.size.checkpoint_every)
    with bench.started(*words) as process:

        def wait_for(step: int, also: Path) -> None:
            while not (also.exists() and any(line["step"] >= step for line in log_of(run))):
                if process.poll() is not None:
                    bench.check(process)
                    raise PartFailed("Training ended before it could be killed.")
                time.sleep(0.02)

        wait_for(1, run)
        bench.show({"seconds_to_the_first_step": time.time() - start})
        wait_for(bench.size.checkpoint_every + 1, first)
    log = log_of(run)
    rate = max(line["tokens_per_second"] for line in log)
    bench.show({"at_step": log[-1]["step"], "best_tokens_per_second": rate}, "killed")
    return log


def _check_resumed(bench: Bench, before: Log, after: Log, resumed_from: int) -> None:
    size, losses = bench.size, {line["step"]: line["loss"] for line in after}
    steps = sorted({1, *range(size.log_every, 3 * size.checkpoint_every + 1, size.log_every)})
    if not resumed_from or [line["step"] for line in after] != steps:
        raise PartFailed("The run did not resume, or its log does not have each step once.")
    redone = [line for line in before if line["step"] > resumed_from]
    gap = max((abs(line["loss"] / losses[line["step"]] - 1) for line in redone), default=None)
    bench.show({"largest_gap_in_a_redone_loss": gap}, "resumed")
    validation = {
        "first": after[0]["initial_validation_loss"],
        "last": after[-1]["validation_loss"],
    }
    bench.show({"validation_loss": validation})
    if (gap or 0) > _MOST_GAP:
        bench.fail("The steps that were redone had other losses.")
    if not validation["last"] < validation["first"]:
        bench.fail("The validation loss did not fall.")


def _generate(bench: Bench, run: Path) -> None:
    articles, out = bench.scratch / ARTICLES, bench.scratch / "summaries.jsonl"
    with (bench.bundle / ARTICLES).open("rb") as lines:
        articles.write_bytes(b"".join(islice(lines, bench.size.articles)))
    start = time.time()
    bench.command("factsum_jax", "generate", articles, f"--model={run}", f"--out={out}")
    written = len(out.read_bytes().splitlines())
    bench.show({"summaries": written, "seconds": time.time() - start}, "generate")
    if written != bench.size.articles:
        raise PartFailed("Some articles have no summary.")
