"""Turns pairs into records: tokenises a checked reference, and gives its source BIO labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from factsum_jax.corpus.examples import Pair
from factsum_jax.entities.bio import UNLABELLED, bio_labels
from factsum_jax.entities.filtering import Filtered, Reference
from factsum_jax.entities.support import Verdict
from factsum_jax.models.special_tokens import SpecialTokens
from factsum_jax.pretrained.added_characters import Characters
from factsum_jax.pretrained.model import PretrainedModel
from factsum_jax.pretrained.tokenizer import Encoded, Tokenizer, load_tokenizer
from factsum_jax.records.jaens import MAX_LIST, Jaens, JaensInWords
from factsum_jax.records.preparing.digits import in_digits
from factsum_jax.records.preparing.gap_sentences import with_gaps
from factsum_jax.records.preparing.references import CheckedReference, check_references
from factsum_jax.records.preparing.tally import Tally
from factsum_jax.records.preparing.target_cut import whole_sentences
from factsum_jax.records.record import Record, Target
from factsum_jax.records.token_weights import token_marks
from factsum_jax.settings.declaration import Resolved
from factsum_jax.settings.schema import DataConfig
from factsum_jax.storage.paths import AnyPath, as_path


@dataclass(frozen=True)
class Annotator:
    """Makes records. It pickles small, as each worker loads the tokenizer and recogniser itself."""

    settings: DataConfig[Resolved]
    tokenizer_folder: AnyPath
    special_tokens: SpecialTokens
    model_room: int  # The model can write so many tokens, of the summary and any entity list.
    characters: Characters = Characters()  # These are added to the vocabulary.

    @classmethod
    def of(cls, data: DataConfig, model: PretrainedModel) -> "Annotator":
        tokens, room = model.architecture.special_tokens, model.summary_room
        return cls(model.resolve_data(data), model.folder, tokens, room, model.characters)

    @property
    def tokenizer(self) -> Tokenizer:
        published = load_tokenizer(as_path(self.tokenizer_folder), self.special_tokens)
        return published.with_characters(self.characters)

    @property
    def _room(self) -> int:
        """Returns the most tokens that a target's summary may have."""
        return self.settings.summary_limit(self.model_room)

    def paired(self, pair: Pair) -> Pair:
        """Returns the pair to train on. For pre-training, that is made from the document."""
        if not (share := self.settings.gap_sentences):
            return pair
        seen = _visible_end(self.source(pair), pair.document)
        return with_gaps(pair, share, self.tokenizer, seen, self._room)

    def references(
        self, pairs: Sequence[Pair], sources: Iterable[Encoded], repair: bool = True
    ) -> list[CheckedReference]:
        """Checks each pair's summary. `sources` are the pairs' own, as `source` encodes them."""
        seen = [pair.document for pair in pairs]
        if self.settings.filter_within_cut:
            seen = [d[: _visible_end(source, d)] for d, source in zip(seen, sources, strict=True)]
        return check_references(self.settings, pairs, seen, repair)

    def record(
        self, pair: Pair, source: Encoded, checked: CheckedReference
    ) -> tuple[Record, Tally]:
        filtered = checked.filtered
        whole, kept, lost = self._targets(pair.document, source, checked.original, filtered)
        record = Record(source.ids, whole, kept, pair.id, pair.document, pair.gaps)
        if checked.changes:
            left = checked.repaired_filtered
            whole, kept, _ = self._targets(pair.document, source, checked.repaired, left)
            record = record._replace(repaired=(whole, kept))
        tally = Tally.of(pair.id, checked.original, filtered)
        tally.counts.update(lost, sources_cut=int(source.cut))
        tally.counts.update(
            sentences_repaired=len(checked.changes), pairs_kept_if_repaired=int(kept is not None)
        )
        return record, tally

    def _targets(
        self, document: str, source: Encoded, reference: Reference, filtered: Filtered
    ) -> tuple[Target, Target | None, Counter[str]]:
        """Returns a reference's target, its filtered target, and counts of what the cuts lose."""
        whole, lost = self._target(document, source, reference.text, reference.verdicts)
        kept = whole if filtered.kept else None
        if filtered.kept and filtered.dropped:
            kept, _ = self._target(document, source, filtered.text, filtered.verdicts)
        return whole, kept, lost

    def source(self, pair: Pair) -> Encoded:
        cut, prefix = self.settings.max_source_length, self.settings.prefix or ""
        if not self.settings.digits or pair.gaps:
            return self.tokenizer.encode_source(pair.document, cut, prefix, pair.gaps)
        read = in_digits(pair.document)
        source = self.tokenizer.encode_source(read.text, cut, prefix)
        return source._replace(spans=[read.span(*span) for span in source.spans])

    def _target(
        self, document: str, source: Encoded, text: str, verdicts: Sequence[Verdict]
    ) -> tuple[Target, Counter[str]]:
        """Returns the target for one variant of a reference, and counts of what the cuts lose."""
        lost = Counter(entities_lost_to_cut=0, entities_without_mention=0)
        tokenizer = self.tokenizer
        summary, indent = tokenizer.encode(text.strip(), self._room), len(text) - len(text.lstrip())
        was_cut, list_room = summary.cut, MAX_LIST
        if self.settings.cut_at_sentence:
            if was_cut:
                kept = whole_sentences(text.strip(), tokenizer, self._room)
                summary = tokenizer.encode(kept, self._room)
                verdicts = [v for v in verdicts if v.entity.end <= indent + len(kept)]
            list_room = min(max(self.model_room - len(summary.ids), 0), MAX_LIST)
        end, seen = _visible_end(source, document), []
        supported = {v.entity[:2]: v for v in verdicts if v.match.supported}  # By name and type.
        for name, repeats in Counter(v.entity[:2] for v in verdicts if v.match.supported).items():
            found = next(supported[name].mentions(document), None)
            before_cut = takewhile(lambda span: span[0] < end, supported[name].mentions(document))
            seen += (inside := [span for span in before_cut if span[1] <= end])
            if not inside:
                lost["entities_lost_to_cut" if found else "entities_without_mention"] += repeats
        tags = [*[UNLABELLED] * source.prefix_length, *bio_labels(seen, source.spans), UNLABELLED]

        names = [verdict.names for verdict in verdicts]
        entities, list_was_cut = Jaens.encode_list(names, tokenizer, list_room)
        in_words, _ = JaensInWords.encode_list(names, tokenizer, list_room)
        lost.update(lists_cut=int(list_was_cut), summaries_cut=int(was_cut))
        marks = token_marks((verdict.moved(-indent) for verdict in verdicts), summary.spans)
        return Target(summary.ids, entities, tags, marks, in_words, text), lost


def _visible_end(source: Encoded, document: str) -> int:
    """Returns the offset at which the part of the document that the model sees ends."""
    return max((end for _, end in source.spans), default=0) if source.cut else len(document)
