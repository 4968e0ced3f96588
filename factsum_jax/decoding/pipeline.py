"""A `Pipeline` takes documents to summaries: it tokenises, decodes, guards and detokenises."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import tee
from os import fspath
from typing import Any, NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.recipe import load_recipe
from factsum_jax.decoding.engine.engines import engines_for
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.guard.review import GUARD_VERSION, Guard, GuardedTask
from factsum_jax.decoding.loading import OpenedModel, open_model
from factsum_jax.decoding.search.settings import resolve_search
from factsum_jax.distributed import hosts
from factsum_jax.entities.checker import RULES, EntityChecker
from factsum_jax.entities.doubts import OTHER_LANGUAGE, Doubt
from factsum_jax.entities.recognisers.recogniser import Recognisers, is_in_memory
from factsum_jax.kernels.choose import decoding_backend
from factsum_jax.kernels.device import Devices, decoding_rows, workers_per_device
from factsum_jax.kernels.startup import start_jax
from factsum_jax.pretrained.custom_files import custom_recognisers
from factsum_jax.pretrained.sources import check_prefix, chunking_for
from factsum_jax.pretrained.stand_ins import StandIns
from factsum_jax.records.preparing.covering_cut import LONGEST_CUT
from factsum_jax.records.preparing.digits import in_digits
from factsum_jax.records.target_format import Draft
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import GENERATION_FLAGS, Config
from factsum_jax.storage.paths import AnyPath

# A default minimum length applies only if the source is at least this many times that length.
_SOURCE_PER_MINIMUM = 2


class Request(NamedTuple):
    document: str  # Already cleaned by the model's recipe.
    preamble: list[int]  # A user's entity list, as `Pipeline.given_list` encodes it.
    gaps: Sequence[int] = ()  # Character offsets of the masked sentences, in pre-training data.


@dataclass(frozen=True)
class Summary:
    """Holds a summary's text, and any problems met in writing it."""

    text: str
    entities: list[str]  # The names that a JAENS model listed before the summary.
    blocked: list[str]  # Names and figures that the guard kept out.
    unresolved: list[str]  # Unsupported ones that made the guard drop the whole summary.
    hit_length_limit: bool  # If True, the text may stop in the middle of a sentence.
    source_cut: bool
    failed: bool  # Whether the text is empty, though its document is not.
    sentences_left_out: int  # Sentences that the guard dropped, as its last resort.
    not_judged: str | None  # Why the guard could not check the text: one of `doubts.CAUSES`.

    @property
    def doubt(self) -> Doubt | None:
        sample = self.text if self.not_judged == OTHER_LANGUAGE else ""
        return Doubt(self.not_judged, sample) if self.not_judged else None


