"""Computes the validation loss and the BIO F1.

The loss is the plain negative log-likelihood of the summary's tokens and `</s>`, with no label
smoothing, BIO term or entity list, so that runs with different methods compare.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx

from factsum_jax.distributed.mesh import local_rows, shard_local_rows
from factsum_jax.entities.bio import tagged_spans
from factsum_jax.records.batches import TrainingSplit, collate
from factsum_jax.records.packing import Shape, fixed_sample, plan_window
from factsum_jax.records.record import Record
from factsum_jax.training.trainer import Trainer


@dataclass(frozen=True)
class ValidationSample:
    """Picks `count` of the validation examples, the same ones in every run on this data."""

    examples: TrainingSplit
    content: str  # The split's hash.
    count: int

    @property
    def chosen(self) -> np.ndarray:
        return fixed_sample(len(self.examples), self.count)

    def records(self, count: int) -> list[Record]:
        """Reads the records that a sample of `count` has. A smaller sample is part of a larger."""
        examples = self.examples
        return examples.records.read(examples.record_indices[fixed_sample(len(examples), count)])

    @property
    def name(self) -> str:
        kind = "filtered" if self.examples.filtered else "unfiltered"
        return f"{len(self.chosen)} {kind} rows of {self.content[:12]}"


class ValidationScores(NamedTuple):
    validation_loss: float
    bio_f1: float | None  # None if the head is not trained, or there is nothing to tag.
    validation_set: str


class Validator:
    def __init__(self, sample: ValidationSample, trainer: Trainer) -> None:
        shape, mesh = trainer.shape._replace(rows=trainer.layout.microbatch_rows), trainer.mesh
        examples, chosen = sample.examples, sample.chosen
        source, target = np.maximum(examples.lengths[chosen].max(0), shape[1:]).tolist()
        self._shape = Shape(shape.rows, source, target)
        self._plans = plan_window(examples.lengths, chosen, self._shape, [0])
        self._examples, self._name, self._mesh = examples, sample.name, mesh
        self._local_rows, self._step = local_rows(mesh, shape.rows), trainer.validation_step
        self._start = trainer.architecture.decoder_start
        most_examples = max(len(row) for plan in self._plans for row in plan)
        self._with_room = partial(trainer.with_room, most_examples=most_examples)

    def __call__(self, params: nnx.State, with_tags: bool) -> ValidationScores:
        loss, tokens, right, spans = 0.0, 0, 0, 0
        local_shape = self._shape._replace(rows=len(self._local_rows))
        for plan in self._plans:
            rows, chunking = self._examples.read(plan, self._local_rows), self._examples.chunking
            batch = self._with_room(collate(rows, local_shape, self._start, chunking=chunking))
            results = self._step(params, shard_local_rows(batch, self._mesh, self._shape.rows))
            summed, counted, *tags = jax.device_get(results)
            loss, tokens = loss + float(summed), tokens + int(counted)
            # Every source begins and ends unlabelled, so no span runs into the next one.
            found, wanted = (tagged_spans(x.ravel().tolist()) for x in tags)
            right, spans = right + len(found & wanted), spans + len(found) + len(wanted)
        return ValidationScores(
            loss / tokens, 2 * right / spans if with_tags and spans else None, self._name
        )
