"""The guard rids a finished summary of the names and figures that its source lacks.

It changes as little as it can. It first edits the text, as `entities/repair` edits a reference. If
something is left, it takes another beam that names nothing new. Failing that, the row is decoded
again from the offending word, under the constraint of `continuation.py`. Its last resort is to
leave the sentence out, and a summary with nothing left has failed.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import regex

from factsum_jax.corpus.sentence_ends import ends_a_sentence, sentences_of
from factsum_jax.decoding.engine.continuous_batching import Task
from factsum_jax.decoding.guard.continuation import Continuation
from factsum_jax.decoding.guard.evasions import as_barred, is_garbled, respells
from factsum_jax.decoding.guard.name_constraint import NameConstraint, starts_sentence
from factsum_jax.decoding.guard.number_constraint import NumberConstraint
from factsum_jax.decoding.guard.token_letters import WORD, TokenLetters
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.entities.checker import EntityChecker, with_figures
from factsum_jax.entities.cutting.sentences import sentence_spans
from factsum_jax.entities.doubts import OTHER_LANGUAGE
from factsum_jax.entities.filtering import Reference, filter_reference, in_original
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.repair.references import repair_references
from factsum_jax.entities.repair.supported import supported_text
from factsum_jax.entities.support import Verdict
from factsum_jax.pretrained.stand_ins import StandIns
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.records.target_format import Draft
from factsum_jax.scoring.verdict import Written, outcome_of

# Unfinished outputs and sweeps record this. It goes up whenever the guard would write other text.
GUARD_VERSION = 3
_SEARCHES = 4  # This is the most for one article, counting the first, unconstrained one.
_KEEPING = 2  # After so many, the start of the faulty sentence is given up.
_LONGEST = 100_000  # Tokens. No summary is cut at this.
# These mean nothing without the name that follows: the start of its word, a title, an article.
_LEADS_IN = regex.compile(r"(?r)(?:\b(?:Mrs?|Ms|Dr|Sir|Dame|[Aa]n?|[Tt]he)\.? )*\S*\Z")


class Checked(NamedTuple):
    """Holds a draft with the verdicts that count. Their offsets are in the draft's text."""

    draft: Draft
    verdicts: list[Verdict]
    doubt: str | None = None  # This is one of `doubts.CAUSES`, if the text cannot be judged.

    @property
    def faults(self) -> list[Entity]:
        return [entity for entity, match in self.verdicts if not match.supported]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(entity.text for entity in self.faults))


@dataclass(frozen=True)
class Guard:
    checker: EntityChecker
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

    def check(self, draft: Draft, source: str, figures: bool = True) -> Checked:
        """Judges a draft as `check` does. With `figures`, all of those count beside the types.

        A text with no answer in it comes back empty. In a language that the recogniser does not
        read, any word may be taken for a name, so only the figures in digits are judged.
        """
        checker, written = self.checker, Written.of(draft.text)
        (listing,) = checker.listings([written.scored], [source], [written.reading])
        outcome = outcome_of(written, listing, source, checker, self.all_figures)
        doubt = outcome.doubt.cause if outcome.doubt else None
        if outcome.unchecked and not doubt:
            return Checked(draft._replace(text=""), [])
        found = with_figures(outcome.chosen, outcome.figures * figures)
        if doubt == OTHER_LANGUAGE:
            found = [
                v for v in found if v in outcome.figures and regex.search(r"\d", v.entity.text)
            ]
        return Checked(draft, in_original(found, written.origin, draft.text), doubt)

    def reference(self, checked: Checked) -> Reference:
        """Cuts a draft into sentences, for the repair and the filter."""
        text, entities = checked.draft.text, [entity for entity, _ in checked.verdicts]
        starts = self.checker.recogniser.sentence_starts([text])[0]
        return Reference(text, sentence_spans(text, "split", entities, starts), checked.verdicts)

    def repaired(self, checked: Checked, source: str) -> str:
        recogniser = self.checker.recogniser
        (repair,) = repair_references([self.reference(checked)], [source], recogniser)
        return repair.text


