"""Opens a prepared folder, as its `manifest.json` describes it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.entities.stop_words import stop_words
from factsum_jax.models.architecture import Architecture
from factsum_jax.pretrained.added_characters import Characters
from factsum_jax.pretrained.sources import with_chunk
from factsum_jax.pretrained.tokenizer import Tokenizer, load_tokenizer
from factsum_jax.records.preparing.tally import check_treatable
from factsum_jax.records.shards import SplitReader
from factsum_jax.settings.keys import differences, flatten, updated
from factsum_jax.settings.presets import PAPER, UNTREATED
from factsum_jax.settings.schema import CHUNKING, EARLIER_DATA, Config
from factsum_jax.settings.stored import StoredSettings
from factsum_jax.storage.json_files import read_json, read_versioned

MANIFEST, FORMAT, VERSION = "manifest.json", "factsum prepared corpus", 2
STOP_WORDS, TOKENIZER = "stop_words.json", "tokenizer.json"
# A manifest that lacks one of these settings has this value for it.
_IF_ABSENT = dict.fromkeys(("glossary", *CHUNKING)) | EARLIER_DATA
# `training_identity` covers these by the recogniser's version and the training rows' hash.
_KNOWN_OTHERWISE = ("ner", "types", "glossary", "holdout_fraction", "holdout_seed")
_SINCE_VERSION_2 = ("repair", "mask", "entity_weight")
_SETTINGS = """recipe ner types matcher max_summary_length filter_within_cut gap_sentences
    holdout_fraction holdout_seed"""
_COUNTS = """pairs pairs_kept sentences sentences_kept sources_cut summaries_cut lists_cut
    entities_lost_to_cut entities_without_mention"""
_SPLIT = dict.fromkeys(_COUNTS.split(), int) | {
    "content": str,
    "held_out": bool,
    "skipped": dict,
    "precision_source": float | int | None,
    "first_dropped": [{"id": object, "sentence": str, "unsupported": [str]}],
    "shards": [{"file": str, "bytes": int}],
    "index_sha256": str,
}
_SHAPE = {
    "settings": dict.fromkeys(_SETTINGS.split(), object) | {"max_source_length": int},
    "tokenizer": {"name": str, "identity": str},
    "recogniser": {"name": str, "version": str, "types": [str]},
    "splits": dict.fromkeys(("train", "validation", "test"), _SPLIT),
    "overlap": dict,
}


@dataclass(frozen=True)
class Prepared:
    folder: Path
    manifest: dict[str, Any]

    def split(self, name: str) -> SplitReader:
        return SplitReader(self.folder, name, self.manifest["splits"][name], self.version)

    @property
    def version(self) -> int:
        return self.manifest["version"]

    @property
    def characters(self) -> Characters:
        """Returns the characters that its records add to the model's vocabulary."""
        return Characters(
            *(self.manifest.get(key, "") for key in ("characters", "rare_characters"))
        )

    def stop_words(self) -> Collection[str]:
        """Returns the folder's copy of the stop words, if any, so that training needs no spaCy."""
        path = self.folder / STOP_WORDS
        return set(read_json(path, {"words": [str]})["words"]) if path.exists() else stop_words()

    def settings(self, to_prepare: bool = False) -> StoredSettings:
        """Returns the defaults that it gives `load_config`. Version 1 adds the paper's method.

        The cut and the chunks are included only `to_prepare`. For training, `applied` sets them.
        """
        data = data_settings(self.manifest)
        if not to_prepare:
            data = {k: v for k, v in data.items() if k not in ("max_source_length", *CHUNKING)}
        values = (PAPER if self.version == 1 else {}) | flatten({"data": data})
        return replace(
            StoredSettings.of_later(self.folder, self.manifest["settings"]), values=values
        )

    def check_tokenizer(self, tokenizer: Tokenizer, model: str) -> None:
        """Refuses a tokenizer that is not the folder's, with or without the added characters."""
        used, added = self.manifest["tokenizer"], self.characters.added
        is_same = used["identity"] == tokenizer.identity
        if not is_same and added and added == tokenizer.characters.added:
            extended = load_tokenizer(self.folder, tokenizer.special_tokens)
            is_same = extended.identity == tokenizer.identity
        if not is_same:
            raise InputError(
                f"{self.folder} was prepared with the tokenizer of {used['name']}, and "
                f"{model} has another. Prepare it again with --config.model={model}."
            )

    def applied(self, config: Config, architecture: Architecture) -> Config:
        """Returns `config` with this folder's data settings, and a form of JAENS that it serves.

        The config may still set a shorter cut, and the chunks, which no record depends on. Another
        matcher is refused, and any other difference is a warning.
        """
        settings, asked = data_settings(self.manifest), config.data
        if asked.matcher != settings["matcher"]:
            raise InputError(
                f"The matcher {settings['matcher']} judged the references in {self.folder}, and "
                f"this config asks for {asked.matcher}. Prepare again with the same config, or "
                f"pass --config.data.matcher={settings['matcher']}."
            )
        given = {key: value for key, value in asdict(asked).items() if value is not None}
        settings |= {key: given[key] for key in CHUNKING if key in given}
        prepared_cut = settings["max_source_length"]
        asked_cut = min(prepared_cut, asked.max_source_length or 0)
        sizes = replace(asked, max_source_length=asked_cut, chunk=settings["chunk"])
        settings["chunk"] = with_chunk(sizes, architecture).chunk
        limit = math.inf if settings["chunk"] else architecture.max_positions
        settings["max_source_length"] = cut = asked_cut or min(prepared_cut, limit)
        if cut < prepared_cut:
            if settings["filter_within_cut"]:
                raise InputError(
                    f"{self.folder} was filtered within {prepared_cut} tokens, and this run sees "
                    f"{cut}. Prepare it again with --config.data.max_source_length={cut}."
                )
            sources = self.split("train").index["source"]
            log.warning(
                f"Cutting sources at {cut} tokens, not {prepared_cut} as they were prepared, "
                f"shortens {(sources > cut).sum():,} of {len(sources):,} training sources."
            )
        if changes := differences({"data": settings}, {"data": given}):
            log.warning(f"Using {self.folder} as it was prepared, though {'; '.join(changes)}.")
        if asked.chunk and asked.chunk >= cut:
            log.warning(
                f"Sources are cut at {cut:,} tokens, so each fits one chunk. To read more of them, "
                "prepare with a higher data.max_source_length."
            )
        if config.jaens and config.jaens_form is None and self.version == 1:
            log.warning(
                f"An earlier release prepared {self.folder}, so JAENS has the paper's form, which "
                "fails in short runs. Prepare again for the form that is now the default."
            )
        return updated(self.with_jaens_form(config), {"data": settings})

    def with_jaens_form(self, config: Config) -> Config:
        """Sets an automatic `jaens_form` to the best form that this folder serves."""
        form = config.jaens_form or ("words" if self.version > 1 else "paper")
        return replace(config, jaens_form=form)

    def check_serves(self, config: Config) -> None:
        """Refuses a treatment of the references that this folder has nothing stored for."""
        check_treatable(self.manifest, config)
        asked = [key for key in _SINCE_VERSION_2 if getattr(config, key) != UNTREATED[key]]
        asked += ["jaens_form=words"] * (config.jaens and config.jaens_form == "words")
        if asked and self.version < 2:
            raise InputError(
                f"{self.folder} was prepared by an earlier release, and cannot serve "
                f"{' or '.join(asked)}. Prepare again: delete that folder, or name a new one."
            )


