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
    if (result := _earlier_result(stage, output, inputs)) is not None:
        log.info(f"Skipping {stage}: {output} is up to date.")
        return result
    result = work()
    if inputs is not None:
        note = {"inputs": inputs, "sha256": sha256(output), "result": result}
        write_json(output.with_name(STAGES), _notes(output) | {stage: note})
    return result


def _earlier_result(stage: str, output: Path, inputs: dict[str, Any] | None) -> _Result | None:
    if inputs is None:
        return {} if output.exists() else None
    if not (note := (notes := _notes(output)).get(stage)):
        return None
    shape = {stage: {"inputs": dict, "sha256": str, "result": dict}}
    check_shape(output.with_name(STAGES), notes, shape)
    is_same = not differences(note["inputs"], inputs) and output.exists()
    return note["result"] if is_same and note["sha256"] == sha256(output) else None


def _notes(output: Path) -> dict[str, Any]:
    if (path := output.with_name(STAGES)).exists():
        return read_versioned(path, _FORMAT, _VERSION)
    return {"format": _FORMAT, "version": _VERSION}
