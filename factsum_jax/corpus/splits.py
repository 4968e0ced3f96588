"""Makes a quick first pass over a corpus, to check every row and assign it to a split."""

import hashlib
import heapq
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar
from factsum_jax.corpus.examples import Pair, as_pair, clean_pair
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.source import Source
from factsum_jax.corpus.unlabelled import Unlabelled, check_plain_text, read_texts

SPLITS = ("train", "validation", "test")
MAX_HELD_OUT = 5000  # Distinct documents in a split that is held out.
_SAMPLE, _SAMPLED_CHARACTERS = 1000, 200_000  # The sample's pairs, and each one's length.
_TRAIN, _LEFT_OUT = 0, len(SPLITS)  # A row's split is stored as its index.

# Only hashes are kept of each row: of its document, of both texts and of its id.
_DIGEST = np.dtype([("document", "<u8"), ("pair", "<u8"), ("id", "<u8"), ("split", "u1")])


@dataclass(frozen=True)
class Survey:
    files: dict[str, list[Source]]
    recipe: Recipe
    digests: dict[str, np.ndarray]  # For the usable rows of each given split's files.
    skipped: dict[str, Counter[str]]
    sample: list[Pair]  # Random training pairs, or all of them if few.

    def __len__(self) -> int:
        return sum(map(self.count, SPLITS))

    def count(self, split: str) -> int:
        return len(self._of(split))

    @property
    def is_trained_on(self) -> np.ndarray:
        """Says of each usable row of the training files whether it stays in train."""
        return self.digests["train"]["split"] == _TRAIN

    def pairs(self) -> Iterator[tuple[str, Pair]]:
        """Reads the files again, and gives each cleaned pair in order, a split at a time."""
        with tempfile.TemporaryFile("w+") as held_out:
            for given, sources in self.files.items():
                usable = _usable(sources, self.recipe, given, Counter())
                pairs = (pair._replace(prompt="") for pair in usable)
                for split, pair in zip(self.digests[given]["split"], pairs, strict=True):
                    if split == _LEFT_OUT:
                        continue
                    if SPLITS[split] == given:
                        yield given, pair
                    else:
                        print(json.dumps([SPLITS[split], *pair]), file=held_out)
            for wanted in SPLITS:
                held_out.seek(0)
                rows = map(json.loads, held_out)
                yield from ((split, Pair(*pair)) for split, *pair in rows if split == wanted)

    def describe(self, split: str) -> dict[str, Any]:
        digests = self._of(split)
        content = hashlib.sha256(digests["pair"].tobytes())
        if split != "train":  # Training records hold no ids.
            content.update(digests["id"].tobytes())
        content.update((self.files["train"][0].reading.shared_text or "").encode())
        return {
            "content": content.hexdigest()[:32],
            "held_out": split not in self.files,
            "skipped": dict(self.skipped.get(split, {})),
        }

    def overlap(self) -> dict[str, int]:
        """Counts the rows of each later split whose document is in an earlier one too."""
        return {
            f"{later}_in_{earlier}": int(
                np.isin(self._of(later)["document"], self._of(earlier)["document"]).sum()
            )
            for earlier, later in combinations(SPLITS, 2)
        }

    def _of(self, split: str) -> np.ndarray:
        digests = self.digests.get(split, self.digests["train"])
        return digests[digests["split"] == SPLITS.index(split)]


def survey(
    files: dict[str, list[Source]],
    recipe: Recipe,
    fraction: float,
    seed: int,
    drop_overlap: bool = False,
    note: Callable[[str, Pair], None] | None = None,
) -> Survey:
    """Reads every row once. `note` is called with each usable pair and its file's split."""
    digests, skipped = {}, {split: Counter[str]() for split in files}
    sampled: list[tuple[int, int, Pair]] = []
    for split, sources in files.items():
        for source in sources if isinstance(recipe, Unlabelled) else ():
            check_plain_text(source)
        usable = _usable(sources, recipe, split, skipped[split], note)
        pairs = bar(f"Checking {split}", usable, unit=" rows")
        digested = _digested(pairs, split, sampled if split == "train" else None)
        digests[split] = np.fromiter(digested, _DIGEST)
        if not len(digests[split]):
            reasons = ", ".join(f"{reason}: {n}" for reason, n in skipped[split].items())
            raise InputError(
                f"{_names(sources)}: every row was skipped ({reasons}). "
                "Check the fields and the recipe."
            )
    if drop_overlap:
        skipped["train"] += _leave_out_overlap(digests, files["train"])
    _hold_out(
        digests["train"], [s for s in SPLITS if s not in files], fraction, seed, files["train"]
    )
    sample = [pair for _, row, pair in sampled if digests["train"]["split"][row] == _TRAIN]
    return Survey(files, recipe, digests, skipped, sample or [sampled[0][2]])


