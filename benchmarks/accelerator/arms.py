"""Trains and generates for each arm through a sweep's `Worker`, without scoring."""

from pathlib import Path
from typing import Any

from benchmarks.accelerator.profiles import device_gb
from benchmarks.harness import serve, show
from factsum_jax.kernels.startup import start_jax
from factsum_jax.records.manifest import open_prepared
from factsum_jax.settings.presets import load_config
from factsum_jax.sweeps.arms import expand
from factsum_jax.sweeps.folder import SweepFolder
from factsum_jax.sweeps.inputs import Data
from factsum_jax.sweeps.jobs import Job, plan_jobs
from factsum_jax.sweeps.work import Worker

# These share one compiled step, so the later ones show what an arm costs without compiling.
_ARMS = [{"name": "bio", "alpha": [0.15, 0.3, 0.5]}]


class Unscored(Worker):
    def _score(self, job: Job, *_: Any) -> None:
        seconds = {stage: self.seconds[stage] for stage in ("training", "generating")}
        self.seconds = dict.fromkeys(self.seconds, 0.0)
        show({job.arm.name: {"seconds": seconds, "device_gb_held": device_gb("bytes_in_use")}})


def measure(settings: dict[str, Any], records: str, workdir: str) -> dict[str, Any]:
    start_jax(for_training=True)
    base, prepared = load_config("xsum", settings), open_prepared(Path(records))
    data, folder = Data(prepared.manifest, lambda: prepared), SweepFolder(Path(workdir))
    plan = plan_jobs(expand(_ARMS, {}, base), base, lambda _: data)
    Unscored(plan, folder).finish(list(plan.jobs.values()))
    if errors := [*plan.errors.values(), *map(Path.read_text, folder.path.rglob("error.txt"))]:
        raise SystemExit(f"An arm failed: {errors[0]}")
    return {}


if __name__ == "__main__":
    serve(measure)
