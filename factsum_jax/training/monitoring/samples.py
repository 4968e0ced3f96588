"""Shows a few validation summaries as training goes, with the names that their documents lack."""

import textwrap

from flax import nnx

from factsum_jax.console.errors import first_line
from factsum_jax.console.progress import log
from factsum_jax.distributed import hosts
from factsum_jax.records.record import Record
from factsum_jax.scoring.check import check
from factsum_jax.training.monitoring.summaries import Writer
from factsum_jax.training.monitoring.validation import ValidationSample

_SHOWN = 300  # A sample shows so many characters of its document.


class Samples:
    """Summarises the same documents at each validation. If that fails, training still goes on."""

    def __init__(self, writer: Writer, sample: ValidationSample) -> None:
        self._writer, self._sample = writer, sample
        self._count, self._can_check = writer.config.evaluation.samples, True

    def __call__(self, params: nnx.State) -> list[str]:
        """Returns a Markdown text for each sample, on host 0. Every host has to call it."""
        if not self._count:
            return []
        records, texts = self._sample.records(self._count), []
        try:
            summaries = self._writer.write(params, records, on_all_hosts=False)
            texts = list(map(self._described, records, summaries))
        except Exception as error:  # Above all, a model that is sharded may not fit one device.
            log.warning(f"No more sample summaries are logged: {first_line(error)}")
        self._count = hosts.gather(len(texts))[0]
        return texts

    def _described(self, record: Record, summary: str) -> str:
        fields = {
            "summary": summary,
            "unsupported": self._unsupported(record.document, summary),
            "reference": record.target(self._sample.examples.filtered).reference,
            f"document {record.id}": record.document[:_SHOWN]
            + "…" * (len(record.document) > _SHOWN),
        }
        # Indented, users' text is a block of code, in which no Markdown or HTML is read.
        lines = (" ".join(f"{name}: {text}".split()) for name, text in fields.items())
        wrapper = textwrap.TextWrapper(100, initial_indent=" " * 4, subsequent_indent=" " * 6)
        return "\n".join(map(wrapper.fill, lines))

    def _unsupported(self, document: str, summary: str) -> str:
        data = self._writer.config.data
        try:
            if self._can_check:
                found = check(
                    document, summary, ner=data.ner, types=data.types, glossary=data.glossary
                )
                return "; ".join(entity.text for entity in found.unsupported) or "(none)"
        except Exception as error:  # Training itself needs no recogniser, so it may not be here.
            log.warning(f"Sample summaries are logged unchecked: {first_line(error)}")
            self._can_check = False
        return "(not checked)"
