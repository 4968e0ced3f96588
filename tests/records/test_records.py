import json
import shutil
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import factsum_jax
from factsum_jax import InputError
from factsum_jax.distributed import process_pool
from factsum_jax.pretrained.model import find_model
from factsum_jax.records import packing
from factsum_jax.records.batches import TrainingSplit, collate
from factsum_jax.records.jaens import Jaens
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.packing import (
    Cursor,
    Shape,
    pack,
    plan_window,
    plans,
    target_row_for,
    widened,
)
from factsum_jax.records.record import Record, Target
from factsum_jax.records.target_format import TargetFormat
from factsum_jax.records.tf_example import parse_for_training, serialise
from tests.helpers import SAMPLE, read_rows


def test_records_hold_their_rows_in_order(prepared, small_model):
    tokenizer, records = (
        find_model(str(small_model)).tokenizer,
        open_prepared(prepared).split("test"),
    )
    for record, row in zip(records, read_rows(SAMPLE["test"]), strict=True):
        assert (record.id, record.document) == (row["id"], row["document"])
        assert row["document"].startswith(tokenizer.decode(record.source))
        assert tokenizer.decode(record.unfiltered.summary) == row["summary"]
    assert records.index["kept"].tolist() == [True] * 3 + [False] + [True] * 4


def test_many_shards_give_the_same_records(prepared, small_config, tmp_path, monkeypatch):
    monkeypatch.setattr("factsum_jax.records.preparing.prepare.part_size", lambda rows: 5)
    factsum_jax.prepare(**SAMPLE, out=tmp_path, config=small_config)
    assert len(list(tmp_path.glob("train-*.tfrecord"))) > 5
    one, many = (open_prepared(folder).split("train") for folder in (prepared, tmp_path))
    assert [many[n] for n in (31, 0, 17)] == [one[n] for n in (31, 0, 17)]


@pytest.mark.slow
def test_workers_write_the_same_bytes_as_one_process(prepared, small_config, tmp_path, monkeypatch):
    monkeypatch.setattr(process_pool, "CHUNK", 3)
    factsum_jax.prepare(**SAMPLE, out=tmp_path, config=small_config)
    for path in prepared.iterdir():
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("train-00000.tfrecord", lambda data: data[:50] + b"\xaa" + data[51:], "checksum"),
        ("train-00000.tfrecord", lambda data: data[:-1], "size"),
        ("train.index", lambda data: data[::-1], "damaged"),
        ("manifest.json", lambda data: data.replace(b'"version": 2', b'"version": 9'), "version 9"),
    ],
)
def test_damage_is_detected(prepared, tmp_path, name, damage, cause):
    folder = shutil.copytree(prepared, tmp_path / "copy")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match=cause):
        list(open_prepared(folder).split("train"))


def test_preparing_again_skips_the_same_and_refuses_the_different(prepared, small_config):
    written = (prepared / "train.index").stat().st_mtime_ns
    treatment = {"filter": False, "repair": False}
    overrides = treatment | {"alpha": 0.4, "jaens": True}
    manifest = factsum_jax.prepare(**SAMPLE, out=prepared, config=small_config, overrides=overrides)
    assert manifest == json.loads((prepared / "manifest.json").read_text()) | treatment
    assert (prepared / "train.index").stat().st_mtime_ns == written
    with pytest.raises(InputError, match=r"different preparation.*recipe"):
        factsum_jax.prepare(
            **SAMPLE, out=prepared, config=small_config, overrides={"data.recipe": "xsum"}
        )


@pytest.mark.parametrize("name", [".", "link"])
def test_a_folder_is_filled_in_place(small_config, tmp_path, monkeypatch, name):
    (tmp_path / "real" / ".partial").mkdir(parents=True)  # As a killed job leaves it.
    (tmp_path / "real" / ".partial" / "train-00007.tfrecord").touch()
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path / "real" if name == "." else tmp_path)
    factsum_jax.prepare(**SAMPLE, out=name, config=small_config)
    assert len(open_prepared(tmp_path / "real").split("train")) == 32
    assert not list(tmp_path.rglob("train-00007.tfrecord"))


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize("separator", [None, 600])
def test_one_preparation_serves_every_method(prepared, small_model, filtered, separator):
    tokenizer = find_model(str(small_model)).tokenizer
    examples = TrainingSplit(
        open_prepared(prepared).split("train"),
        filtered,
        40,
        (Jaens if separator else TargetFormat)(tokenizer.special),
    )
    read = [examples[n] for n in range(len(examples))]
    assert [[len(e.source), len(e.labels)] for e in read] == examples.lengths.tolist()
    summaries = " ".join(tokenizer.decode(e.labels[e.summary_start :]) for e in read)
    assert ("Edinburgh" in summaries, "Labour" in summaries) == (not filtered, not filtered)

    first = read[0]
    summary = tokenizer.encode(read_rows(SAMPLE["train"])[0]["summary"], 99).ids
    listed = [*tokenizer.encode("Marlow Cross", 99).ids, 600] if separator else []
    assert first.labels == [0, *listed, *summary, 2]
    assert (first.source[-1], first.bio_tags[-1], len(first.bio_tags)) == (2, -1, 40)
    batch = collate([[first]], Shape(2, 48, 64), 2)
    assert batch.labels[batch.in_summary].tolist() == [*summary, 2]
    assert batch.target.ids[batch.target.segments > 0].tolist() == [2, *first.labels[:-1]]


