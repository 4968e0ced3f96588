"""`factsum score`: the entity metrics and ROUGE of any systems' summaries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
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
from factsum_jax.corpus.source import ColumnNames, Reading, Source
from factsum_jax.corpus.systems.groups import NO_GROUP, Grouping
from factsum_jax.corpus.systems.join import Joined, join, sort_files
from factsum_jax.corpus.systems.lists import entries_of
from factsum_jax.distributed.apache_beam import BeamRunner
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.entities.checker import RULES, checker_files
from factsum_jax.entities.recognisers.recogniser import Recognisers, is_in_memory
from factsum_jax.entities.types import Types, listed
from factsum_jax.scoring.details import summary_writer
from factsum_jax.scoring.report.page import page
from factsum_jax.scoring.report.worst import Worst
from factsum_jax.scoring.results import results
from factsum_jax.scoring.row_scorer import BySystem, RowScorer, ScoredSummary
from factsum_jax.scoring.tables import LEVEL, Result, warnings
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
    """Holds what reading the input showed, for the result to report."""

    names: Sequence[str]  # Of the systems.
    grouping: Grouping | None
    reference_list: str | None  # How lists of references were read, if there were any.
    left_out: dict[str, int]  # The number of rows left out of each file.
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
    """Scores each row, adds up the totals, and writes the files that the options ask for."""
    collect_less_often()
    entity_options = options.ner, options.types, options.glossary
    scorer = RowScorer(*entity_options, options.clean, options.rouge, options.split_sentences)
    totals, worst = FileTotals(facts.names), Worst(facts.names)
    with (  # The files are opened first, so that a bad path costs no time.
        summary_writer(options.details, options.verdicts, options.clean) as write_lines,
        text_writer(as_path(options.report)) if options.report else nullcontext() as report,
    ):
        for entry, summaries in _scored_rows(entries, scorer, options, facts):
            totals.add(entry, summaries)
            write_lines(entry, summaries)
            if report:
                worst.add(entry, summaries)
        result = _result(totals, scorer.checker().identity, options, facts)
        if report:
            report.write(page(result, worst, facts.notes))
    for line in warnings(result["systems"]):
        log.warning(f"Warning: {line}")
    if len(facts.names) == 1:  # A single system's metrics stand at the top level.
        del result["ranking"], result["differences"]
        result |= result.pop("systems")[facts.names[0]]
    return result


def _scored_rows(
    entries: Joined | list[Entry], scorer: RowScorer, options: Options, facts: InputFacts
) -> Iterator[tuple[Entry, BySystem]]:
    """Runs `scorer` on all cores or on Beam, and yields each entry with its scored summaries."""

    def read() -> Iterator[Entry]:
        for entry in entries:
            example = _without_markers(entry.example) if options.clean else entry.example
            group = facts.grouping and facts.grouping.labels[entry.group or NO_GROUP]
            yield entry._replace(example=example, group=group)

    rows = len(entries)
    if options.beam is None:
        in_order, ahead = tee(read())
        examples, here_only = (entry.example for entry in ahead), is_in_memory(options.ner)
        scored = map_chunks(scorer, examples, ScoringExample.characters, here_only, may_fork=True)
    else:  # The entries are read twice, since Beam takes all of them before it returns any.
        scorer.checker()  # A bad recogniser should fail here, and not on a worker.
        in_order, examples = read(), (entry.example for entry in read())
        as_json = BeamRunner(options.beam).map_chunks(scorer.score_json, examples, rows)
        scored = (list(map(ScoredSummary.from_json, row)) for row in as_json)
    for entry, row in bar("Scoring", zip(in_order, scored, strict=True), total=rows, unit=" rows"):
        endings = zip(facts.names, entry.endings, strict=True)
        answered = [(name, ending) for name, ending in endings if ending is not None]
        yield entry, [(name, one.ended(e)) for (name, e), one in zip(answered, row, strict=True)]


def _without_markers(example: ScoringExample) -> ScoringExample:
    texts = map(markers.removed, example.references)
    return example._replace(references=[text for text in texts if text.strip()])


def _result(totals: FileTotals, recogniser: Result, options: Options, facts: InputFacts) -> Result:
    """Builds the result: the row counts and settings, and then every system's metrics."""
    # If the recogniser is a function, its labels are known only from what it has found.
    types = list(dict.fromkeys([*recogniser["types"], *totals.labels("paper")]))
    return {
        **totals.rows,
        "documents": len(totals.documents),
        "has_references": totals.rows["without_reference"] < totals.rows["n"],
        "left_out": facts.left_out,
        "reference_list": facts.reference_list,
        "sentences_split": options.split_sentences,
        "cleaned": options.clean,
        "by": facts.grouping and facts.grouping.column,
        "recogniser": recogniser | {"types": types},
        "rules": RULES,
        "bootstrap": {"resamples": options.resamples, "seed": options.seed, "level": LEVEL},
        **results(totals, types, facts.grouping, options.resamples, options.seed),
    }
