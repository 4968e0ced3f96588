"""From documents to summaries: a loaded model with its settings, its tokenizer and the guard."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import tee
from os import fspath
from typing import Any, NamedTuple

import jax

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.recipe import load_recipe
from factsum_jax.decoding.continuous_batching import Task, decode
from factsum_jax.decoding.drafts import Draft, read_draft
from factsum_jax.decoding.engine import Engine
from factsum_jax.decoding.guard import Guard, GuardedTask
from factsum_jax.decoding.loading import OpenedModel, open_model
from factsum_jax.decoding.rules import Search
from factsum_jax.decoding.settings import NAMES, overridden
from factsum_jax.distributed import hosts
from factsum_jax.distributed.mesh import data_mesh
from factsum_jax.entities.jaens import JOINER, MAX_LIST, entity_list
from factsum_jax.entities.recognisers.recogniser import load_recogniser
from factsum_jax.kernels.machine import mode_for, on_cpu, start_jax
from factsum_jax.pretrained.model import check_source
from factsum_jax.pretrained.weights import abstract_model
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config, DecodingConfig
from factsum_jax.storage.paths import AnyPath

# The config key behind each of the flags that `generate` and `Summarizer` share.
_FLAGS = {name: f"decoding.{name}" for name in asdict(DecodingConfig())}
_FLAGS |= {name: f"data.{name}" for name in ("ner", "types", "prefix", "max_source_length")}
_FLAGS |= {"precision": "precision"}


class Request(NamedTuple):
    document: str  # Cleaned.
    given: list[int]  # From `Pipeline.given_list`.
    gaps: Sequence[int] = ()  # Where a pre-training source has masks.


@dataclass(frozen=True)
class Summary:
    text: str
    entities: list[str]  # What a JAENS model listed first.
    blocked: list[str]  # Names that the guard kept out.
    unresolved: list[str]  # Names that are in the text, though the guard found no support for them.
    hit_length_limit: bool
    source_cut: bool


class Pipeline:
    def __init__(self, model: AnyPath | OpenedModel, arguments: Mapping[str, Any]) -> None:
        """Of `arguments`, the flags count. One that is None leaves the model's own setting."""
        given = {
            key: arguments[flag] for flag, key in _FLAGS.items() if arguments.get(flag) is not None
        }
        flags = updated(Config(), given)
        start_jax()
        if isinstance(model, OpenedModel):
            self.name, self.model = model.config.model, model
        else:
            self.name, self.model = fspath(model), open_model(fspath(model))
        architecture, tokenizer = self.model.architecture, self.model.tokenizer
        config = updated(self.model.config, given)
        self.search = overridden(self.model.search, flags.decoding, architecture)
        self.recipe = load_recipe(config.data.recipe)
        self._prefix = config.data.prefix or ""
        self._cut = config.data.max_source_length or architecture.usual_source
        check_source(architecture, tokenizer, self._cut, self._prefix, self.name)
        self._guard = None
        if config.decoding.guard:
            recogniser = load_recogniser(config.data.ner, config.data.types)
            self._guard = Guard(recogniser, tokenizer, self.search.separator)
        elif "data.ner" in given or "data.types" in given:
            raise InputError("Only the guard uses a recogniser and its types. Add --guard.")
        automatic = "float32" if on_cpu() else "bfloat16"
        self._precision = automatic if flags.precision == "auto" else flags.precision
        # On a CPU, products reach full speed at about 32 beams in all.
        usual = (
            min(max(32 // self.search.beams, 4), 16) if on_cpu() else 32 * jax.local_device_count()
        )
        self.batch_size = config.decoding.batch_size or usual
        graph, mode = abstract_model(architecture)[0], mode_for(self._precision)
        self.engine = Engine(graph, self.model.read_params(), mode, data_mesh())

    @property
    def is_jaens(self) -> bool:
        return self.search.separator is not None

    @property
    def settings(self) -> dict[str, Any]:
        names = (*NAMES, "entity_budget") if self.is_jaens else NAMES
        return {name: getattr(self.search, name) for name in names} | {
            "prefix": self._prefix,
            "max_source_length": self._cut,
            "precision": self._precision,
            "guard": self._guard is not None,
        }

    def identity(self) -> list[Any]:
        """Equal only for two that write the same text."""
        model = self.model
        parts = [
            model.identity(),
            repr(model.architecture),
            model.tokenizer.identity,
            model.config.data.recipe,
        ]
        recogniser = self._guard and self._guard.recogniser.identity
        return [*parts, repr(self.search), self.settings, recogniser]

    def given_list(self, names: Sequence[str] | None, what: str) -> list[int]:
        """A user's entity list as training wrote one, and then the separator."""
        if names is None:
            return []
        if not self.is_jaens:
            raise InputError(f"{self.name} takes no entity lists: it was not trained with JAENS.")
        text, tokenizer = JOINER.join(entity_list([name] for name in names)), self.model.tokenizer
        if (encoded := tokenizer.encode(text, self._list_room)).cut:
            raise InputError(f"{what} has over {self._list_room} tokens. List fewer names.")
        return [*encoded.ids, tokenizer.separator]

    def summarise(self, rows: Iterable[Request], has_lists: bool) -> Iterator[Summary]:
        """In order."""
        search = replace(self.search, given_list=self._list_room) if has_lists else self.search
        ahead, in_order = tee(self._task(search, row) for row in rows)
        done = decode(self.engine, search, (task for task, _ in ahead), self.batch_size)
        for task, (_, is_cut) in zip(done, in_order, strict=True):
            draft, blocked, unresolved = Draft(), [], []
            if isinstance(task, GuardedTask):
                draft, blocked, unresolved = task.best or draft, task.blocked, task.unresolved
            elif task.candidates:
                draft = read_draft(self.model.tokenizer, search, task.candidates[0])
            yield Summary(
                draft.text, [*draft.entities], blocked, unresolved, draft.hit_length_limit, is_cut
            )

    def summarise_on_all_hosts(self, rows: Iterable[Request], has_lists: bool) -> Iterator[Summary]:
        """Each host writes its share of the summaries, and gets them all."""
        results = hosts.in_turns(lambda own: map(asdict, self.summarise(own, has_lists)), rows)
        return (Summary(**fields) for fields in results)

    @property
    def _list_room(self) -> int:
        return min(MAX_LIST, self.model.architecture.max_positions - self.search.max_length - 1)

    def _task(self, search: Search, request: Request) -> tuple[Task, bool]:
        document, given, gaps = request
        if not document.strip():
            return Task([]), False
        source = self.model.tokenizer.encode_source(document, self._cut, self._prefix, gaps)
        if self._guard is None:
            return Task(source.ids, given), source.cut
        read = partial(read_draft, self.model.tokenizer, search)
        task = GuardedTask(source.ids, given, guard=self._guard, document=document, read=read)
        return task, source.cut
