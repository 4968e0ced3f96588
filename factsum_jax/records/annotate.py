"""Turns pairs into records: filters each reference, tokenises, and labels the source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from factsum_jax.corpus.examples import Pair
from factsum_jax.corpus.recipe import Recipe, load_recipe
from factsum_jax.corpus.unlabelled import Unlabelled
from factsum_jax.entities.bio import UNLABELLED, bio_labels
from factsum_jax.entities.filtering import Reference, filter_reference, read_references
from factsum_jax.entities.jaens import JOINER, MAX_LIST, cut_list, entity_list
from factsum_jax.entities.recognisers.recogniser import load_recogniser
from factsum_jax.entities.support import Verdict, load_matcher
from factsum_jax.pretrained.tokenizer import Encoded, Tokenizer, load_tokenizer
from factsum_jax.records.gap_sentences import with_gaps
from factsum_jax.records.record import Record, Target
from factsum_jax.records.tally import Tally
from factsum_jax.settings.schema import DataConfig
from factsum_jax.storage.paths import AnyPath, as_path


@dataclass(frozen=True)
class Annotator:
    """Small enough to send to a worker, which loads the models for itself."""

    settings: DataConfig
    tokenizer_folder: AnyPath | None  # Needed for records, and for filtering within the cut.

    @property
    def recipe(self) -> Recipe:
        recipe = load_recipe(self.settings.recipe)
        return Unlabelled(recipe) if self.settings.gap_sentences else recipe

    @property
    def tokenizer(self) -> Tokenizer:
        assert self.tokenizer_folder is not None
        return load_tokenizer(as_path(self.tokenizer_folder))

    def paired(self, pair: Pair) -> Pair:
        """For pre-training, the pair is made from its document."""
        if not (share := self.settings.gap_sentences):
            return pair
        seen = _end(self._source(pair), pair.document)
        return with_gaps(pair, share, self.tokenizer, seen, self.settings.max_summary_length)

    def references(self, pairs: Sequence[Pair]) -> list[Reference]:
        sources = [pair.document for pair in pairs]
        if self.settings.filter_within_cut:
            sources = [pair.document[: _end(self._source(pair), pair.document)] for pair in pairs]
        return read_references(
            [pair.summary for pair in pairs],
            sources,
            load_recogniser(self.settings.ner, self.settings.types),
            load_matcher(self.settings.matcher),
            self.recipe.sentences,
        )

    def record(self, pair: Pair, reference: Reference) -> tuple[Record, Tally]:
        source, filtered = self._source(pair), filter_reference(reference)
        whole, losses = self._target(pair.document, source, reference.text, reference.verdicts)
        kept = whole if filtered.kept else None
        if filtered.kept and filtered.dropped:
            kept, _ = self._target(pair.document, source, filtered.text, filtered.verdicts)
        tally = Tally.of(pair.id, reference, filtered)
        tally.counts.update(losses, sources_cut=int(source.cut))
        return Record(source.ids, whole, kept, pair.id, pair.document, pair.gaps), tally

    def _source(self, pair: Pair) -> Encoded:
        cut, prefix = self.settings.max_source_length, self.settings.prefix or ""
        assert cut is not None
        return self.tokenizer.encode_source(pair.document, cut, prefix, pair.gaps)

    def _target(
        self, document: str, source: Encoded, text: str, verdicts: Sequence[Verdict]
    ) -> tuple[Target, Counter[str]]:
        """The target, and counts of what it leaves out."""
        losses = Counter(entities_lost_to_cut=0, entities_without_mention=0)
        end, seen = _end(source, document), []
        supported = {v.entity[:2]: v for v in verdicts if v.match.supported}  # By name and type.
        for name, repeats in Counter(v.entity[:2] for v in verdicts if v.match.supported).items():
            found = next(supported[name].mentions(document), None)
            before_cut = takewhile(lambda span: span[0] < end, supported[name].mentions(document))
            seen += (inside := [span for span in before_cut if span[1] <= end])
            if not inside:
                losses["entities_lost_to_cut" if found else "entities_without_mention"] += repeats
        tags = [*[UNLABELLED] * source.lead, *bio_labels(seen, source.spans), UNLABELLED]

        items = entity_list(verdict.names for verdict in verdicts)
        entities = self.tokenizer.encode(JOINER.join(items), MAX_LIST)
        losses["lists_cut"] = int(entities.cut)
        if entities.cut:
            entities = self.tokenizer.encode(cut_list(items, entities.spans[-1][1]), MAX_LIST)
        summary = self.tokenizer.encode(text.strip(), self.settings.max_summary_length)
        losses["summaries_cut"] = int(summary.cut)
        return Target(summary.ids, entities.ids, tags, text), losses


def characters(item: tuple[object, Pair]) -> int:
    """Counts those of a pair, which comes with where it goes or came from."""
    return len(item[1].document) + len(item[1].summary)


def _end(source: Encoded, document: str) -> int:
    """Where the part of the document that the model sees ends."""
    return max((end for _, end in source.spans), default=0) if source.cut else len(document)
