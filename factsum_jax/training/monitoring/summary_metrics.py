"""Scores the summaries that a model in training writes for the validation sample."""

from typing import Any

from flax import nnx

from factsum_jax.console.progress import log
from factsum_jax.scoring.score import score
from factsum_jax.training.monitoring.summaries import Writer
from factsum_jax.training.monitoring.validation import ValidationSample

METRICS = ("precision_source", "recall_target", "entity_f1", "rouge1")


def score_summaries(writer: Writer, sample: ValidationSample, params: nnx.State) -> dict[str, Any]:
    """Generates and scores summaries, if the best checkpoint is chosen by one of their metrics.

    Otherwise it returns nothing, because generating is slow.
    """
    if (config := writer.config).evaluation.best not in METRICS:
        return {}
    records = sample.records(sample.count)
    texts = writer.write(params, records, on_all_hosts=True)
    result = score(
        [record.document for record in records],
        texts,
        [record.target(sample.examples.filtered).reference for record in records],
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
