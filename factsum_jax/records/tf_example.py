"""Writes and reads a record as a `tf.train.Example`. docs/formats.md lists the features."""

import json
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from factsum_jax.records.record import VARIANTS, Record, Target, Variant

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
# A list of numbers is stored as one string of varints. With this schema it is read as that string.
_UNDECODED = _SCHEMA.replace("label: LABEL_REPEATED type: TYPE_INT64", "type: TYPE_BYTES")
_TARGET_LISTS = "summary", "entities", "tags", "marks", "entities_in_words"
# These start the names of each variant's features. The last two are absent if nothing was repaired.
_PREFIXES = dict(zip(VARIANTS, ("", "filtered_", "repaired_", "repaired_filtered_"), strict=True))


@cache
def _example_class(schema: str = _SCHEMA) -> Any:
    pool = descriptor_pool.DescriptorPool()  # The default pool may have TensorFlow's own.
    pool.Add(text_format.Parse(schema, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def serialise(record: Record) -> bytes:
    numbers = {"source": record.source, "kept": [int(record.filtered is not None)]}
    texts = {"id": json.dumps(record.id), "document": record.document}
    targets = record.unfiltered, record.filtered, *(record.repaired or ())
    if record.repaired:
        numbers["repaired_kept"] = [int(record.repaired[1] is not None)]
    for prefix, target in zip(_PREFIXES.values(), targets, strict=False):
        *lists, texts[f"{prefix}reference"] = target or Target([], [], [])
        numbers |= {prefix + name: ids for name, ids in zip(_TARGET_LISTS, lists, strict=True)}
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
        lists = (numbers(prefix + name) for name in _TARGET_LISTS)
        return Target._make([*lists, text(f"{prefix}reference")])

    def both(prefix: str) -> tuple[Target, Target | None]:
        is_kept = numbers(f"{prefix}kept") == [1]
        return target(prefix), target(f"{prefix}filtered_") if is_kept else None

    repaired = both("repaired_") if "repaired_kept" in features else None
    id, gaps = json.loads(text("id") or "null"), tuple(numbers("gaps"))
    return Record(numbers("source"), *both(""), id, text("document"), gaps, repaired)


def parse_for_training(records: Sequence[bytes], variant: Variant) -> list[list[np.ndarray]]:
    """Reads each record's source, and the lists of numbers in one variant's `Target`.

    It makes int32 arrays and no Python ints, so that it can keep up with an accelerator.
    """
    strings, prefix = list[bytes](), _PREFIXES[variant]
    for example in map(_example_class(_UNDECODED).FromString, records):
        features = example.features.feature
        stored = prefix if "repaired_kept" in features else prefix.removeprefix("repaired_")
        names = "source", *(stored + name for name in _TARGET_LISTS)
        strings += (features[name].int64_list.value for name in names)
    arrays, count = _decode_varints(strings), 1 + len(_TARGET_LISTS)
    return [arrays[start : start + count] for start in range(0, len(arrays), count)]


def _decode_varints(strings: Sequence[bytes]) -> list[np.ndarray]:
    """Decodes all the strings at once. A byte holds 7 bits, and its top bit says "more follow"."""
    data = np.frombuffer(b"".join(strings), np.uint8)
    starts = np.flatnonzero(np.roll(data < 128, 1))
    numbers, longer = (data[starts] & 127).astype(np.int32), np.flatnonzero(data[starts] >= 128)
    for place in range(1, 5):  # Later bytes only repeat the sign.
        byte = data[starts[longer] + place]
        numbers[longer] |= (byte & 127).astype(np.int32) << 7 * place
        longer = longer[byte >= 128]
    borders = np.searchsorted(starts, np.cumsum([0, *map(len, strings)])).tolist()
    return [numbers[start:end] for start, end in pairwise(borders)]
