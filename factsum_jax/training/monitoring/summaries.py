"""Generates validation summaries during training, as `generate` would from a checkpoint."""

import gc
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
from flax import nnx

from factsum_jax.console.errors import first_line
from factsum_jax.console.progress import log
from factsum_jax.decoding.loading import OpenedModel
from factsum_jax.decoding.pipeline import Pipeline, Request
from factsum_jax.decoding.search.settings import run_defaults
from factsum_jax.distributed import hosts
from factsum_jax.models.lora import merged
from factsum_jax.records.record import Record
from factsum_jax.scoring.check import check
from factsum_jax.scoring.score import score
from factsum_jax.training.monitoring.validation import ValidationSample
from factsum_jax.training.setup.resolve import Run

METRICS = ("precision_source", "recall_target", "entity_f1", "rouge1")
_SHOWN = 300  # A sample shows this many characters of its document.


class SummaryMonitor:
    """Scores the summaries and shows a few. All hosts must call it, to gather sharded weights."""

    def __init__(self, run: Run, sample: ValidationSample) -> None:
        self._run, self._sample, self._can_check = run, sample, True
        self._count, self._tokenizer = run.config.evaluation.samples, run.model.tokenizer
        self._checker = {key: getattr(run.config.data, key) for key in ("ner", "types", "glossary")}

    def metrics(self, params: nnx.State) -> dict[str, Any]:
        """Returns `METRICS` if `evaluation.best` is one of them. Otherwise it saves the time."""
        if (config := self._run.config).evaluation.best not in METRICS:
            return {}
        records = self._sample.records(self._sample.count)
        texts = self.write(params, records, on_all_hosts=True)
        documents, references = [r.document for r in records], list(map(self._reference, records))
        result = score(documents, texts, references, resamples=0, **self._checker)
        found = result[config.data.matcher] | result["rouge"]
        metrics = {name: found[name.removeprefix("entity_")] for name in METRICS}
        shown = (f"{name} {value:.1%}" for name, value in metrics.items() if value is not None)
        log.info(f"  Its summaries: {', '.join(shown)}")
        return metrics

    def samples(self, params: nnx.State) -> list[str]:
        """Returns a Markdown text for each sample, on host 0. A failure only ends the samples."""
        if not self._count:
            return []
        records, texts = self._sample.records(self._count), []
        try:
            summaries = self.write(params, records, on_all_hosts=False)
            texts = list(map(self._markdown, records, summaries))
        except Exception as error:  # For example, a sharded model may not fit on one device.
            log.warning(f"No more sample summaries are logged: {first_line(error)}")
        self._count = hosts.gather(len(texts))[0]
        return texts

    def write(self, params: nnx.State, records: Sequence[Record], on_all_hosts: bool) -> list[str]:
        """Summarises the records' documents, on all hosts together or on host 0 alone."""
        try:
            return self._write(params, records, on_all_hosts)
        finally:
            gc.collect()  # Reference cycles in Flax hold the engine's copy of the weights.

    def _write(self, params: nnx.State, records: Sequence[Record], on_all_hosts: bool) -> list[str]:
        run = self._run
        # The engine modifies the tree that it is given, so it gets a new one.
        weights = jax.tree.map(hosts.whole, merged(params, run.architecture.lora))
        if not (on_all_hosts or hosts.is_lead()):
            return []
        plain = replace(run.architecture, lora=None)
        search = run_defaults(plain, run.training.target_format)
        model = OpenedModel(plain, self._tokenizer, search, run.config, lambda: weights, list)
        pipeline = Pipeline(model)
        summarise = pipeline.summarise_on_all_hosts if on_all_hosts else pipeline.summarise
        requests = (Request(record.document, [], record.gaps) for record in records)
        return [summary.text for summary in summarise(requests, has_lists=False)]

    def _reference(self, record: Record) -> str:
        return record.target(self._sample.examples.filtered).reference

    def _markdown(self, record: Record, summary: str) -> str:
        document = record.document
        fields = {
            "summary": summary,
            "unsupported": self._unsupported(document, summary),
            "reference": self._reference(record),
            f"document {record.id}": document[:_SHOWN] + "…" * (len(document) > _SHOWN),
        }
        # Indenting makes a code block, so that no Markdown or HTML in the text is rendered.
        lines = (" ".join(f"{name}: {text}".split()) for name, text in fields.items())
        wrapper = textwrap.TextWrapper(100, initial_indent=" " * 4, subsequent_indent=" " * 6)
        return "\n".join(map(wrapper.fill, lines))

    def _unsupported(self, document: str, summary: str) -> str:
        try:
            if self._can_check:
                found = check(document, summary, **self._checker)
                return "; ".join(entity.text for entity in found.unsupported) or "(none)"
        except Exception as error:  # Training needs no recogniser, so it may not be installed.
            log.warning(f"Sample summaries are logged unchecked: {first_line(error)}")
            self._can_check = False
        return "(not checked)"
