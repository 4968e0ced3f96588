"""The guard removes a summary's faults: the names and figures that its source does not support.

To change as little as it can, it tries these in order:

1. Edit the faults out of the text, with `entities/repair`.
2. Take another beam of the same search, if it adds no new name.
3. Decode again from the faulty word, under the constraint of `continuation.py`.
4. Drop the faulty sentences. If nothing is left, the summary has failed.
"""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import regex

from factsum_jax.corpus.sentence_ends import ends_a_sentence, sentences_of
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.guard.continuation import Continuation
from factsum_jax.decoding.guard.evasions import as_barred, is_garbled, respells
from factsum_jax.decoding.guard.name_constraint import NameConstraint, starts_sentence
from factsum_jax.decoding.guard.number_constraint import NumberConstraint
from factsum_jax.decoding.guard.token_letters import WORD, TokenLetters
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.entities.checker import EntityChecker
from factsum_jax.entities.cutting.sentences import sentence_spans
from factsum_jax.entities.doubts import OTHER_LANGUAGE
from factsum_jax.entities.filtering import Reference, filter_reference, in_original
from factsum_jax.entities.reading.forms import SummaryForms
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.repair.references import repair_references
from factsum_jax.entities.repair.supported import supported_text
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.verdict import SummaryVerdict, check_summaries
from factsum_jax.pretrained.stand_ins import StandIns
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.records.target_format import Draft

# Raise this whenever the guard's output changes. Unfinished outputs and sweeps record it.
GUARD_VERSION = 3
_SEARCHES = 4  # The most searches for one article, including the first, unconstrained one.
# After this many searches, decode again from the faulty sentence's start, not the faulty word.
_RESTART_AFTER = 2
_LONGEST = 100_000  # A token limit that no summary reaches, since `encode` needs one.
_DIGIT = regex.compile(r"\d")
# Matches what is cut along with a faulty name: a title, an article, or the start of its word.
_BEFORE_A_NAME = regex.compile(r"(?r)(?:\b(?:Mrs?|Ms|Dr|Sir|Dame|[Aa]n?|[Tt]he)\.? )*\S*\Z")


class CheckedDraft(NamedTuple):
    """Holds a draft, and the verdicts on its entities. Their offsets are in the draft's text."""

    draft: Draft
    verdicts: list[Verdict]
    doubt: str | None = None  # Why the text cannot be checked: one of `doubts.CAUSES`.
    tolerated: Set[str] = frozenset()  # Figures that are not checked. See `Guard.all_figures`.

    @property
    def faults(self) -> list[Entity]:
        return [entity for entity, match in self.verdicts if not match.supported]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(entity.text for entity in self.faults))


_NONE_YET = CheckedDraft(Draft(), [])


@dataclass(frozen=True)
class Guard:
    checker: EntityChecker
    tokenizer: Tokenizer
    search: SearchSettings
    # If False, figures outside the chosen types are tolerated if the first draft had them. Any that
    # a later draft adds are still checked.
    all_figures: bool = True

    @cached_property
    def _letters(self) -> TokenLetters:
        tokenizer = self.tokenizer
        special = [*tokenizer.opening, tokenizer.eos, *self.search.target_format.new_tokens]
        # JAENS's separator has the first id after the tokenizer's own, so add an empty piece for
        # that id.
        return TokenLetters([*tokenizer.pieces(), b""], special)

    def continuation(self, preamble: Sequence[int], kept: str, text: str) -> Continuation:
        """Forces a preamble and `kept`, and then allows only the names and numbers of `text`."""
        kept, text = map(StandIns(self.tokenizer).spelled, (kept, text))
        letters, tokens = self._letters, self.tokenizer.encode(kept, _LONGEST).ids
        constraints = NameConstraint(text, letters), NumberConstraint(f"{kept} {text}", letters)
        return Continuation(self.search.start_length, preamble, tokens, *constraints, letters)

    def review(self, tasks: Sequence["GuardedTask"]) -> list[Continuation | None]:
        """Has each task keep its best beam. Returns a retry's constraint for each, or None if done.

        All the tasks' first beams are checked as one batch, then the second beams of the tasks that
        still have faults, and so on.
        """
        for drafts in zip_longest(*(task.drafts() for task in tasks)):
            pairs = zip(tasks, drafts, strict=True)
            rows = [(task, draft) for task, draft in pairs if draft and task.wants_candidates]
            checked = self.check(rows)
            for (task, draft), each in zip(rows, checked, strict=True):
                task.note(draft, each)
            pending = [task for task, _ in rows]
            for task, repaired in zip(pending, self._repaired(pending, checked), strict=True):
                task.consider(repaired)
        return [task.end_search() for task in tasks]

    def check(self, rows: Sequence[tuple["GuardedTask", Draft]]) -> list[CheckedDraft]:
        """Checks each draft against its task's document, as `factsum_jax.check` would."""
        texts, documents = [SummaryForms.of(d.text) for _, d in rows], [t.document for t, _ in rows]
        verdicts = check_summaries(self.checker, texts, documents, self.all_figures) if rows else []
        return [
            task.counted(draft, text, verdict)
            for (task, draft), text, verdict in zip(rows, texts, verdicts, strict=True)
        ]

    def _repaired(
        self, tasks: Sequence["GuardedTask"], drafts: Sequence[CheckedDraft]
    ) -> list[CheckedDraft]:
        """Edits the faults out of each draft, and keeps an edit if it leaves fewer of them."""
        faulty = [at for at, checked in enumerate(drafts) if checked.faults]
        references = [self.reference(drafts[at]) for at in faulty]
        documents = [tasks[at].document for at in faulty]
        repairs = repair_references(references, documents, self.checker.recogniser)
        edited = {
            at: (tasks[at], drafts[at].draft._replace(text=repair.text))
            for at, repair in zip(faulty, repairs, strict=True)
            if repair.text != drafts[at].draft.text
        }
        better = {
            at: checked
            for at, checked in zip(edited, self.check([*edited.values()]), strict=True)
            if len(checked.faults) < len(drafts[at].faults)
        }
        return [better.get(at, checked) for at, checked in enumerate(drafts)]

    def reference(self, checked: CheckedDraft) -> Reference:
        """Splits a draft into sentences, in the form that repair and filtering take."""
        text, entities = checked.draft.text, [entity for entity, _ in checked.verdicts]
        starts = self.checker.recogniser.sentence_starts([text])[0]
        return Reference(text, sentence_spans(text, "split", entities, starts), checked.verdicts)


