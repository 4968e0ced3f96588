"""A `Summarizer` loads a model once, and then takes documents to summaries."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, overload

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.examples import as_entities
from factsum_jax.corpus.row import MAX_DOCUMENT, check_text
from factsum_jax.decoding.pipeline import Pipeline, Request, Summary
from factsum_jax.decoding.search.settings import takes_generation_flags
from factsum_jax.entities.doubts import Doubts, warnings
from factsum_jax.entities.recognisers.recogniser import Recognisers
from factsum_jax.storage.paths import AnyPath

# A list of names, or one string with commas between them. With None, the model chooses.
Entities = str | Sequence[str] | None


class Summarizer:
    """Summarises with a run's folder, a model's folder or a hub name, as `factsum generate` does.

    A setting that is None comes from the run's config, or from the model's own files.
    """

    @takes_generation_flags
    def __init__(self, model: AnyPath, *, ner: Recognisers | None = None, **flags: Any) -> None:
        self._pipeline = Pipeline(model, ner, **flags)

    @property
    def settings(self) -> dict[str, Any]:
        """Returns the decoding settings in effect."""
        return self._pipeline.settings

    @overload
    def __call__(self, documents: str, entities: Entities = None) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(
        self, documents: Iterable[str], entities: Iterable[Entities] | None = None
    ) -> list[str]: ...

    def __call__(self, documents: Any, entities: Any = None) -> Any:
        """Returns a summary for a document, or a list of them for several."""
        if isinstance(documents, str):
            return self([documents], None if entities is None else [entities])[0]
        summaries = list(self.stream(documents, entities))
        for warning in _warnings(summaries):
            log.warning(warning)
        return [summary.text for summary in summaries]

    def stream(
        self, documents: Iterable[str], entities: Iterable[Entities] | None = None
    ) -> Iterator[Summary]:
        """Yields each summary with its details, in order, reading only a few batches ahead.

        For a JAENS model, `entities` may give each document the names that its summary is about.
        """
        for name, value in (
            ("documents", documents),
            ("entities", () if entities is None else entities),
        ):
            if isinstance(value, str | bytes | dict | set) or not isinstance(value, Iterable):
                raise InputError(f"{name} is not a list. Pass one, with an item for each document.")
        pipeline = self._pipeline
        rows = (
            Request(
                pipeline.recipe.clean_document(check_text(text, MAX_DOCUMENT, f"documents[{at}]")),
                pipeline.given_list(as_entities(names, f"entities[{at}]"), f"entities[{at}]"),
            )
            for at, (text, names) in enumerate(_paired(documents, entities))
        )
        return pipeline.summarise(rows, has_lists=entities is not None)


def _warnings(summaries: Sequence[Summary]) -> Iterator[str]:
    """Yields warnings that a caller who gets only the texts would otherwise miss."""
    if failed := sum(summary.failed for summary in summaries):
        names = ", ".join(name for summary in summaries for name in summary.unresolved)
        cause = f" The guard could not write around: {names}." if names else ""
        yield f"{failed:,} summary(ies) failed, and are empty.{cause}"
    if cut_off := sum(summary.hit_length_limit for summary in summaries):
        yield (
            f"{cut_off:,} summary(ies) hit the length limit, and may stop in the middle of a "
            "sentence. A higher max_length lets them end."
        )
    if cut := sum(summary.source_cut for summary in summaries):
        yield (
            f"{cut:,} document(s) were longer than the model reads, and were cut. A higher "
            "max_source_length reads more of them."
        )
    doubts = Doubts()
    for summary in summaries:
        doubts.add(summary.doubt)
    yield from warnings(doubts.described(), "{:,} of the guarded summaries".format, in_python=True)


def _paired(documents: Iterable[str], lists: Iterable[Any] | None) -> Iterator[tuple[str, Any]]:
    missing = object()
    rest = repeat(None) if lists is None else iter(lists)
    for document in documents:
        if (listed := next(rest, missing)) is missing:
            raise InputError("There are more documents than entity lists. Pass one for each.")
        yield document, listed
    if lists is not None and next(rest, missing) is not missing:
        raise InputError("There are more entity lists than documents. Pass one for each.")
