"""Skips a stage of `run` or `sweep` whose output is up to date."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from factsum_jax.console.progress import log
from factsum_jax.settings.keys import differences
from factsum_jax.storage.files import sha256, write_json
from factsum_jax.storage.json_files import check_shape, read_versioned

STAGES = "stages.json"
_FORMAT, _VERSION = "factsum stage list", 1
_Result = dict[str, Any]


def run_once(
    stage: str, output: Path, work: Callable[[], _Result], inputs: dict[str, Any] | None = None
) -> _Result:
    """Calls `work` to write `output`, unless it did so for the same inputs and the file is intact.

    `stages.json` records the inputs, the file's hash and the result, which a skipped stage returns.
    Without `inputs` it is enough that the file exists, as in a sweep, whose paths hash the inputs.
    """
    path = output.with_name(STAGES)
    notes: dict[str, Any] = {"format": _FORMAT, "version": _VERSION}
    if inputs is not None and path.exists():
        notes = read_versioned(path, _FORMAT, _VERSION)
    is_done, result = inputs is None and output.exists(), {}
    if inputs is not None and (note := notes.get(stage)):
        check_shape(path, notes, {stage: {"inputs": dict, "sha256": str, "result": dict}})
        is_same = not differences(note["inputs"], inputs) and output.exists()
        is_done, result = is_same and note["sha256"] == sha256(output), note["result"]
    if is_done:
        log.info(f"Skipping {stage}: {output} is up to date.")
        return result
    result = work()
    if inputs is not None:
        note = {"inputs": inputs, "sha256": sha256(output), "result": result}
        write_json(path, notes | {stage: note})
    return result