@dataclass(kw_only=True)
class GuardedTask(Task):
    guard: Guard
    document: str  # The whole document, even if the model reads only its start.
    read: Callable[[Sequence[int]], Draft]
    searches: int = 0
    # The unsupported names and figures in the first draft.
    blocked: list[str] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)  # The faults of a failed summary.
    sentences_left_out: int = 0
    _first: CheckedDraft = _NONE_YET  # The first search's best beam, before any edit.
    _best: CheckedDraft = _NONE_YET
    _is_anew: bool = False  # Whether this search rewrites a whole sentence, and so may add names.
    _failed: list[CheckedDraft] = field(default_factory=list)

    @property
    def best(self) -> Draft:
        """Returns the summary. Once the task is done, it has no fault, and may be empty."""
        return self._best.draft

    @property
    def doubt(self) -> str | None:
        return self._best.doubt

    @property
    def wants_candidates(self) -> bool:
        return self._best is _NONE_YET or bool(self._best.faults)

    def drafts(self) -> list[Draft]:
        """Decodes the last search's beams to text, best first, with any empty ones last."""
        return sorted(map(self.read, self.candidates), key=lambda draft: not draft.text)

    def counted(self, draft: Draft, text: SummaryForms, verdict: SummaryVerdict) -> CheckedDraft:
        """Selects the verdicts to act on, and drops unsupported names from a JAENS entity list.

        `tolerated` figures are ignored. A text that `check` finds empty or unfinished becomes "".
        In a language that the recogniser cannot read, any word may be mistaken for a name, so only
        figures in digits are checked.
        """
        if not self.preamble:  # A list that the user gave stays as it is.
            listed = [e for e in draft.entities if self.guard.checker.supports(e, self.document)]
            draft = draft._replace(entities=listed)
        doubt, found = verdict.doubt.cause if verdict.doubt else None, verdict.names_and_figures
        if verdict.unchecked and not doubt:
            draft, found = draft._replace(text=""), []
        elif doubt == OTHER_LANGUAGE:
            found = [v for v in found if v in verdict.figures and _DIGIT.search(v.entity.text)]
        placed = in_original(found, text.origin, draft.text)
        tolerated = self._first.tolerated
        if self._first is _NONE_YET:
            pairs, counted = zip(placed, found, strict=True), verdict.entities
            tolerated = {v.entity.text for v, each in pairs if each not in counted}
        kept = [v for v in placed if v.entity.text not in tolerated]
        return CheckedDraft(draft, kept, doubt, tolerated)

    def note(self, draft: Draft, checked: CheckedDraft) -> None:
        """Records the first draft, and every faulty draft so that retries can ban its faults."""
        if self._first is _NONE_YET:
            whole_items = draft.entities[:-1] if draft.list_was_cut else draft.entities
            unlisted = [item for item in whole_items if item not in checked.draft.entities]
            self._first, self.blocked = checked, list(dict.fromkeys(unlisted + checked.names))
        if checked.faults:
            self._failed.append(checked)

    def consider(self, repaired: CheckedDraft) -> None:
        """Makes a draft the best so far if it is the first, or if it has fewer faults.

        A later draft is still rejected if it is empty, cannot be judged for a reason that the first
        draft did not have, or evades the guard. It is also rejected if it adds a name or a figure
        to those of the first draft, unless this search rewrote a whole sentence.
        """
        if self._best is _NONE_YET:
            self._best = repaired
        is_better = len(repaired.names) < len(self._best.names)
        is_allowed = self._is_anew or not _names_more(repaired, self._first.draft.text)
        is_judged = repaired.draft.text and repaired.doubt in (None, self._first.doubt)
        if is_better and is_allowed and is_judged and not self._evades(repaired):
            self._best = repaired

    def end_search(self) -> Continuation | None:
        """Returns the next search's constraint, or None once the summary has no fault."""
        self.searches += 1
        if self._best.faults and self.searches == _SEARCHES:
            self._leave_out_faults()
        return self._next_constraint() if self._best.faults else None

    def _evades(self, candidate: CheckedDraft) -> bool:
        """Says whether a draft dodges a ban, by respelling a name, inventing words or looping."""
        text, lang = candidate.draft.text, self.guard.checker.recogniser.lang
        rejected = {as_barred(f.draft.text, fault) for f in self._failed for fault in f.faults}
        accounted = [_blanked(self._first), *(entity.text for entity, _ in candidate.verdicts)]
        return is_garbled(text, self._first.draft.text, self.document, lang) or respells(
            text, {*rejected, *self.blocked}, self.document, accounted
        )

    def _with_text(self, checked: CheckedDraft, text: str) -> CheckedDraft:
        if text == checked.draft.text:
            return checked
        return self.guard.check([(self, checked.draft._replace(text=text))])[0]

    def _leave_out_faults(self) -> None:
        """Drops the faulty sentences of the best and first drafts, and keeps the longer text."""
        options = [(whole, self._supported(whole)) for whole in (self._first, self._best)]
        whole, left = max(options, key=lambda option: len(option[1].draft.text))
        before, text = whole.draft.text, left.draft.text
        kept = len(sentences_of(text)) if text else 0
        self.sentences_left_out = max(len(sentences_of(before)) - kept, 0)
        self.unresolved = [] if text else self._best.names
        if not text or ends_a_sentence(text):  # The sentence that was cut off is gone.
            left = left._replace(draft=left.draft._replace(hit_length_limit=False))
        self._best = left

    def _supported(self, checked: CheckedDraft) -> CheckedDraft:
        guard = self.guard
        if not checked.doubt:
            text = supported_text(
                checked.draft.text, self.document, guard.checker, guard.all_figures
            )
            checked = self._with_text(checked, text)
        # Unless `all_figures`, `supported_text` ignores figures outside the chosen types. An
        # unsupported one that a retry added is still a fault, so drop its sentence here.
        while checked.faults:
            checked = self._with_text(checked, filter_reference(guard.reference(checked)).text)
        return checked

    def _next_constraint(self) -> Continuation:
        """Makes a retry keep the best draft up to its first fault, and bans all faults so far.

        A retry from mid-sentence may use only the draft's supported names and numbers. A retry from
        a sentence's start may use any in the document.
        """
        draft, faults = self.best, self._best.faults
        before = draft.text[: faults[0].start]
        end = _BEFORE_A_NAME.search(before).start()
        while self.searches >= _RESTART_AFTER and not starts_sentence(before[:end]):
            end -= 1
        self._is_anew = starts_sentence(before[:end])
        allowed = self.document if self._is_anew else _blanked(self._best)
        constraint = self.guard.continuation(draft.preamble, before[:end].rstrip(), allowed)
        for failed in self._failed:
            constraint.names.learn(failed.draft.text, failed.names)
        return constraint


def _blanked(checked: CheckedDraft) -> str:
    """Returns a draft's text with a semicolon in the place of each fault."""
    text = checked.draft.text
    for entity in reversed(checked.faults):
        text = f"{text[: entity.start]};{text[entity.end :]}"
    return text


def _names_more(candidate: CheckedDraft, text: str) -> bool:
    """Says whether a candidate's names and figures use any word more often than `text` does."""
    named = " ".join(entity.text for entity, _ in candidate.verdicts)
    added = Counter(WORD.findall(named.lower())) - Counter(WORD.findall(text.lower()))
    return not added.keys() <= {"the", "s"}
