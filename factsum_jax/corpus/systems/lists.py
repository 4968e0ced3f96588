"""Makes examples from Python lists, with the checks that rows from a file get."""

from collections.abc import Iterable, Mapping
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.examples import Entry, ScoringExample, identity_of
from factsum_jax.corpus.row import MAX_DOCUMENT, MAX_SUMMARY, check_text
from factsum_jax.corpus.systems.groups import as_label
from factsum_jax.corpus.texts import is_absent


def entries_of(
    documents: Iterable[Any],
    hypotheses: Iterable[Any],
    references: Iterable[Any] | None,
    by: Iterable[Any] | None,
) -> tuple[list[str], list[Entry]]:
    """Returns the systems' names, and the entries, whose ids count from 1."""
    texts = _column("documents", documents, None)
    if isinstance(hypotheses, Mapping):
        labels = {str(name): f"hypotheses[{name!r}]" for name in hypotheses}
        given = list(hypotheses.values())
    else:
        labels, given = {"hypotheses": "hypotheses"}, [hypotheses]
    systems = {n: _column(n, g, len(texts)) for n, g in zip(labels.values(), given, strict=True)}
    if not texts or not systems:
        raise InputError("There is nothing to score. Pass at least one document and hypothesis.")
    targets = None if references is None else _column("references", references, len(texts))
    groups = [None] * len(texts) if by is None else map(as_label, _column("by", by, len(texts)))
    examples = [
        ScoringExample(
            at + 1,
            check_text(document, MAX_DOCUMENT, f"documents[{at}]"),
            _references(targets and targets[at], f"references[{at}]"),
            [_summary(column[at], f"{label}[{at}]") for label, column in systems.items()],
        )
        for at, document in enumerate(texts)
    ]
    return list(labels), [
        Entry(example, [""] * len(systems), identity_of(example.document), group)
        for example, group in zip(examples, groups, strict=True)
    ]


def _references(value: object, what: str) -> list[str]:
    texts = (
        _summary(item, what) for item in (value if isinstance(value, list | tuple) else [value])
    )
    return [text for text in texts if text.strip()]


def _summary(value: object, what: str) -> str:
    return "" if is_absent(value) else check_text(value, MAX_SUMMARY, what)


def _column(name: str, values: Iterable[Any], rows: int | None) -> list[Any]:
    if isinstance(values, str | Mapping | set):
        kind = "one string" if isinstance(values, str) else f"a {type(values).__name__}"
        raise InputError(f"{name} is {kind}. Pass a list, with a string for each example.")
    column = list(values)
    if rows is not None and len(column) != rows:
        raise InputError(f"There are {rows} documents but {len(column)} {name}. Pass one for each.")
    return column
