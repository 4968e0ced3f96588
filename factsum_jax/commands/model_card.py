"""Writes an export's model card, and tells whether the user has edited it."""

import hashlib
import inspect
import json
import re
from pathlib import Path
from typing import Any

import jinja2

from factsum_jax.decoding.loading import OpenedModel
from factsum_jax.entities.glossary import KEPT_GLOSSARY
from factsum_jax.pretrained.custom_files import custom_recognisers
from factsum_jax.records.preparing.digits import NUMBER_WORDS, as_digits
from factsum_jax.records.target_format import CardText
from factsum_jax.settings.presets import treatments
from factsum_jax.settings.schema import DataConfig

CARD = "README.md"
_TEMPLATE = Path(__file__).with_name("model_card.md")
_OF_A_CHECKPOINT = re.compile(rb"(?<=at step )\d+|[0-9a-f]{64}")


def render_card(
    model: OpenedModel,
    text: CardText,
    run: dict[str, Any],
    is_adapter: bool,
    step: int,
    sha256: str,
) -> bytes:
    """Fills in the card. `run` is the run's description, and `sha256` that of the weights."""
    config = model.config
    template = jinja2.Template(
        _TEMPLATE.read_text("utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return template.render(
        step=step,
        sha256=sha256,
        is_adapter=is_adapter,
        config=config,
        base=run["inputs"]["model"],
        base_is_a_folder="base" in run,
        has_characters=bool(model.tokenizer.characters.added),
        loses_characters=not model.tokenizer.is_byte_level,
        glossary=config.data.glossary and KEPT_GLOSSARY,
        recognisers=custom_recognisers(config.data.ner),
        commit=run.get("commit"),
        prefix=json.dumps(config.data.prefix) if config.data.prefix else "",
        format=text,
        digits=config.data.digits and inspect.getsource(as_digits),
        number_words=NUMBER_WORDS,
        tied=model.architecture.tied,
        line_end=model.tokenizer.line_end,
        one_pass=one_pass_length(config.data),
        treatments=treatments(config),
    ).encode()


def one_pass_length(data: DataConfig) -> int:
    """Returns the most tokens that the encoder was trained to read at once."""
    return min(filter(None, (data.chunk, data.max_source_length)))


def digest(card: bytes) -> str:
    return hashlib.sha256(card).hexdigest()


def is_edited(path: Path, written: str | None, new: bytes) -> bool:
    """Says whether the card differs from the one whose `digest` the export recorded.

    With no digest on record, it is edited if it differs from `new` beyond the step and hashes.
    """
    if not path.is_file():
        return False
    if written is not None:
        return digest(path.read_bytes()) != written
    return _OF_A_CHECKPOINT.sub(b"", path.read_bytes()) != _OF_A_CHECKPOINT.sub(b"", new)