@dataclass(kw_only=True)
class GuardedTask(Task):
    guard: Guard
    document: str  # All of it, however much the model sees.
    read: Callable[[Sequence[int]], Draft]
    searches: int = 0
    # These are the unsupported names and figures that the model would have written.
    blocked: list[str] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)  # These left nothing of the summary.
    sentences_left_out: int = 0
    _first: Checked = Checked(Draft(), [])  # This is what the model would have written.
    _best: Checked = Checked(Draft(), [])
    _tolerated: set[str] = field(default_factory=set)  # The types leave these figures out.
    _is_anew: bool = False  # Whether this search starts a sentence anew, with any supported name.
    _failed: list[Checked] = field(default_factory=list)

    @property
    def best(self) -> Draft:
        """Returns the summary. Once the task is done, it has no fault, and may be empty."""
        return self._best.draft

    @property
    def doubt(self) -> str | None:
        return self._best.doubt

    def review(self) -> None:
        """Keeps the candidate with the fewest faults. If any remain, it asks for another search."""
        self.searches += 1
        drafts = sorted(map(self.read, self.candidates), key=lambda draft: not draft.text)
        if self.searches == 1 and drafts:
            self._begin(drafts.pop(0))
        for draft in drafts:
            if self._best.faults:
                self._consider(self._checked(draft))
        if self._best.faults and self.searches == _SEARCHES:
            self._leave_out_faults()
        self.done = not self._best.faults
        self.constraint = None if self.done else self._next_constraint()

    def _begin(self, draft: Draft) -> None:
        guard, document = self.guard, self.document
        if not guard.all_figures:
            asked, every = (guard.check(draft, document, each).verdicts for each in (False, True))
            self._tolerated = {v.entity.text for v in every if v not in asked}
        checked = self._checked(draft)
        whole_items = draft.entities[:-1] if draft.list_was_cut else draft.entities
        unlisted = [item for item in whole_items if item not in checked.draft.entities]
        self._first, self.blocked = checked, list(dict.fromkeys(unlisted + checked.names))
        self._best, self._failed = self._repaired(checked), [checked]

    def _consider(self, candidate: Checked) -> None:
        """Takes a candidate if it has fewer faults than the best, and does no new harm.

        Saying nothing is no cure, and nor is saying what cannot be judged.
        """
        if candidate.faults:
            self._failed.append(candidate)
        candidate = self._repaired(candidate)
        is_better = len(candidate.names) < len(self._best.names)
        is_allowed = self._is_anew or not _names_more(candidate, self._first.draft.text)
        is_judged = candidate.draft.text and candidate.doubt in (None, self._first.doubt)
        if is_better and is_allowed and is_judged and not self._evades(candidate):
            self._best = candidate

    def _evades(self, candidate: Checked) -> bool:
        """Says whether a text shows that its model was kept from what it wanted to write."""
        text, lang = candidate.draft.text, self.guard.checker.recogniser.lang
        rejected = {as_barred(f.draft.text, fault) for f in self._failed for fault in f.faults}
        accounted = [_blanked(self._first), *(entity.text for entity, _ in candidate.verdicts)]
        return is_garbled(text, self._first.draft.text, self.document, lang) or respells(
            text, {*rejected, *self.blocked}, self.document, accounted
        )

    def _checked(self, draft: Draft) -> Checked:
        """Judges a draft, and drops from the model's own list what the document lacks."""
        if not self.preamble:
            listed = [e for e in draft.entities if self.guard.checker.supports(e, self.document)]
            draft = draft._replace(entities=listed)
        checked = self.guard.check(draft, self.document)
        counted = [v for v in checked.verdicts if v.entity.text not in self._tolerated]
        return checked._replace(verdicts=counted)

    def _with_text(self, checked: Checked, text: str) -> Checked:
        draft = checked.draft
        return checked if text == draft.text else self._checked(draft._replace(text=text))

    def _repaired(self, checked: Checked) -> Checked:
        if not checked.faults:
            return checked
        repaired = self._with_text(checked, self.guard.repaired(checked, self.document))
        return repaired if len(repaired.faults) < len(checked.faults) else checked

    def _leave_out_faults(self) -> None:
        """Keeps the sound sentences of the best summary or, if those say more, of the first."""
        options = [(whole, self._supported(whole)) for whole in (self._first, self._best)]
        whole, left = max(options, key=lambda option: len(option[1].draft.text))
        before, text = whole.draft.text, left.draft.text
        kept = len(sentences_of(text)) if text else 0
        self.sentences_left_out = max(len(sentences_of(before)) - kept, 0)
        self.unresolved = [] if text else self._best.names
        if not text or ends_a_sentence(text):  # Any unfinished sentence went too.
            left = left._replace(draft=left.draft._replace(hit_length_limit=False))
        self._best = left

    def _supported(self, checked: Checked) -> Checked:
        guard = self.guard
        if not checked.doubt:
            text = supported_text(
                checked.draft.text, self.document, guard.checker, guard.all_figures
            )
            checked = self._with_text(checked, text)
        while checked.faults:  # Such as a figure that a search brought in, outside the types.
            checked = self._with_text(checked, filter_reference(guard.reference(checked)).text)
        return checked

    def _next_constraint(self) -> Continuation:
        """Keeps the best summary up to its first fault, and bans all the names that have failed.

        A fault that opens its sentence leaves nothing of it to keep, so the sentence may then take
        any of the document's names. The last searches start it anew in any case.
        """
        draft, faults = self.best, self._best.faults
        before = draft.text[: faults[0].start]
        end = _LEADS_IN.search(before).start()
        while self.searches >= _KEEPING and not starts_sentence(before[:end]):
            end -= 1
        self._is_anew = starts_sentence(before[:end])
        allowed = self.document if self._is_anew else _blanked(self._best)
        constraint = self.guard.continuation(draft.preamble, before[:end].rstrip(), allowed)
        for failed in self._failed:
            constraint.names.learn(failed.draft.text, failed.names)
        return constraint


def _blanked(checked: Checked) -> str:
    """Returns a draft's text with a semicolon in the place of each fault."""
    text = checked.draft.text
    for entity in reversed(checked.faults):
        text = f"{text[: entity.start]};{text[entity.end :]}"
    return text


def _names_more(candidate: Checked, text: str) -> bool:
    """Says whether a candidate has any word of a name or a figure more often than `text` has."""
    named = " ".join(entity.text for entity, _ in candidate.verdicts)
    added = Counter(WORD.findall(named.lower())) - Counter(WORD.findall(text.lower()))
    return not added.keys() <= {"the", "s"}
