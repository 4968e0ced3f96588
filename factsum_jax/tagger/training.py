"""Trains and evaluates a tagger, for `factsum tagger train` and `eval`."""

import re
from collections.abc import Collection, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.interrupts import interruptible
from factsum_jax.console.progress import log
from factsum_jax.corpus.source import Reading, Source
from factsum_jax.kernels.startup import start_jax
from factsum_jax.storage.files import is_half_moved, is_vacant, staged_folder
from factsum_jax.storage.paths import AnyPath, local_path
from factsum_jax.tagger import stored
from factsum_jax.tagger.description import TAGGER
from factsum_jax.tagger.fit import fit
from factsum_jax.tagger.inputs.passages import WORD
from factsum_jax.tagger.inputs.vector_sources import STOCK, load_vectors
from factsum_jax.tagger.inputs.vectors import Vectors
from factsum_jax.tagger.labelled.reader import read_labelled
from factsum_jax.tagger.labelled.text import LabelledText
from factsum_jax.tagger.labelled.token_lists import TagNames
from factsum_jax.tagger.metrics import evaluate
from factsum_jax.tagger.settings import load_settings

_LANGUAGE = re.compile(r"([a-z]{2,3})(?:[-_]\w+)*")
_HELD_OUT = 10  # Without a dev file, every tenth text.


@interruptible()
def train_tagger(
    train: AnyPath | Sequence[AnyPath],
    *,
    lang: str,
    out: AnyPath,
    dev: AnyPath | None = None,
    vectors: AnyPath | None = None,
    config: AnyPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    encoding: str = "utf-8",
    tag_names: TagNames = None,
) -> dict[str, Any]:
    """Trains a tagger into `out`, which is new or empty. Returns its scores on the dev set."""
    settings, reading = load_settings(config, overrides), Reading.of(None, encoding, None)
    if not (code := _LANGUAGE.fullmatch(lang.strip().lower())):
        raise InputError(f"{lang!r} is not a language's code. Use one such as en, ru or de.")
    if not is_vacant(out := local_path(out)) and not is_half_moved(out, TAGGER):
        raise InputError(f"{out} is not empty. Choose a new folder, or delete that one.")
    paths = [train] if isinstance(train, str | PathLike) else train
    files = [read_labelled(Source(path, reading), tag_names) for path in paths]
    samples = [sample for listed, _ in files for sample in listed]
    if dev is None:
        if len(samples) < _HELD_OUT:
            raise InputError(f"{len(samples)} text(s) are too few to hold any out. Pass --dev.")
        held_out = samples[_HELD_OUT - 1 :: _HELD_OUT]
        del samples[_HELD_OUT - 1 :: _HELD_OUT]
        log.info(f"With no --dev, every tenth text is held out: {len(held_out):,} in all.")
    else:
        files.append(read_labelled(Source(dev, reading), tag_names))
        held_out = files[-1][0]
    if not (types := _types(samples)):
        raise InputError("The training data has no entities. Check that the labels were exported.")
    if not _types(held_out):
        raise InputError("The dev set has no entities. Pass --dev a file that has some.")
    unseen = _unseen(held_out, types, "the dev set")
    if vectors is None and code[1] not in STOCK:
        log.warning(
            f"There are no stock word vectors for {code[1]!r}, so the tagger works from spelling "
            "alone. It does much better with some: pass --vectors."
        )
    start_jax()
    with staged_folder(out, TAGGER) as staging:
        name = STOCK.get(code[1], "none") if vectors is None else fspath(vectors)
        table = load_vectors(name)
        if name != "none":
            _report_coverage(table, name, samples)
        model, history = fit(samples, held_out, settings, code[1], table)
        training = {"vectors": Path(name).name, **history}
        scores = evaluate(model, held_out)
        stored.save(model, staging, training)
    changes = {key: sum(counts[key] for _, counts in files) for key in files[0][1]}
    return scores | training | changes | {"unseen_types": unseen}


def evaluate_tagger(
    path: AnyPath, *, model: AnyPath, encoding: str = "utf-8", tag_names: TagNames = None
) -> dict[str, Any]:
    """Returns precision, recall and F1 on a labelled file: exact, by overlap and by type."""
    start_jax()
    tagger = stored.load(Path(model))
    source = Source(path, Reading.of(None, encoding, None))
    samples, changes = read_labelled(source, tag_names)
    unseen = _unseen(samples, tagger.spec.types, source.name)
    return evaluate(tagger, samples) | changes | {"unseen_types": unseen}


def _report_coverage(vectors: Vectors, name: str, samples: Sequence[LabelledText]) -> None:
    words = [word for sample in samples[:2000] for word in WORD.findall(sample.text)]
    words = [word for word in words if word.isalpha()]
    if words and (share := (vectors.find(words) >= 0).mean()) < 0.5:
        log.warning(
            f"Only {share:.0%} of the training words are in {name}. Check that its words are plain "
            "ones, in the same language."
        )


def _types(samples: Sequence[LabelledText]) -> set[str]:
    return {entity.label for sample in samples for entity in sample.entities}


def _unseen(samples: Sequence[LabelledText], known: Collection[str], where: str) -> list[str]:
    if unseen := sorted(_types(samples).difference(known)):
        log.warning(
            f"These types are in {where} and not in the training data, so they count as missed: "
            f"{', '.join(unseen)}."
        )
    return unseen
