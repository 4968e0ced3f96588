"""`factsum score`: the entity metrics and ROUGE of any systems' summaries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import tee
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.garbage import collect_less_often
from factsum_jax.console.progress import bar, log
from factsum_jax.corpus import markers
from factsum_jax.corpus.examples import Entry, ScoringExample
from factsum_jax.corpus.lists import entries_of
from factsum_jax.corpus.source import ColumnNames, Reading, Source
from factsum_jax.corpus.systems.groups import NO_GROUP, Grouping
from factsum_jax.corpus.systems.join import Joined, join, sort_files
from factsum_jax.distributed.apache_beam import BeamRunner
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.entities.checker import RULES, checker_files
from factsum_jax.entities.doubts import warnings_about
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.written import Written
from factsum_jax.entities.recognisers.recogniser import Recognisers, is_in_memory
from factsum_jax.entities.types import Types, listed
from factsum_jax.scoring import tables
from factsum_jax.scoring.details import DETAILS, VERDICTS, details, details_writer, verdict_row
from factsum_jax.scoring.report.page import page
from factsum_jax.scoring.report.worst import Worst
from factsum_jax.scoring.results import Result, results
from factsum_jax.scoring.row_scorer import RowScorer, ScoredSummary
from factsum_jax.scoring.totals import FileTotals
from factsum_jax.settings.schema import DataConfig
from factsum_jax.storage.files import check_not_inputs, text_writer
from factsum_jax.storage.paths import AnyPath, as_path

_MAX_RESAMPLES = 100_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """Holds the keyword arguments that `score` and `score_file` share."""

    ner: Recognisers = DataConfig.ner
    types: Types | None = None
    glossary: AnyPath | None = None
    clean: bool = True
    rouge: bool = True
    split_sentences: bool = True
    resamples: int = 1000
    seed: int = 0
    details: AnyPath | None = None
    verdicts: AnyPath | None = None
    report: AnyPath | None = None
    beam: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.resamples <= _MAX_RESAMPLES:
            raise InputError(f"resamples is {self.resamples}. Make it 0 to {_MAX_RESAMPLES:,}.")
        if self.seed < 0:
            raise InputError(f"seed is {self.seed}. Make it 0 or more.")
        if self.types is not None:
            listed(self.types)
        if len({path.resolve() for path in self.outputs}) < len(self.outputs):
            raise InputError("Two of details, verdicts and report are one file. Name one for each.")
        if self.beam is not None and is_in_memory(self.ner):
            raise InputError("Beam's workers load recognisers by name. Give ner a name or a path.")
        check_not_inputs(self.outputs, checker_files(self.ner, self.glossary))

    @property
    def outputs(self) -> list[Path]:
        paths = self.details, self.verdicts, self.report
        return [as_path(path) for path in paths if path is not None]


class InputFacts(NamedTuple):
    """Holds what was learnt in reading the input, for the result to report."""

    names: Sequence[str]  # Of the systems.
    grouping: Grouping | None
    reference_list: str | None  # What a list in a reference's field was taken to hold.
    left_out: dict[str, int]  # By file.
    notes: Sequence[str] = ()  # What the user has been told about how the files were read.


def score(
    documents: Iterable[str],
    hypotheses: Iterable[str] | Mapping[str, Iterable[str]],
    references: Iterable[str | Sequence[str] | None] | None = None,
    *,
    by: Iterable[Any] | None = None,
    **options: Any,
) -> Result:
    """Scores lists of strings. `hypotheses` may map several systems' names to their lists.

    `by` has each row's group. The options are `ner`, `types`, `glossary`, `clean`, `rouge`,
    `split_sentences`, `resamples`, `seed`, `details`, `verdicts`, `report` and `beam`.
    """
    names, entries = entries_of(documents, hypotheses, references, by)
    has_lists = any(len(entry.example.references) > 1 for entry in entries)
    grouping = None if by is None else Grouping.of("group", (str(e.group) for e in entries))
    facts = InputFacts(names, grouping, "references" if has_lists else None, {})
    return _score(entries, Options(**options), facts)


def score_file(
    path: AnyPath | Sequence[AnyPath],
    *,
    documents: AnyPath | None = None,
    references: AnyPath | None = None,
    common_ids: bool = False,
    by: str | None = None,
    columns: ColumnNames | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    reference_list: str = "references",
    shared_text: str | None = None,
    **options: Any,
) -> Result:
    """Scores a file of summaries, or several side by side. `by` names a column to group them by.

    The options are those of `score`.
    """
    settings = Options(**options)
    reading = Reading.of(columns, encoding, sheet, reference_list, shared_text)
    paths = [path] if isinstance(path, str | PathLike) else path
    shared = [
        None if given is None else Source(given, reading) for given in (documents, references)
    ]
    files = sort_files([Source(given, reading) for given in paths], *shared)
    joined = join(*files, common_ids, by)
    check_not_inputs(settings.outputs, joined.paths())
    has_lists = any(table.has_reference_lists for table in joined.tables)
    notes = [line for table in joined.tables for line in table.source.notes.said]
    grouping = Grouping.of(by, (g for table in joined.tables for g in table.groups)) if by else None
    read_as = reference_list if has_lists else None
    facts = InputFacts(joined.names, grouping, read_as, joined.left_out, notes)
    return _score(joined, settings, facts)


def _score(entries: Joined | list[Entry], options: Options, facts: InputFacts) -> Result:
    collect_less_often()
    judge = RowScorer(
        options.ner,
        options.types,
        options.glossary,
        options.clean,
        options.rouge,
        options.split_sentences,
    )
    counted, worst = FileTotals(facts.names), Worst(facts.names)
    with ExitStack() as files:  # Opened first, so that a bad path costs no time.
        write_detail, write_verdict = (
            files.enter_context(details_writer(as_path(path), fields)) if path else None
            for path, fields in ((options.details, DETAILS), (options.verdicts, VERDICTS))
        )
        report = options.report and files.enter_context(text_writer(as_path(options.report)))
        for entry, summaries in _judged(entries, judge, options, facts):
            counted.add(entry, summaries)
            for (name, judged), given in zip(summaries, entry.example.hypotheses, strict=True):
                if report:
                    worst.consider(entry, name, judged)
                if write_detail or write_verdict:
                    about = entry, name, judged, given, _origin(given, judged, options.clean)
                    if write_detail:
                        for row in details(*about):
                            write_detail(row)
                    if write_verdict:
                        write_verdict(verdict_row(*about))
        common, compared = _result(counted, judge.checker().identity, options, facts)
        if report:
            report.write(page(common | compared, worst, facts.notes))
    for line in tables.warnings(compared["systems"]):
        log.warning(f"Warning: {line}")
    return common | (compared if len(facts.names) > 1 else compared["systems"][facts.names[0]])


def _judged(
    entries: Joined | list[Entry], judge: RowScorer, options: Options, facts: InputFacts
) -> Iterator[tuple[Entry, list[tuple[str, ScoredSummary]]]]:
    """Yields each entry, in its group, with the summary of each system that answered."""

    def read() -> Iterator[Entry]:
        for entry in entries:
            example = _without_markers(entry.example) if options.clean else entry.example
            group = facts.grouping and facts.grouping.labels[entry.group or NO_GROUP]
            yield entry._replace(example=example, group=group)

    rows = len(entries)
    if options.beam is None:
        in_order, ahead = tee(read())
        examples, here_only = (entry.example for entry in ahead), is_in_memory(options.ner)
        judged = map_chunks(judge, examples, ScoringExample.characters, here_only, may_fork=True)
    else:  # The entries are read twice, since all are handed over before any comes back.
        judge.checker()  # A bad recogniser should not wait for a worker.
        examples = (entry.example for entry in read())
        plain = BeamRunner(options.beam).map_chunks(judge.of_plain, examples, rows)
        in_order, judged = (
            read(),
            ([ScoredSummary.from_plain(one) for one in each] for each in plain),
        )
    for entry, each in bar("Scoring", zip(in_order, judged, strict=True), total=rows, unit=" rows"):
        answered = (
            (n, e) for n, e in zip(facts.names, entry.endings, strict=True) if e is not None
        )
        yield entry, [(n, one.ended(e)) for (n, e), one in zip(answered, each, strict=True)]


def _result(
    counted: FileTotals, recogniser: Result, options: Options, facts: InputFacts
) -> tuple[Result, Result]:
    """Returns what holds for all the systems, and their own results side by side."""
    # A function's labels are known only from what it has found.
    found = sorted({label for each in counted.totals.values() for label in each.labels("paper")})
    types = list(dict.fromkeys([*recogniser["types"], *found]))
    compared = results(counted.totals, types, facts.grouping, options.resamples, options.seed)
    for name, system in compared["systems"].items():
        system["warnings"] = _warnings(name, system)
    common = {
        **counted.rows,
        "documents": len(counted.documents),
        "has_references": counted.rows["without_reference"] < counted.rows["n"],
        "left_out": facts.left_out,
        "reference_list": facts.reference_list,
        "sentences_split": options.split_sentences,
        "cleaned": options.clean,
        "by": facts.grouping and facts.grouping.column,
        "recogniser": recogniser | {"types": types},
        "rules": RULES,
        "bootstrap": {
            "resamples": options.resamples,
            "seed": options.seed,
            "level": tables.LEVEL,
        },
    }
    return common, compared


def _origin(given: str, judged: ScoredSummary, clean: bool) -> PlainText:
    """Maps a judged summary's offsets to the given one. Only a cleaned one is read again."""
    return Written.of(given).origin if clean and judged.looks_like_chat else PlainText(given)


def _without_markers(example: ScoringExample) -> ScoringExample:
    texts = map(markers.removed, example.references)
    return example._replace(references=[text for text in texts if text.strip()])


def _warnings(name: str, system: Result) -> list[str]:
    """Says why some of a system's summaries could not be checked, and what to do about it."""
    stopped, lines = system["stopped"], warnings_about(system["cannot_judge"], name)
    if system["empty_hypotheses"] == system["summaries"]:
        lines = [f"All the summaries of {name} are empty. Check --hypothesis-column."]
        lines *= bool(stopped["empty"])
    if failed := stopped["failed"]:
        lines.append(
            f"{failed:,} of the requests of {name} failed or were refused. Run them again."
        )
    if cut_off := stopped["cut_off"]:
        lines.append(
            f"{cut_off:,} of the summaries of {name} were cut off. Allow the model more tokens."
        )
    return lines
