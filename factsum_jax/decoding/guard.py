"""The guard: finds the names in a finished summary that its source lacks, and gets rid of them.

It first takes the best beam that has none. If there is no such beam, the row is decoded again under
the constraint of `source_names.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from factsum_jax.decoding.drafts import Draft
from factsum_jax.decoding.pool import Task
from factsum_jax.decoding.source_names import WORD, SourceNames, starts_sentence
from factsum_jax.decoding.spelling import Spelling, is_capitalised
from factsum_jax.entities.paper import is_stop_word
from factsum_jax.entities.recogniser import Recogniser
from factsum_jax.entities.strict.matcher import strict
from factsum_jax.entities.support import judge
from factsum_jax.models.tokenizer import Tokenizer

_SEARCHES = 4  # For one row, the first among them.


@dataclass(frozen=True)
class Guard:
    recogniser: Recogniser
    tokenizer: Tokenizer
    separator: int | None

    @cached_property
    def _spelling(self) -> Spelling:
        # The separator spells nothing, as the other special tokens do.
        return Spelling([*self.tokenizer.pieces(), b""])

    def constraint(self, source: str) -> SourceNames:
        return SourceNames(source, self._spelling, self.separator)

    def unsupported(self, draft: Draft, source: str) -> list[str]:
        text = draft.text
        verdicts = judge(self.recogniser.entities([text])[0], source, strict)
        names = [item for item in draft.chosen_entities if not strict(item, source).supported]
        names += [v.entity.text for v in verdicts if not v.match.supported]
        # A recogniser misses some names, and a capital in mid-sentence gives those away.
        for word in WORD.finditer(text):
            if (
                is_capitalised(word[0])
                and not any(v.entity.start <= word.start() < v.entity.end for v in verdicts)
                and not starts_sentence(text[: word.start()])
                and not is_stop_word(word[0])
                and not strict(word[0].lower(), source).supported
            ):
                names.append(word[0])
        return list(dict.fromkeys(names))


@dataclass(kw_only=True)
class GuardedTask(Task):
    guard: Guard
    document: str  # All of it, however much the model sees.
    read: Callable[[Sequence[int]], Draft]
    best: Draft | None = None
    unresolved: list[str] = field(default_factory=list)  # In `best`.
    rejected: list[str] = field(default_factory=list)  # In the best beam of any search.
    searches: int = 0

    @property
    def blocked(self) -> list[str]:
        return [name for name in dict.fromkeys(self.rejected) if name not in self.unresolved]

    def review(self) -> None:
        self.searches += 1
        failed: list[str] = []
        for rank, draft in enumerate(map(self.read, self.candidates)):
            if self.best is not None and not draft.text:
                continue  # Saying nothing is no cure.
            names = self.guard.unsupported(draft, self.document)
            failed += names
            self.rejected += names if rank == 0 else []
            if self.best is None or len(names) < len(self.unresolved):
                self.best, self.unresolved = draft, names
            if not names:
                break
        self.done = not self.unresolved or not failed or self.searches == _SEARCHES
        if self.done:
            self.constraint = None
        elif isinstance(self.constraint, SourceNames):
            self.constraint.ban(failed)
        else:
            self.constraint = self.guard.constraint(self.document)
