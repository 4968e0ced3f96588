"""Reads `tagger.json`, which marks and describes a tagger's folder, without importing JAX."""

import hashlib
import json
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.storage.json_files import read_versioned

TAGGER, FORMAT, VERSION = "tagger.json", "factsum tagger", 1
TAGGER_PARTS = ("weights.safetensors", "vectors.safetensors", "spelling.json")


def describe(folder: Path) -> dict[str, Any]:
    if not (folder / TAGGER).is_file():
        raise InputError(
            f"{folder} is not a tagger: it has no {TAGGER}. "
            "Name the folder that `factsum tagger train --out` wrote."
        )
    shape = {"lang": str, "types": [str], "config": dict, "sha256": dict}
    return read_versioned(folder / TAGGER, FORMAT, VERSION, shape)


def identity(folder: Path) -> str:
    """Returns a hash that two taggers share only if they find the same entities."""
    content = json.dumps([describe(folder)[key] for key in ("sha256", "types")])
    return hashlib.sha256(content.encode()).hexdigest()[:12]