@given(st.lists(st.lists(st.integers(-(2**31), 2**31 - 1) | st.integers(-1, 200), max_size=9)))
def test_arrays_hold_the_numbers_that_protobuf_wrote(lists):
    records = [serialise(Record(own, Target(own[::-1], [], []), None)) for own in lists]
    read = [[x.tolist() for x in own] for own in parse_for_training(records, "unfiltered")]
    assert read == [[own, own[::-1], [], [], [], []] for own in lists]


@given(st.lists(st.tuples(st.integers(1, 64), st.integers(1, 16)), min_size=1, max_size=60))
def test_rows_hold_every_example_once_and_never_overflow(sizes):
    lengths = np.array(sizes)
    rows = pack(lengths, 64, 16)
    assert sorted(n for row in rows for n in row) == list(range(len(sizes)))
    assert all((lengths[row].sum(0) <= (64, 16)).all() for row in rows)


def packed_one_by_one(lengths, source_row, target_row):
    """This is the packing that stored cursors go by, in its most obvious form."""
    sizes = [(source, min(target, target_row)) for source, target in lengths]
    left, rows = sorted(range(len(sizes)), key=lambda n: -sizes[n][0]), []
    while left:
        rows.append(row := [left.pop(0)])
        while True:
            used, costs = np.sum([sizes[n] for n in row], 0), {}
            for n in left:
                source, target = ((source_row, target_row) - used - sizes[n]) / (
                    source_row,
                    target_row,
                )
                if min(source, target) >= 0:
                    costs[n] = source + 1.3 * abs(source - target)
            if not costs:
                break
            row.append(min(costs, key=costs.get))
            left.remove(row[-1])
    return rows


@settings(max_examples=40)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(1, 60), st.integers(1, 30)), min_size=1, max_size=30),
        min_size=1,
        max_size=4,
    )
)
def test_groups_that_are_packed_in_step_come_out_as_they_would_alone(groups):
    with patch.object(packing, "_TURNS_TO_A_SWEEP", 4):
        found = packing.pack_each(list(map(np.array, groups)), 60, 24)
    assert found == [packed_one_by_one(group, 60, 24) for group in groups]


def news_lengths(count):
    random = np.random.RandomState(0)
    source = random.lognormal(5.9, 0.7, count).clip(20, 1024)
    return np.stack([source, random.normal(28, 6, count).clip(8, 70)], 1).astype(int)


def test_little_is_spent_on_padding_on_either_side():
    lengths = news_lengths(2000)
    row = target_row_for(lengths, 2048, 1)
    source, target = lengths.sum(0) / len(pack(lengths, 2048, row)) / (2048, row)
    assert source > 0.95
    assert target > 0.85


def test_one_long_summary_widens_only_its_own_batch():
    lengths = news_lengths(2000)
    lengths[0, 1] = 256
    shape = Shape(8, 1024, target_row_for(lengths, 1024, 8))
    batches = plan_window(lengths, np.arange(2000), shape, [0])
    widths = [widened(shape, max(lengths[row, 1].sum() for row in b)).target for b in batches]
    assert sorted(widths)[-2] == shape.target < 256 <= max(widths)
    assert lengths[:, 1].sum() / (8 * sum(widths)) > 0.7


def test_each_epoch_is_a_new_shuffle_of_everything(monkeypatch):
    monkeypatch.setattr(packing, "_PACKED_TOGETHER", 50)
    epochs = [[], [], []]
    for plan, cursor in plans(news_lengths(600), Shape(1, 2048, 160), 0, Cursor()):
        if cursor.epoch == 2:
            break
        epochs[cursor.epoch] += [n for row in plan for n in row]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(600))
    assert epochs[0] != epochs[1]
    assert np.ptp(epochs[0][:30]) > 400  # The first batches draw on the whole corpus.


@settings(max_examples=20)
@given(st.integers(0, 150))
def test_a_cursor_resumes_exactly(taken):
    lengths, shape = news_lengths(200), Shape(2, 1024, 96)
    whole = list(islice(plans(lengths, shape, 7, Cursor()), taken + 6))
    assert list(islice(plans(lengths, shape, 7, whole[taken][1]), 5)) == whole[taken + 1 :]
