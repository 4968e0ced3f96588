"""TFDS's own Newsroom builder, which needs no network. The parity tests build the other two."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus.reader import read_rows
from factsum_jax.records.manifest import open_prepared
from factsum_jax.storage import offline
from tests.helpers import write_rows

TEXTS = "title", "url", "date", "density_bin", "coverage_bin", "compression_bin"
OTHERS = dict.fromkeys(TEXTS, "") | dict.fromkeys(("density", "coverage", "compression"), 0.5)


@contextmanager
def without_network(folder):
    """A set's own builder is what asks TFDS's bucket, so none may be made."""
    index = {"format": offline.FORMAT, "version": 1, "downloaded": {}, "own": {}}
    write_rows(folder / offline.INDEX, [index])
    with offline.using(str(folder)), patch("tensorflow_datasets.builder", None):
        yield


def test_offline_a_set_that_is_not_built_is_refused_at_once(tfds_folder, tmp_path):
    with without_network(tmp_path), pytest.raises(InputError, match=f"not built in {tfds_folder}"):
        list(read_rows("tfds:cnn_dailymail"))


@pytest.mark.slow
def test_a_set_is_built_from_its_manual_download_and_prepared(
    shared, tfds_folder, small_config, tmp_path
):
    rows = [row.fields for row in read_rows(shared / "newsroom" / "sample.jsonl.gz")]
    (manual := tfds_folder / "downloads" / "manual").mkdir(parents=True)
    files = [
        write_rows(
            manual / f"{name}.jsonl",
            [OTHERS | {"text": r["document"], "summary": r["summary"]} for r in part],
        )
        for name, part in {"train": rows[:40], "dev": rows[40:50], "test": rows[50:]}.items()
    ]
    config = small_config | {"data": {"recipe": "newsroom"}}
    found = factsum_jax.prepare("tfds:newsroom", out=tmp_path / "set", config=config)
    factsum_jax.prepare(
        files[0], validation=files[1], test=files[2], out=tmp_path / "files", config=config
    )
    for split, described in found["splits"].items():
        ours, wanted = (  # TFDS shuffles.
            sorted(r._replace(id=0) for r in open_prepared(tmp_path / name).split(split))
            for name in ("set", "files")
        )
        assert (ours, described["held_out"]) == (wanted, False)

    assert len(list(read_rows("tfds:newsroom@train[:25%]"))) == 10
    with without_network(tmp_path):
        assert len(list(read_rows("tfds:newsroom"))) == 40
    with pytest.raises(InputError, match=r"no split 'dev'.*validation"):
        list(read_rows("tfds:newsroom@dev"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("xsum", r"by hand, into .*downloads/manual.*xsum-extracts-from-downloads"),
        ("no_such_set", "TFDS cannot open no_such_set"),
        ("huggingface:xsum", "community set"),
    ],
)
def test_a_set_that_cannot_be_had_says_why(tfds_folder, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        factsum_jax.prepare(f"tfds:{name}", out=tmp_path / "out")