class Pipeline:
    def __init__(
        self, model: AnyPath | OpenedModel, ner: Recognisers | None = None, **flags: Any
    ) -> None:
        """Loads a model. `flags` are the `GENERATION_FLAGS`. None keeps the model's default."""
        given = {GENERATION_FLAGS[name]: v for name, v in flags.items() if v is not None}
        asked = updated(Config(), given)
        start_jax()
        if isinstance(model, OpenedModel):
            self.name, self.model = model.config.model, model
        else:
            self.name, self.model = fspath(model), open_model(fspath(model))
        architecture, tokenizer = self.model.architecture, self.model.tokenizer
        layers = self.model.config.decoding, asked.decoding
        self.search = resolve_search(self.model.defaults, architecture, *layers)
        self.target_format, self._stand_ins = self.search.target_format, StandIns(tokenizer)
        is_forced = self.model.forces_min_length or asked.decoding.min_length is not None
        self._short_source = 0 if is_forced else _SOURCE_PER_MINIMUM * self.search.min_length

        config = updated(self.model.config, given)
        self.recipe = load_recipe(config.data.recipe)
        self._prefix, self._reads_digits = config.data.prefix or "", config.data.digits
        self._cut = config.data.max_source_length or architecture.usual_source
        if asked.data.chunk and not asked.data.max_source_length:  # --chunk raises the limit.
            self._cut = max(self._cut, LONGEST_CUT)
        check_prefix(tokenizer, self._cut, self._prefix)
        cut = replace(config.data, max_source_length=self._cut)
        self.chunking = chunking_for(cut, architecture, tokenizer.prefix_length(self._prefix))
        # A recogniser object has no version to compare, so its job cannot be resumed.
        self.may_resume = ner is None or not is_in_memory(ner)
        self._guard = None
        if config.decoding.guard:
            data = config.data
            checker = EntityChecker(data.ner if ner is None else ner, data.types, data.glossary)
            if ner is None and self.model.recogniser and custom_recognisers(data.ner):
                _check_unchanged(checker, self.model.recogniser, self.name)
            self._guard = Guard(checker, tokenizer, self.search, all_figures=data.types is None)
        elif ner is not None or given.keys() & {"data.types", "data.glossary"}:
            raise InputError("Only the guard uses a recogniser, types or a glossary. Add --guard.")

        usual = Devices.here().tuning.decoding_precision
        self._precision = usual if asked.precision == "auto" else asked.precision
        backend = decoding_backend(self._precision, architecture.attention_needs)
        engines = engines_for(architecture, self.model.read_params(), backend, self._cut)
        row_bytes = engines[0].row_bytes(self.search)
        # A backend that reads padding may lack a fused kernel, and so also hold whole attention
        # matrices in prefill, which `row_bytes` leaves out.
        known_bytes = None if backend.reads_padding else row_bytes
        rows = decoding_rows(self.search.beams, self._cut, known_bytes)
        self.engines = engines * workers_per_device(rows * row_bytes)  # One for each worker.
        self.batch_size = config.decoding.batch_size or rows * len(self.engines)

    @property
    def settings(self) -> dict[str, Any]:
        chunks = self.chunking
        return self.search.in_use() | {
            "prefix": self._prefix,
            "max_source_length": self._cut,
            **({"chunk": chunks.size, "chunk_overlap": chunks.overlap} if chunks else {}),
            "precision": self._precision,
            "guard": self._guard is not None,
        }

    def identity(self) -> list[Any]:
        """Returns a value that is equal for two pipelines only if they write the same text."""
        model = self.model
        parts = [
            model.identity(),
            repr(model.architecture),
            model.tokenizer.identity,
            model.config.data.recipe,
        ]
        versions = {"rules": RULES, "guard": GUARD_VERSION}
        guard = self._guard and [self._guard.checker.identity, self._guard.all_figures, versions]
        return [*parts, repr(self.search), self._short_source, self.settings, guard]

    def given_list(self, names: Sequence[str] | None, what: str) -> list[int]:
        """Encodes a user's entity list as the preamble that a summary must follow."""
        if names is None:
            return []
        if not self.target_format.lists_entities:
            raise InputError(f"{self.name} takes no entity lists: it was not trained with JAENS.")
        names = list(map(self._stand_ins.spelled, names))
        return self.target_format.encode_given(names, self.model.tokenizer, self._spare, what)

    def summarise(self, requests: Iterable[Request], has_lists: bool) -> Iterator[Summary]:
        """Yields the summaries in order. `has_lists` makes room for entity lists of the user's."""
        given_room = self.target_format.given_room(self._spare) if has_lists else 0
        search = replace(self.search, given_room=given_room)
        # Copy the stream of tasks, because `decode` reads several batches ahead of its results. The
        # second copy, `in_order`, supplies each result's document and whether that was cut.
        ahead, in_order = tee((*self.task(request), request.document) for request in requests)
        tasks = (task for task, *_ in ahead)
        review = self._guard.review if self._guard else None
        done = decode(self.engines, search, tasks, self.batch_size, self.chunking, review)
        for task, (_, is_cut, document) in zip(done, in_order, strict=True):
            yield self._summary(task, is_cut, document)

    def summarise_on_all_hosts(
        self, requests: Iterable[Request], has_lists: bool
    ) -> Iterator[Summary]:
        """Has each host write its share of the summaries, and yields them all on every host."""
        results = hosts.round_robin(
            lambda share: map(asdict, self.summarise(share, has_lists)), requests
        )
        return (Summary(**fields) for fields in results)

    @property
    def _spare(self) -> int:
        """Counts the decoder positions left for a preamble when the summary is at its longest."""
        return self.model.architecture.max_positions - self.search.max_length

    def _read(self, document: str, tokens: Sequence[int]) -> Draft:
        """Decodes a finished beam to text, and restores characters that the tokenizer lacks."""
        draft = self.target_format.parse(
            tokens, self.search.start_length, self.model.tokenizer, self.search
        )
        text, *names = (
            self._stand_ins.restored(t, document) for t in (draft.text, *draft.entities)
        )
        return draft._replace(text=text, entities=names)

    def _summary(self, task: Task, is_cut: bool, document: str) -> Summary:
        if guarded := task if isinstance(task, GuardedTask) else None:
            draft = guarded.best
        else:
            draft = self._read(document, task.candidates[0]) if task.candidates else Draft()
        return Summary(
            draft.text,
            [*draft.entities],
            blocked=guarded.blocked if guarded else [],
            unresolved=guarded.unresolved if guarded else [],
            hit_length_limit=draft.hit_length_limit,
            source_cut=is_cut,
            failed=bool(task.source) and not draft.text,
            sentences_left_out=guarded.sentences_left_out if guarded else 0,
            not_judged=guarded.doubt if guarded else None,
        )

    def task(self, request: Request) -> tuple[Task, bool]:
        """Tokenises a request, and says whether its document had to be cut."""
        document, preamble, gaps = request
        if not document.strip():
            return Task([]), False
        spelled = self._stand_ins.spelled
        text = in_digits(document).text if self._reads_digits and not gaps else document
        gaps = [len(spelled(document[:gap])) for gap in gaps]
        source = self.model.tokenizer.encode_source(spelled(text), self._cut, self._prefix, gaps)
        task = Task(source.ids, preamble)
        if self._guard:
            read = partial(self._read, document)
            task = GuardedTask(
                source.ids, preamble, guard=self._guard, document=document, read=read
            )
        task.has_minimum = source.cut or len(source.spans) >= self._short_source
        return task, source.cut


def _check_unchanged(checker: EntityChecker, version: str, model: str) -> None:
    """Refuses a recogniser that a run names by its path, if that now leads to another file."""
    found = checker.recogniser.identity
    # The stored version may end in " + " and a glossary's version, which is ignored here.
    if not f"{version} + ".startswith(f"{found['version']} + "):
        raise InputError(
            f"{found['name']} is not the recogniser that {model} was trained with: it has changed, "
            "or is another file of that name. Name the one that the guard is to use with --ner."
        )
