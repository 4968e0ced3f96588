"""Private. The built-in sample lives here, for a command that is given no data."""

from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.storage.paths import AnyPath


def sample_files(validation: AnyPath | None, test: AnyPath | None) -> list[Path]:
    """Returns the sample's three splits. Refuses a validation or test file beside them."""
    if validation is not None or test is not None:
        raise InputError("There is a validation or test file, but no training file. Add --train.")
    log.info("No data was given, so this runs on the built-in sample: model-written fiction.")
    return [Path(__file__).with_name(f"{split}.jsonl") for split in ("train", "validation", "test")]
