"""Runs a trained tagger on strings, or on a file for `factsum tagger tag`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import tee
from os import PathLike
from pathlib import Path
from typing import IO, Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar
from factsum_jax.corpus.reader import files_of, is_table, read_rows, starts_as_json
from factsum_jax.corpus.row import Id, check_text
from factsum_jax.corpus.source import MAX_LINE, ColumnNames, Reading, Source, reading_errors
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.recogniser import recogniser_files
from factsum_jax.kernels.startup import start_jax
from factsum_jax.storage.files import check_not_inputs, check_rows_path, json_line, text_writer
from factsum_jax.storage.paths import AnyPath, as_path
from factsum_jax.tagger import stored


class Tagger:
    """Loads a tagger's folder once, and finds the entities of strings."""

    def __init__(self, folder: AnyPath) -> None:
        self._model = stored.load(Path(folder))

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(self._model.spec.types)

    def __call__(self, text: str) -> list[Entity]:
        return next(self.stream([text]))

    def stream(self, texts: Iterable[str]) -> Iterator[list[Entity]]:
        """Yields each text's entities, in order. Many short texts go much faster this way."""
        if isinstance(texts, str):
            raise InputError("`stream` takes several texts. For one, call the tagger itself.")
        checked = (check_text(text, MAX_LINE, f"Text {at}") for at, text in enumerate(texts, 1))
        return self._model.stream(checked)


def tag_file(
    path: AnyPath,
    *,
    model: AnyPath,
    out: AnyPath | IO[str],
    columns: ColumnNames | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> dict[str, Any]:
    """Writes each text with its entities, as JSON Lines, to a file or a stream. Returns counts."""
    source, by_type, n = Source(path, Reading.of(columns, encoding, sheet)), Counter[str](), 0
    with ExitStack() as stack:
        if isinstance(out, str | PathLike):
            check_rows_path(as_path(out))
            check_not_inputs([as_path(out)], [*files_of(source), *recogniser_files(model)])
            out = stack.enter_context(text_writer(as_path(out)))
        start_jax()
        rows, ahead = tee(_texts(source))
        tagged = zip(rows, Tagger(model).stream(text for _, text in ahead), strict=True)
        for (key, text), entities in bar("Tagging", tagged, unit=" texts"):
            out.write(
                json_line({"id": key, "text": text, "entities": [e._asdict() for e in entities]})
            )
            by_type.update(entity.label for entity in entities)
            n += 1
        if not n:
            raise InputError(f"{source} is empty: it has no text. Check that it is the right file.")
    return {"n": n, "entities": by_type.total(), "by_type": dict(sorted(by_type.items()))}


def _texts(source: Source) -> Iterator[tuple[Id, str]]:
    """Yields a file's texts with their ids.

    In plain text each line is one, unstripped, so that offsets count from its start.
    """
    with reading_errors(source):
        if is_table(source) or starts_as_json(source):
            for row in read_rows(source, roles=["document"]):
                key = row.key("document", ["text", "document"])
                yield row.id(), row.document(key, MAX_LINE)
        else:
            yield from enumerate((line.removesuffix("\n") for line in source.pieces()), 1)
