"""The guard rids a finished summary of the names and figures that its source lacks.

It changes as little as it can. It first edits the text, as `entities/repair` edits a reference. If
something is left, it takes another beam that names nothing new. Failing that, the row is decoded
again from the offending word, under the constraint of `continuation.py`.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import regex

from factsum_jax.decoding.continuation import Continuation
from factsum_jax.decoding.continuous_batching import Task
from factsum_jax.decoding.name_constraint import WORD, NameConstraint, starts_sentence
from factsum_jax.decoding.number_constraint import NumberConstraint
from factsum_jax.decoding.settings import SearchSettings
from factsum_jax.decoding.token_letters import TokenLetters
from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.examiner import Examiner, with_figures
from factsum_jax.entities.filtering import Reference
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.repair.references import repair_references
from factsum_jax.entities.sentences import sentence_spans
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.support import Verdict
from factsum_jax.pretrained.stand_ins import StandIns
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.records.target_format import Draft

# Unfinished outputs and sweeps record this. It goes up whenever the guard would write other text.
GUARD_VERSION = 2
_SEARCHES = 4  # This is the most for one article, counting the first, unconstrained one.
_KEEPING = 2  # After so many, the start of the faulty sentence is given up.
_LONGEST = 100_000  # Tokens. No summary is cut at this.
# These mean nothing without the name that follows: the start of its word, a title, an article.
_LEADS_IN = regex.compile(r"(?r)(?:\b(?:Mrs?|Ms|Dr|Sir|Dame|[Aa]n?|[Tt]he)\.? )*\S*\Z")


@dataclass(frozen=True)
class Guard:
    examiner: Examiner
    tokenizer: Tokenizer
    search: SearchSettings
    all_figures: bool = True  # If not, a first summary's figures count only if the types have them.

    @cached_property
    def _letters(self) -> TokenLetters:
        tokenizer = self.tokenizer
        special = [*tokenizer.opening, tokenizer.eos, *self.search.target_format.new_tokens]
        return TokenLetters([*tokenizer.pieces(), b""], special)  # The last is the separator.

    def continuation(self, preamble: Sequence[int], kept: str, text: str) -> Continuation:
        """Forces a preamble and `kept`, and then allows only the names and numbers of `text`."""
        kept, text = map(StandIns(self.tokenizer).spelled, (kept, text))
        letters, tokens = self._letters, self.tokenizer.encode(kept, _LONGEST).ids
        constraints = NameConstraint(text, letters), NumberConstraint(f"{kept} {text}", letters)
        return Continuation(self.search.start_length, preamble, tokens, *constraints, letters)

    def verdicts(self, text: str, source: str, figures: bool = True) -> list[Verdict]:
        """Judges the entities of the chosen types and, with `figures`, all figures too."""
        listing = self.examiner.listings([text], [source])[0]
        verdicts = self.examiner.verdicts(listing, source)
        return with_figures(verdicts, self.examiner.figure_verdicts(listing, source) * figures)

    def repaired(self, text: str, verdicts: list[Verdict], source: str) -> str:
        recogniser, entities = self.examiner.recogniser, [entity for entity, _ in verdicts]
        sentences = sentence_spans(text, "split", entities, recogniser.sentence_starts([text])[0])
        return repair_references(
            [Reference(text, sentences, verdicts)], [source], recogniser, by_a_model=True
        )[0].text


class _Checked(NamedTuple):
    draft: Draft
    verdicts: list[Verdict]

    @property
    def faults(self) -> list[Entity]:
        return [entity for entity, match in self.verdicts if not match.supported]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(entity.text for entity in self.faults))


@dataclass(kw_only=True)
class GuardedTask(Task):
    guard: Guard
    document: str  # All of it, however much the model sees.
    read: Callable[[Sequence[int]], Draft]
    searches: int = 0
    _first: Draft = Draft()  # This is what the model would have written.
    _best: _Checked = _Checked(Draft(), [])
    _rejected: list[str] = field(default_factory=list)  # These are the faults of `_first`.
    _tolerated: set[str] = field(default_factory=set)  # The types leave these figures out.
    _is_anew: bool = False  # Whether this search starts a sentence anew, with any supported name.
    _failed: list[_Checked] = field(default_factory=list)

    @property
    def best(self) -> Draft:
        return self._best.draft

    @property
    def unresolved(self) -> list[str]:
        """Lists the unsupported names and figures that are in `best`."""
        return self._best.names

    @property
    def blocked(self) -> list[str]:
        """Lists those that the model would have written, and that are not in `best`."""
        return [name for name in self._rejected if name not in self.unresolved]

    def review(self) -> None:
        """Keeps the candidate with the fewest faults. If any remain, it asks for another search."""
        self.searches += 1
        drafts = [self.read(candidate) for candidate in self.candidates]
        if self.searches == 1 and drafts:
            self._begin(drafts.pop(0))
        for draft in drafts:
            if self.unresolved and draft.text:  # Saying nothing is no cure.
                self._consider(self._checked(draft))
        self.done = not self.unresolved or self.searches == _SEARCHES
        self.constraint = None if self.done else self._next_constraint()

    def _begin(self, draft: Draft) -> None:
        guard, document = self.guard, self.document
        if not guard.all_figures:
            asked, every = (guard.verdicts(draft.text, document, each) for each in (False, True))
            self._tolerated = {v.entity.text for v in every if v not in asked}
        checked = self._checked(draft)
        whole_items = draft.entities[:-1] if draft.list_was_cut else draft.entities
        unlisted = [item for item in whole_items if item not in checked.draft.entities]
        self._first, self._rejected = draft, list(dict.fromkeys(unlisted + checked.names))
        self._best, self._failed = self._repaired(checked), [checked]

    def _consider(self, candidate: _Checked) -> None:
        """Takes a candidate if it has fewer faults than the best, and does no new harm."""
        if candidate.faults:
            self._failed.append(candidate)
        candidate = self._repaired(candidate)
        is_allowed = self._is_anew or not _names_more(candidate, self._first.text)
        is_sound = self.searches == _SEARCHES or not self._is_garbled(candidate.draft.text)
        if is_allowed and is_sound and len(candidate.names) < len(self.unresolved):
            self._best = candidate

    def _is_garbled(self, text: str) -> bool:
        """Says whether a text shows that its model was kept from what it wanted to write.

        Such a model says a word again and again, or makes one up, such as a name in lower case.
        """
        words, first = (Counter(WORD.findall(each)) for each in (text, self._first.text))
        added = [word for word in words - first if word.islower() and word not in ("a", "s")]
        if any(words[word] > 1 for word in added if not is_stop_word(word)):
            return True
        if self.guard.examiner.recogniser.lang != "en":
            return False
        unknown = [word for word in added if len(word) == 1 or not is_ordinary(word)]
        return bool(unknown and set(unknown) - set(WORD.findall(self.document)))

    def _checked(self, draft: Draft) -> _Checked:
        """Judges a draft, and drops from the model's own list what the document lacks."""
        if not self.preamble:
            listed = [e for e in draft.entities if self.guard.examiner.supports(e, self.document)]
            draft = draft._replace(entities=listed)
        verdicts = self.guard.verdicts(draft.text, self.document)
        return _Checked(draft, [v for v in verdicts if v.entity.text not in self._tolerated])

    def _repaired(self, checked: _Checked) -> _Checked:
        if not checked.faults:
            return checked
        text = self.guard.repaired(checked.draft.text, checked.verdicts, self.document)
        if text == checked.draft.text:
            return checked
        repaired = self._checked(checked.draft._replace(text=text))
        return repaired if len(repaired.faults) < len(checked.faults) else checked

    def _next_constraint(self) -> Continuation:
        """Keeps the best summary up to its first fault, and bans all the names that have failed.

        A fault that opens its sentence leaves nothing of it to keep, so the sentence may then take
        any of the document's names. The last searches start it anew in any case.
        """
        draft, faults = self.best, self._best.faults
        sound = draft.text
        for entity in reversed(faults):
            sound = f"{sound[: entity.start]};{sound[entity.end :]}"
        before = draft.text[: faults[0].start]
        end = _LEADS_IN.search(before).start()
        while self.searches >= _KEEPING and not starts_sentence(before[:end]):
            end -= 1
        self._is_anew = starts_sentence(before[:end])
        allowed = self.document if self._is_anew else sound
        constraint = self.guard.continuation(draft.preamble, before[:end].rstrip(), allowed)
        for failed in self._failed:
            constraint.names.learn(failed.draft.text, failed.names)
        return constraint


def _names_more(candidate: _Checked, text: str) -> bool:
    """Says whether a candidate has any word of a name or a figure more often than `text` has."""
    named = " ".join(entity.text for entity, _ in candidate.verdicts)
    added = Counter(WORD.findall(named.lower())) - Counter(WORD.findall(text.lower()))
    return not added.keys() <= {"the", "s"}
