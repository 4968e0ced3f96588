"""Has a model that is in training write summaries, as `generate` would from its checkpoint."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax
from flax import nnx

from factsum_jax.decoding.loading import OpenedModel
from factsum_jax.decoding.pipeline import Pipeline, Request
from factsum_jax.decoding.search.settings import run_defaults
from factsum_jax.distributed import hosts
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.lora import merged
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.records.record import Record
from factsum_jax.records.target_format import format_of
from factsum_jax.settings.schema import Config


@dataclass(frozen=True)
class Writer:
    config: Config
    architecture: Architecture
    tokenizer: Tokenizer

    def write(self, params: nnx.State, records: Sequence[Record], on_all_hosts: bool) -> list[str]:
        """Summarises the records' documents. Every host has to call it, to gather the weights.

        Unless it is `on_all_hosts`, only host 0 does any more than that, and gets the summaries.
        """
        try:
            return self._written(params, records, on_all_hosts)
        finally:
            gc.collect()  # Cycles in Flax hold the engine's weights, and a step needs their room.

    def _written(
        self, params: nnx.State, records: Sequence[Record], on_all_hosts: bool
    ) -> list[str]:
        # The engine takes over the tree that it is given, so it gets a new one.
        weights = jax.tree.map(hosts.whole, merged(params, self.architecture.lora))
        if not (on_all_hosts or hosts.is_lead()):
            return []
        plain = replace(self.architecture, lora=None)
        search = run_defaults(plain, format_of(self.config, self.tokenizer.special))
        pipeline = Pipeline(
            OpenedModel(plain, self.tokenizer, search, self.config, lambda: weights, list)
        )
        summarise = pipeline.summarise_on_all_hosts if on_all_hosts else pipeline.summarise
        requests = (Request(record.document, [], record.gaps) for record in records)
        return [summary.text for summary in summarise(requests, has_lists=False)]
