import json
import os
import subprocess
import sys

import tensorflow as tf
from tensorflow.core.util.event_pb2 import Event

import factsum_jax
from factsum_jax.records.manifest import open_prepared
from tests.helpers import SAMPLE, read_rows


def test_tf_data_reads_our_shards(prepared):
    records = open_prepared(prepared).split("test")
    dataset = tf.data.TFRecordDataset(sorted(map(str, prepared.glob("test-*.tfrecord"))))
    spec = {name: tf.io.RaggedFeature(tf.int64) for name in ("source", "tags", "filtered_summary")}
    spec |= {name: tf.io.FixedLenFeature([], tf.string) for name in ("id", "document")}
    for raw, record, row in zip(dataset, records, read_rows(SAMPLE["test"]), strict=True):
        parsed = {k: v.numpy() for k, v in tf.io.parse_single_example(raw, spec).items()}
        assert json.loads(parsed["id"]) == row["id"]
        assert parsed["document"].decode() == row["document"]
        assert parsed["source"].tolist() == record.source
        assert parsed["tags"].tolist() == record.unfiltered.bio_tags
        assert parsed["filtered_summary"].tolist() == (record.filtered or [[]])[0]


def test_tensorflow_reads_our_events(prepared, small_config, tmp_path):
    factsum_jax.train(small_config, data=prepared, workdir=tmp_path)
    raw = tf.data.TFRecordDataset([str(path) for path in (tmp_path / "tensorboard").iterdir()])
    events = [Event.FromString(record.numpy()) for record in raw]
    losses = {e.step: v.simple_value for e in events for v in e.summary.value if v.tag == "loss"}
    assert losses == {line["step"]: line["loss"] for line in read_rows(tmp_path / "metrics.jsonl")}


def test_paths_in_a_bucket_stay_pythons_though_tensorflow_is_installed():
    program = """
import factsum_jax.storage.paths
from etils import epath
assert epath.Path("gs://team/rows.jsonl")._backend is epath.backend.fsspec_backend
"""
    # With TensorFlow chosen, epath would ask Google what kind of bucket that is.
    guard = "import etils.epath.gpath as g; g._is_zonal_gcs_bucket = lambda name: False"
    usual = {name: value for name, value in os.environ.items() if name != "EPATH_USE_TF"}
    subprocess.run([sys.executable, "-c", guard + program], env=usual, check=True)
