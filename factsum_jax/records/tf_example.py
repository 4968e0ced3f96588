"""Writes and reads a record as a `tf.train.Example`. docs/formats.md lists the features."""

import json
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from factsum_jax.records.record import Record, Target

# These are the parts of TensorFlow's schema that records use. TensorFlow and TFDS have the whole of
# it, but take seconds to import.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type {
  name: "BytesList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES }
}
message_type {
  name: "Int64List" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 }
}
message_type {
  name: "Feature"
  oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type_name: "BytesList" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: "Int64List" oneof_index: 0 }
}
message_type {
  name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "FeatureEntry" }
  nested_type {
    name: "FeatureEntry"
    options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: "Feature" }
  }
}
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""


@cache
def _example_class() -> Any:
    pool = descriptor_pool.DescriptorPool()  # The default pool may have TensorFlow's own.
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def serialise(record: Record) -> bytes:
    numbers = {"source": record.source, "kept": [int(record.filtered is not None)]}
    texts = {"id": json.dumps(record.id), "document": record.document}
    for prefix, target in ("", record.unfiltered), ("filtered_", record.filtered):
        summary, entities, tags, texts[f"{prefix}reference"] = target or Target([], [], [])
        numbers |= {
            f"{prefix}summary": summary,
            f"{prefix}entities": entities,
            f"{prefix}tags": tags,
        }
    if record.gaps and record.id is not None:
        numbers["gaps"] = record.gaps
    example = _example_class()()
    for name, values in numbers.items():
        example.features.feature[name].int64_list.value.extend(values)
    if record.id is not None:
        for name, text in texts.items():
            example.features.feature[name].bytes_list.value.append(text.encode())
    return example.SerializeToString(deterministic=True)


def parse(data: bytes) -> Record:
    features = _example_class().FromString(data).features.feature

    def numbers(name: str) -> list[int]:
        return features[name].int64_list.value[:]

    def text(name: str) -> str:
        return b"".join(features[name].bytes_list.value).decode()

    def target(prefix: str) -> Target:
        summary, entities, tags = (numbers(prefix + n) for n in ("summary", "entities", "tags"))
        return Target(summary, entities, tags, text(f"{prefix}reference"))

    filtered = target("filtered_") if numbers("kept") == [1] else None
    id = json.loads(text("id") or "null")
    return Record(
        numbers("source"), target(""), filtered, id, text("document"), (*numbers("gaps"),)
    )