def _digested(
    pairs: Iterable[Pair], split: str, sampled: list[tuple[int, int, Pair]] | None
) -> Iterator[tuple[int, int, int, int]]:
    """Yields each pair's digest. The heap `sampled` keeps the pairs of the highest hashes."""
    for row, pair in enumerate(pairs):
        yield (digest := _digest(pair, split))
        if sampled is not None:
            push = heapq.heappush if len(sampled) < _SAMPLE else heapq.heappushpop
            start = pair._replace(document=pair.document[:_SAMPLED_CHARACTERS], prompt="")
            push(sampled, (digest[1], row, start))


def _usable(
    sources: list[Source],
    recipe: Recipe,
    split: str,
    skipped: Counter[str],
    note: Callable[[str, Pair], None] | None = None,
) -> Iterator[Pair]:
    for row in read_rows(*sources) if recipe.summary_fields else read_texts(*sources):
        # An empty test row stays, so that outputs line up with the test file.
        pair = as_pair(row, recipe, may_choose=split != "train")
        pair, reason = clean_pair(pair, recipe, keep_empty=split == "test")
        if reason is None:
            if note:
                note(split, pair)
            yield pair
        else:
            skipped[reason] += 1


def _digest(pair: Pair, split: str) -> tuple[int, int, int, int]:
    given = pair.prompt or pair.document
    document, both = " ".join(given.casefold().split()), f"{len(given)} {given}{pair.summary}"
    return _hash(document), _hash(both), _hash(repr(pair.id)), SPLITS.index(split)


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _leave_out_overlap(digests: dict[str, np.ndarray], sources: list[Source]) -> Counter[str]:
    """Takes out of train the rows whose document another file has too. Counts them by reason."""
    train, counts = digests["train"], Counter[str]()
    for split in (split for split in ("test", "validation") if split in digests):
        shared = np.isin(train["document"], digests[split]["document"])
        counts[f"its document is also in {split}"] = int((train["split"][shared] == _TRAIN).sum())
        train["split"][shared] = _LEFT_OUT
    if (train["split"] == _LEFT_OUT).all():
        raise InputError(
            f"{_names(sources)}: every training document is also in validation or test, whose "
            "scores would then mean nothing. Leave those two out, and rows are held out for them. "
            "Or pass --config.data.drop_overlap=False."
        )
    return counts


def _hold_out(
    digests: np.ndarray, missing: list[str], fraction: float, seed: int, sources: list[Source]
) -> None:
    """Assigns training rows to the `missing` splits. Rows with equal documents move together."""
    distinct = np.unique(digests["document"][digests["split"] != _LEFT_OUT])
    documents = np.random.RandomState(seed).permutation(distinct)
    size = min(max(round(fraction * len(documents)), 1), MAX_HELD_OUT)
    if size * len(missing) >= len(documents):
        raise InputError(
            f"{_names(sources)}: {len(documents)} distinct documents are too few to hold out "
            f"{' and '.join(missing)} rows. Add rows, or pass --{' and --'.join(missing)}."
        )
    for split in missing:
        # From opposite ends, so that giving one file does not change the other held-out split.
        chosen = documents[:size] if split == "validation" else documents[-size:]
        digests["split"][np.isin(digests["document"], chosen)] = SPLITS.index(split)


def _names(sources: list[Source]) -> str:
    return ", ".join(map(str, sources))
