"""Sets that TFDS's own builders and TensorFlow wrote, from the samples in place of downloads."""

import hashlib
import json
import tarfile

import pytest
import tensorflow_datasets as tfds

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus.reader import read_rows
from factsum_jax.records.manifest import open_prepared

SPLITS = {"train": 30, "validation": 6, "test": 6}


def samples(shared, corpus):
    return {
        split: [row.fields for row in read_rows(shared / corpus / f"{split}.jsonl.gz")][:count]
        for split, count in SPLITS.items()
    }


def build(name, monkeypatch, downloaded):
    for method in "download", "download_and_extract":
        monkeypatch.setattr(tfds.download.DownloadManager, method, lambda *_: downloaded)
    builder = tfds.builder(name, try_gcs=False)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return builder


def test_xsum_reads_as_tensorflow_reads_it(shared, tfds_folder, monkeypatch, tmp_path):
    rows = samples(shared, "xsum")
    (pages := tmp_path / "xsum-extracts-from-downloads").mkdir()
    for row in (row for part in rows.values() for row in part):
        parts = {"URL": "-", "INTRODUCTION": row["summary"], "RESTBODY": row["document"]}
        page = "".join(f"[XSUM]{name}[XSUM]\n{text}\n" for name, text in parts.items())
        (pages / f"{row['id']}.data").write_text(page, "utf-8")
    (manual := tfds_folder / "downloads" / "manual").mkdir(parents=True)
    with tarfile.open(manual / f"{pages.name}.tar.gz", "w:gz") as archive:
        archive.add(pages, pages.name)
    ids = {split: [str(row["id"]) for row in part] for split, part in rows.items()}
    (tmp_path / "ids.json").write_text(json.dumps(ids))
    builder = build("xsum", monkeypatch, tmp_path / "ids.json")

    for split in "train", "train[7:19]", "test+validation[:2]":
        in_order = tfds.ReadConfig(interleave_cycle_length=1)
        theirs = tfds.as_numpy(builder.as_dataset(split, read_config=in_order))
        wanted = [{key: text.decode() for key, text in row.items()} for row in theirs]
        assert [row.fields for row in read_rows(f"tfds:xsum@{split}")] == wanted != []
    manifest = factsum_jax.prepare("tfds:xsum", out=tmp_path / "out", config="tiny")
    assert {split: of["pairs"] for split, of in manifest["splits"].items()} == SPLITS

    (shard,) = tfds_folder.glob("xsum/*/xsum-train.tfrecord*")
    for damaged in shard.read_bytes()[:-9], shard.read_bytes().replace(b"the", b"teh", 1):
        shard.write_bytes(damaged)
        with pytest.raises(InputError, match=f"{shard.name} is damaged"):
            list(read_rows("tfds:xsum"))


def test_cnn_dailymail_is_prepared_with_its_ids(shared, tfds_folder, monkeypatch, tmp_path):
    rows, downloaded = samples(shared, "cnndm"), {"cnn_stories": tmp_path, "dm_stories": tmp_path}
    for publisher in "cnn", "dailymail":
        (tmp_path / publisher / "stories").mkdir(parents=True)
    ids = {}
    for split, part in rows.items():
        urls = [f"{split}-{number}" for number in range(len(part))]
        ids[split] = [hashlib.sha1(url.encode()).hexdigest() for url in urls]
        (listed := tmp_path / split).write_text("\n".join(urls))
        downloaded[f"{split.replace('validation', 'val')}_urls"] = listed
        for id, row in zip(ids[split], part, strict=True):
            story = "\n@highlight\n".join([row["document"], *row["summary"].split("\n")])
            (tmp_path / "cnn" / "stories" / f"{id}.story").write_text(story, "utf-8")
    build("cnn_dailymail", monkeypatch, downloaded)

    recipe = {"data.recipe": "cnndm"}
    factsum_jax.prepare("tfds:cnn_dailymail", out=tmp_path / "out", config="tiny", overrides=recipe)
    records = {record.id: record for record in open_prepared(tmp_path / "out").split("test")}
    for id, row in zip(ids["test"], rows["test"], strict=True):
        assert records[id].document.split()[:3] == row["document"].split()[:3]
        assert records[id].unfiltered.reference.split()[:3] == row["summary"].split()[:3]