def open_prepared(folder: Path) -> Prepared:
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not prepared data: it has no {MANIFEST}. "
            "Name the folder that `factsum prepare --out` wrote."
        )
    return Prepared(folder, read_versioned(folder / MANIFEST, FORMAT, VERSION, _SHAPE))


def settings_at(folder: Path, to_prepare: bool = False) -> StoredSettings | None:
    """Returns the defaults that a folder supplies, if it is prepared."""
    return open_prepared(folder).settings(to_prepare) if (folder / MANIFEST).is_file() else None


def data_settings(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a manifest's data settings, filling in any that were added since it was written."""
    return _IF_ABSENT | manifest["settings"]


def training_identity(manifest: dict[str, Any], source_cut: int | None) -> dict[str, Any]:
    """Returns what identifies the training records as a run reads them.

    A setting at its `_IF_ABSENT` value is left out, so that a new setting changes no identity.
    """
    return {
        "training_rows": manifest["splits"]["train"]["content"],
        "source_cut": source_cut,
        "tokenizer": manifest["tokenizer"]["identity"],
        **({"characters": manifest["characters"] or None} if "characters" in manifest else {}),
        "recogniser": manifest["recogniser"],
        "data": {
            key: value
            for key, value in data_settings(manifest).items()
            if key not in _KNOWN_OTHERWISE and (key, value) not in _IF_ABSENT.items()
        },
    }
