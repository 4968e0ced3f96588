"""Packs what `benchmarks.accelerator` needs on a GPU image that has no network and no spaCy.

That is the wheels that the image lacks, XSum's prepared records, two tokenizers, and articles to
summarise. The image has Python 3.12 on x86-64, JAX, PyTorch and transformers.
"""

import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from packaging.requirements import Requirement

import factsum_jax
from benchmarks.accelerator.bench import ARTICLES, BUNDLE, FULL, LONG_CUTS, MODELS, RECORDS, WHEELS
from benchmarks.harness import ROOT, parser, report
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.row import Row
from factsum_jax.pretrained.config_json import to_transformers
from factsum_jax.pretrained.model import find_model
from factsum_jax.storage.files import is_vacant, row_writer, write_json
from factsum_jax.storage.paths import remove_tree

_MARKER = "bundle.json"
_PYTHON = "3.12"
_PLATFORMS = "manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64"
# The image has Flax and filelock too, but perhaps at versions that do not serve.
_MISSING = """anyascii babel countryinfo filelock flax google-crc32c ijson jellyfish loky
    ml-collections nicknames platformdirs spylls tensorboardx text2num us"""
_MODELS = {"bart": "scratch-large", "t5": "google/flan-t5-base"}
# With summaries of at most 64 tokens, no batch is widened, so one shape is compiled.
_XSUM = {"data.recipe": "xsum", "data.max_summary_length": 64}
_ANY_CUT = {"data.filter_within_cut": False}  # A part may then cut the sources shorter.
_RECORDS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "xsum": ("xsum", {"model": _MODELS["bart"]}),
    "faithful": ("faithful", {"model": _MODELS["bart"], "data.max_source_length": 1024}),
    "t5": (None, {"model": _MODELS["t5"], "data.max_source_length": 4096} | _ANY_CUT),
    "long": (None, {"model": _MODELS["bart"], "data.max_source_length": LONG_CUTS[-1]} | _ANY_CUT),
}
_LONG_DOCUMENTS, _ARTICLES_IN_EACH = 24, 40


def pack(xsum: Path, out: Path) -> dict[str, Any]:
    """Replaces any bundle in `out`, and returns the MiB of its parts."""
    if not (out / _MARKER).is_file() and not is_vacant(out):
        sys.exit(f"{out} holds something else. Choose a new or empty folder.")
    rows = list(islice(read_rows(xsum / "test.jsonl.gz"), FULL.articles))
    (out / ARTICLES).unlink(missing_ok=True)  # This is written last, and marks a whole bundle.
    for name in WHEELS, MODELS:
        remove_tree(out / name)
    write_json(out / _MARKER, {"python": _PYTHON, "wheels": (pins := wheel_pins())})
    _download(pins, out / WHEELS)
    for family, name in _MODELS.items():
        model, folder = find_model(name), out / MODELS / family
        config = model.settings("config.json") or to_transformers(model.architecture)
        write_json(folder / "config.json", config)
        model.tokenizer.save(folder / "tokenizer.json")
    with TemporaryDirectory() as scratch:
        records = Path(scratch, "records")
        corpora = {"long": _joined(rows, Path(scratch, "long.jsonl"))}
        for name, (preset, changes) in _RECORDS.items():
            train, settings = corpora.get(name, xsum / "train.jsonl.gz"), _XSUM | changes
            factsum_jax.prepare(train, out=records / name, config=preset, overrides=settings)
        shutil.move(shutil.make_archive(str(records), "zip", records), out / RECORDS)
    with row_writer(out / ARTICLES) as write:
        for row in rows:
            write({key: row.fields[key] for key in ("id", "document")})
    parts = {name: _mib(out / name) for name in (WHEELS, RECORDS, MODELS, ARTICLES)}
    return {"bundle": str(out), "mib": _mib(out), "mib_by_part": parts}


def _joined(rows: list[Row], file: Path) -> Path:
    """Writes a corpus of long documents. Each is many articles, and has the first one's summary."""
    with row_writer(file) as write:
        for start in range(0, _LONG_DOCUMENTS * _ARTICLES_IN_EACH, _ARTICLES_IN_EACH):
            articles = [row.fields for row in rows[start : start + _ARTICLES_IN_EACH]]
            write(articles[0] | {"document": "\n".join(a["document"] for a in articles)})
    return file


def wheel_pins() -> list[str]:
    """Takes each wheel's version from the project's pins for the image's Python."""
    image = {"python_version": _PYTHON, "python_full_version": f"{_PYTHON}.0"}
    pins = map(Requirement, (ROOT / "requirements.txt").read_text().splitlines())
    wanted = (pin for pin in pins if pin.name in _MISSING.split())
    return [f"{p.name}{p.specifier}" for p in wanted if not p.marker or p.marker.evaluate(image)]


def _download(pins: list[str], folder: Path) -> None:
    flags = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={_PYTHON}"]
    flags += [f"--dest={folder}", *(f"--platform={name}" for name in _PLATFORMS)]
    if subprocess.call([sys.executable, "-m", "pip", "download", *flags, *pins], stdout=2):
        sys.exit("pip could not fetch the wheels. Its error is above.")


def _mib(path: Path) -> float:
    files = (each for each in [path, *path.rglob("*")] if each.is_file())
    return round(sum(file.stat().st_size for file in files) / 2**20, 1)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--out", type=Path, default=BUNDLE, help="the bundle's folder")
    given = flags.parse_args()
    report(pack(given.data / "xsum", given.out), given.json)


if __name__ == "__main__":
    main()
