"""The guard finds the names in a finished summary that its source lacks, and gets rid of them.

It first takes the best beam that has none. If there is no such beam, the row is decoded again under
the constraint of `name_constraint.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from factsum_jax.decoding.continuous_batching import Task
from factsum_jax.decoding.name_constraint import WORD, NameConstraint
from factsum_jax.decoding.token_letters import TokenLetters
from factsum_jax.entities.examiner import Examiner
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.records.target_format import Draft, TargetFormat

_SEARCHES = 4  # This is the most for one article, counting the first, unconstrained one.


@dataclass(frozen=True)
class Guard:
    examiner: Examiner
    tokenizer: Tokenizer
    target_format: TargetFormat

    @cached_property
    def _letters(self) -> TokenLetters:
        tokenizer = self.tokenizer
        special = [*tokenizer.opening, tokenizer.eos, *self.target_format.new_tokens]
        return TokenLetters([*tokenizer.pieces(), b""], special)  # The last is the separator.

    def constraint(self, source: str) -> NameConstraint:
        return NameConstraint(source, self._letters, self.target_format)

    def unsupported(self, text: str, source: str) -> list[str]:
        verdicts = self.examiner.verdicts(self.examiner.listings([text])[0], source)
        return [entity.text for entity, match in verdicts if not match.supported]


@dataclass(kw_only=True)
class GuardedTask(Task):
    guard: Guard
    document: str  # All of it, however much the model sees.
    read: Callable[[Sequence[int]], Draft]
    constraint: NameConstraint | None = None
    best: Draft | None = None
    unresolved: list[str] = field(default_factory=list)  # These unsupported names are in `best`.
    rejected: list[str] = field(default_factory=list)  # These are in the first search's best beam.
    searches: int = 0

    @property
    def blocked(self) -> list[str]:
        return [name for name in self.rejected if name not in self.unresolved]

    def review(self) -> None:
        """Keeps the candidate with the fewest unsupported names.

        If some remain, it bans them and asks for another search.
        """
        self.searches += 1
        failed: list[tuple[str, list[str]]] = []
        for candidate in self.candidates:
            draft, names = self._checked(self.read(candidate))
            if self.best is not None and not draft.text:
                continue  # Saying nothing is no cure.
            self.rejected = names if self.best is None else self.rejected
            if self.best is None or len(names) < len(self.unresolved):
                self.best, self.unresolved = draft, names
            if not names:
                break
            failed.append((draft.text, names))
        self.done = not self.unresolved or not failed or self.searches == _SEARCHES
        if self.done:
            self.constraint = None
            return
        self.constraint = self.constraint or self.guard.constraint(self.document)
        for text, names in failed:
            if self.searches == _SEARCHES - 1:  # The last chance: do without any part of them.
                names = [word for word in WORD.findall(" ".join(names)) if not is_stop_word(word)]
            self.constraint.learn(text, names)

    def _checked(self, draft: Draft) -> tuple[Draft, list[str]]:
        """Returns the draft and its unsupported names, with any in the model's own list."""
        own = () if self.preamble else draft.entities
        names = [item for item in own if not self.guard.examiner.supports(item, self.document)]
        if draft.list_was_cut and names and names[-1] == own[-1]:
            draft, names = draft._replace(entities=own[:-1]), names[:-1]
        return draft, [*dict.fromkeys(names + self.guard.unsupported(draft.text, self.document))]
