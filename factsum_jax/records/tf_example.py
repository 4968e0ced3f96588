"""A record as a `tf.train.Example`. docs/formats.md lists the features."""

import json

from tensorflow_datasets.proto import tf_example_pb2

from factsum_jax.records.record import Record, Target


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
    example = tf_example_pb2.Example()
    for name, values in numbers.items():
        example.features.feature[name].int64_list.value.extend(values)
    if record.id is not None:
        for name, text in texts.items():
            example.features.feature[name].bytes_list.value.append(text.encode())
    return example.SerializeToString(deterministic=True)


def parse(data: bytes) -> Record:
    features = tf_example_pb2.Example.FromString(data).features.feature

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
