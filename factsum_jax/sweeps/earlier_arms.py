"""Warns of finished arms that an earlier release made otherwise than this one would.

They are kept as they are, since a sweep never does stored work again unasked.
"""

from collections.abc import Collection

from factsum_jax.console.progress import log
from factsum_jax.decoding.guard import GUARD_VERSION
from factsum_jax.runs.folder import RunFolder
from factsum_jax.sweeps.arm_results import read_guard_version
from factsum_jax.sweeps.folder import SweepFolder
from factsum_jax.sweeps.jobs import Job


def warn_of_earlier_arms(jobs: Collection[Job], folder: SweepFolder) -> None:
    forms = {}
    for job in jobs:
        name, config = job.arm.name, job.arm.config
        counts, run = folder.counts(name, job.key), RunFolder(folder.run(name, job.run_key))
        if config.decoding.guard and counts.exists() and read_guard_version(counts) < GUARD_VERSION:
            log.warning(
                f"An earlier guard wrote the summaries of the arm {name}. To write them with "
                f"this one, delete {counts} and {folder.outputs(name, job.key)}."
            )
        if config.jaens and config.jaens_form is None and run.exists():
            forms[name] = run.config().jaens_form
    if len(set(forms.values())) > 1:
        earlier = "; ".join(name for name, form in forms.items() if form == "paper")
        log.warning(
            f"These arms have JAENS in the paper's form, and the others have it in words, so they "
            f"do not compare: {earlier}. Pass --config.jaens_form=words to train them all alike."
        )
