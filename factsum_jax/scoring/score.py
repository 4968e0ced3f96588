"""`factsum score`: the entity metrics and ROUGE of any systems' summaries."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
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
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.corpus.lists import examples_of
from factsum_jax.corpus.source import ColumnNames, Reading, Source
from factsum_jax.corpus.systems import join, sort_files
from factsum_jax.distributed.apache_beam import BeamRunner
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.entities.doubts import warnings_about
from factsum_jax.entities.examiner import RULES, examiner_files
from factsum_jax.entities.recognisers.recogniser import Recognisers, is_in_memory
from factsum_jax.entities.types import Types, listed
from factsum_jax.scoring import tables
from factsum_jax.scoring.details import details, details_writer
from factsum_jax.scoring.judging import Judge, Judged
from factsum_jax.scoring.report.page import page
from factsum_jax.scoring.report.worst import Worst
from factsum_jax.scoring.totals import Result, Totals, length_group, results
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
    clean: bool = False
    rouge: bool = True
    split_sentences: bool = False
    resamples: int = 1000
    seed: int = 0
    details: AnyPath | None = None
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
            raise InputError(f"{self.report} is both the report and the details. Name two files.")
        if self.beam is not None and is_in_memory(self.ner):
            raise InputError("Beam's workers load recognisers by name. Give ner a name or a path.")
        check_not_inputs(self.outputs, examiner_files(self.ner, self.glossary))

    @property
    def outputs(self) -> list[Path]:
        return [as_path(path) for path in (self.details, self.report) if path is not None]


class InputFacts(NamedTuple):
    """Holds what was learnt in reading the input, for the result to report."""

    left_out: dict[str, int]  # By file.
    failed_requests: dict[str, int]  # By system.
    reference_list: str | None  # What a list in a reference's field was taken to hold.
    notes: Sequence[str] = ()  # What the user has been told about how the files were read.


def score(
    documents: Iterable[str],
    hypotheses: Iterable[str] | Mapping[str, Iterable[str]],
    references: Iterable[str | Sequence[str] | None] | None = None,
    **options: Any,
) -> Result:
    """Scores lists of strings. `hypotheses` may map several systems' names to their lists.

    The options are `ner`, `types`, `glossary`, `clean`, `rouge`, `split_sentences`, `resamples`,
    `seed`, `details`, `report` and `beam`.
    """
    names, examples = examples_of(documents, hypotheses, references)
    has_lists = any(len(example.references) > 1 for example in examples)
    facts = InputFacts({}, {}, "references" if has_lists else None)
    return _score(examples, len(examples), names, Options(**options), facts)


def score_file(
    path: AnyPath | Sequence[AnyPath],
    *,
    documents: AnyPath | None = None,
    references: AnyPath | None = None,
    common_ids: bool = False,
    columns: ColumnNames | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    reference_list: str = "references",
    **options: Any,
) -> Result:
    """Scores a file of summaries, or several side by side. The options are those of `score`."""
    settings, reading = Options(**options), Reading.of(columns, encoding, sheet, reference_list)
    paths = [path] if isinstance(path, str | PathLike) else path
    shared = [
        None if given is None else Source(given, reading) for given in (documents, references)
    ]
    joined = join(*sort_files([Source(given, reading) for given in paths], *shared), common_ids)
    check_not_inputs(settings.outputs, joined.paths())
    has_lists = any(table.has_reference_lists for table in joined.tables)
    notes = [line for table in joined.tables for line in table.source.notes.said]
    read_as = reference_list if has_lists else None
    facts = InputFacts(joined.left_out, joined.failed_requests(), read_as, notes)
    return _score(joined, len(joined.keys), joined.names, settings, facts)


def _score(
    given: Iterable[ScoringExample],
    rows: int,
    names: Sequence[str],
    options: Options,
    facts: InputFacts,
) -> Result:
    def read() -> Iterable[ScoringExample]:
        return map(_without_markers, given) if options.clean else given

    collect_less_often()
    judge = Judge(
        options.ner,
        options.types,
        options.glossary,
        options.clean,
        options.rouge,
        options.split_sentences,
    )
    totals, worst = {name: Totals() for name in names}, Worst(names)
    counts = Counter(empty_documents=0, without_reference=0, marked_references=0)
    with ExitStack() as outputs:  # Opened first, so that a bad path costs no time.
        write = options.details and outputs.enter_context(details_writer(as_path(options.details)))
        report = options.report and outputs.enter_context(text_writer(as_path(options.report)))

        if options.beam is None:
            examples, ahead = tee(read())
            here_only = is_in_memory(options.ner)
            judged = map_chunks(judge, ahead, ScoringExample.characters, here_only, may_fork=True)
        else:  # The examples are read twice, since all are handed over before any comes back.
            judge.examiner()  # A bad recogniser should not wait for a worker.
            plain = BeamRunner(options.beam).map_chunks(judge.of_plain, read(), rows)
            examples = iter(read())
            judged = ([Judged.from_plain(one) for one in each] for each in plain)
        for example, summaries in bar(
            "Scoring", zip(examples, judged, strict=True), total=rows, unit=" rows"
        ):
            counts["empty_documents"] += not example.document.strip()
            counts["without_reference"] += not example.references
            counts["marked_references"] += any(map(markers.MARKER.search, example.references))
            length = length_group(example.document)
            for name, summary in zip(names, summaries, strict=True):
                totals[name].add(summary, length, bool(example.references))
                if report:
                    worst.consider(example, name, summary)
                if write:
                    for row in details(example, name, summary):
                        write(row)

        recogniser = judge.examiner().identity
        # A function's labels are known only from what it has found.
        found = sorted({label for each in totals.values() for label in each.labels("paper")})
        recogniser["types"] = list(dict.fromkeys([*recogniser["types"], *found]))
        systems, differences = results(totals, recogniser["types"], options.resamples, options.seed)
        for name, system in systems.items():
            system["failed_requests"] = facts.failed_requests.get(name, 0)
            system["warnings"] = _warnings(
                name, system, rows, options.clean, counts["marked_references"]
            )
        common = {
            "n": rows,
            **counts,
            "has_references": counts["without_reference"] < rows,
            "left_out": facts.left_out,
            "reference_list": facts.reference_list,
            "sentences_split": options.split_sentences,
            "cleaned": options.clean,
            "recogniser": recogniser,
            "rules": RULES,
            "bootstrap": {
                "resamples": options.resamples,
                "seed": options.seed,
                "level": tables.LEVEL,
            },
        }
        compared = common | {"systems": systems, "differences": differences}
        if report:
            report.write(page(compared, worst, facts.notes))
    for line in tables.warnings(systems):
        log.warning(f"Warning: {line}")
    return compared if len(names) > 1 else common | systems[names[0]]


def _without_markers(example: ScoringExample) -> ScoringExample:
    texts = map(markers.removed, example.references)
    return example._replace(references=[text for text in texts if text.strip()])


def _warnings(
    name: str, system: Result, rows: int, is_cleaned: bool, marked_references: int
) -> list[str]:
    """Says why a system's figures may not mean what they seem to."""
    lines = warnings_about(system["cannot_judge"], name)
    if system["empty_hypotheses"] == rows:
        lines = [f"All the summaries of {name} are empty. Check --hypothesis-column."]
    if (chatty := system["chat_like_hypotheses"]) and not is_cleaned:
        lines.append(
            f"{chatty:,} of the summaries of {name} hold Markdown, reasoning, a preamble or a "
            "marker such as <n> or </s>, which is scored as it stands. Pass --clean to remove it."
        )
    if marked_references:
        lines.append(
            f"{marked_references:,} row(s) have a marker such as <n> or </s> in a reference. Pass "
            "--clean to remove it."
        )
    if failed := system["failed_requests"]:
        lines.append(
            f"{failed:,} of the requests of {name} failed, and count as empty summaries. Run them "
            "again, or remove their rows and pass --common-ids."
        )
    return lines
