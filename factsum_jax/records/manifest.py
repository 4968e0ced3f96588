"""Opens a prepared folder, as its `manifest.json` describes it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.entities.stop_words import stop_words
from factsum_jax.pretrained.added_characters import Characters
from factsum_jax.pretrained.tokenizer import Tokenizer, load_tokenizer
from factsum_jax.records.preparing.tally import check_treatable
from factsum_jax.records.shards import SplitReader
from factsum_jax.settings.keys import flatten, with_defaults
from factsum_jax.settings.presets import PAPER, UNTREATED
from factsum_jax.settings.schema import CHUNKING, EARLIER_DATA, Config
from factsum_jax.settings.stored import StoredSettings
from factsum_jax.storage.json_files import read_json, read_versioned

MANIFEST, FORMAT, VERSION = "manifest.json", "factsum prepared corpus", 2
STOP_WORDS, TOKENIZER = "stop_words.json", "tokenizer.json"
# A manifest that lacks one of these settings has this value for it.
_IF_ABSENT = dict.fromkeys(("glossary", *CHUNKING)) | EARLIER_DATA
# The recogniser is known by its identity, and the held-out rows by their absence.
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
        """Returns the format's version. Version 1 lacks all that `check_serves` lists."""
        return self.manifest["version"]

    @property
    def characters(self) -> Characters:
        """Returns the characters that its records add to the model's vocabulary."""
        return Characters(
            *(self.manifest.get(key, "") for key in ("characters", "rare_characters"))
        )

    def is_for(self, tokenizer: Tokenizer) -> bool:
        """Says whether its ids are a tokenizer's, before or after the characters are added."""
        if self.manifest["tokenizer"]["identity"] == tokenizer.identity:
            return True
        is_alike = self.characters.added and self.characters.added == tokenizer.characters.added
        return bool(is_alike) and (
            load_tokenizer(self.folder, tokenizer.special_tokens).identity == tokenizer.identity
        )

    def stop_words(self) -> Collection[str]:
        """Returns the folder's copy of them, with which training needs no spaCy, if it has one."""
        path = self.folder / STOP_WORDS
        return set(read_json(path, {"words": [str]})["words"]) if path.exists() else stop_words()

    def settings(self, to_prepare: bool = False) -> StoredSettings:
        """Returns the defaults that it supplies. Version 1 serves only the paper's method.

        Its cut and chunks are among them only `to_prepare`, as training fits those to its model.
        """
        data = data_settings(self.manifest)
        if not to_prepare:
            data = {k: v for k, v in data.items() if k not in ("max_source_length", *CHUNKING)}
        values = (PAPER if self.version == 1 else {}) | flatten({"data": data})
        return replace(
            StoredSettings.of_later(self.folder, self.manifest["settings"]), values=values
        )

    def with_jaens_form(self, config: Config) -> Config:
        """Chooses the form of JAENS if the config leaves it open: the best that the folder has."""
        return with_defaults(config, {"jaens_form": "words" if self.version > 1 else "paper"})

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
    """Returns every data setting of a manifest, those that came after it among them."""
    return _IF_ABSENT | manifest["settings"]


def rules_in(stored: Mapping[str, Any]) -> int:
    """Returns the version of the matcher's rules that made something. The first was not noted."""
    return stored.get("rules", 1)


def training_identity(manifest: dict[str, Any], source_cut: int | None) -> dict[str, Any]:
    """Returns all that decides what a run reads in the training records.

    A setting that is not in use has no part in it, so adding one changes no identity.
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
