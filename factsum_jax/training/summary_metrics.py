"""Scores the summaries that a model in training writes for the validation sample."""

import gc
from dataclasses import replace
from typing import Any

import jax
from flax import nnx

from factsum_jax.console.progress import log
from factsum_jax.decoding.loading import OpenedModel
from factsum_jax.decoding.pipeline import Pipeline, Request
from factsum_jax.decoding.settings import run_defaults
from factsum_jax.distributed import hosts
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.lora import merged
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.scoring.score import score
from factsum_jax.settings.schema import Config
from factsum_jax.training.validation import ValidationSample

METRICS = ("precision_source", "recall_target", "entity_f1", "rouge1")


def score_summaries(
    config: Config,
    architecture: Architecture,
    tokenizer: Tokenizer,
    sample: ValidationSample,
    params: nnx.State,
) -> dict[str, Any]:
    """Generates and scores summaries, if the best checkpoint is chosen by one of their metrics.

    Otherwise it returns nothing, because generating is slow.
    """
    if config.evaluation.best not in METRICS:
        return {}
    examples, search = sample.examples, run_defaults(architecture, sample.examples.target_format)
    records = examples.records.read(examples.record_indices[sample.chosen])
    # The engine takes over the tree that it is given, so it gets a new one of the same arrays.
    own = lambda: jax.tree.map(hosts.whole, merged(params, architecture.lora))
    pipeline = Pipeline(
        OpenedModel(replace(architecture, lora=None), tokenizer, search, config, own, list)
    )
    requests = (Request(record.document, [], record.gaps) for record in records)
    texts = [s.text for s in pipeline.summarise_on_all_hosts(requests, has_lists=False)]
    del pipeline
    gc.collect()  # Cycles in Flax hold the engine's weights, and the next step needs their room.
    result = score(
        [record.document for record in records],
        texts,
        [record.target(examples.filtered).reference for record in records],
        ner=config.data.ner,
        types=config.data.types,
        glossary=config.data.glossary,
        resamples=0,
    )
    found = result[config.data.matcher] | result["rouge"]
    metrics = {name: found[name.removeprefix("entity_")] for name in METRICS}
    shown = (f"{name} {value:.1%}" for name, value in metrics.items() if value is not None)
    log.info(f"  Its summaries: {', '.join(shown)}")
    return metrics
