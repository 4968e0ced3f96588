"""Settles how a model is decoded: by flags, then a run's config or the model's own settings."""

from dataclasses import asdict, replace
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.decoding.rules import Search
from factsum_jax.models.architecture import Architecture
from factsum_jax.pretrained.model import PretrainedModel
from factsum_jax.pretrained.tokenizer import SpecialIds
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config, DecodingConfig

# Ours to transformers'.
NAMES = {
    "beams": "num_beams",
    "min_length": "min_length",
    "max_length": "max_length",
    "length_penalty": "length_penalty",
    "no_repeat_ngram": "no_repeat_ngram_size",
    "early_stopping": "early_stopping",
    "forced_first": "forced_bos_token_id",
    "forced_last": "forced_eos_token_id",
}
# All else that changes what transformers writes, each with the value at which it does nothing.
_NOT_IMPLEMENTED = {
    "begin_suppress_tokens": [],
    "constraints": [],
    "diversity_penalty": 0,
    "do_sample": False,
    "dola_layers": None,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None,
    "force_words_ids": [],
    "forced_decoder_ids": [],
    "guidance_scale": 1,
    "max_time": None,
    "num_beam_groups": 1,
    "num_return_sequences": 1,
    "penalty_alpha": 0,
    "remove_invalid_values": False,
    "renormalize_logits": False,
    "repetition_penalty": 1,
    "sequence_bias": [],
    "stop_strings": [],
    "suppress_tokens": [],
    "token_healing": False,
    "watermarking_config": None,
    # These act only when sampling.
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "min_p": None,
    "temperature": 1,
    "top_h": None,
    "top_k": 50,
    "top_p": 1,
    "typical_p": 1,
}
_DEFAULT_MAX_LENGTH = 128


def run_search(config: Config, architecture: Architecture, special: SpecialIds) -> Search:
    search = Search(
        architecture.decoder_start,
        special.eos,
        early_stopping=True,
        forced_first=special.bos,
        forced_last=special.eos,
        barred=tuple(special.opening),  # Or a fine-tuned bart-large repeats <s> without end.
        separator=special.separator if config.jaens else None,
    )
    return overridden(search, config.decoding, architecture)


def published_search(model: PretrainedModel) -> tuple[Search, dict[str, Any]]:
    """Also gives those of the model's settings that are not implemented."""
    settings, eos = model.generation_settings(), model.tokenizer.eos
    unused = {
        k: settings[k] for k, idle in _NOT_IMPLEMENTED.items() if settings.get(k, idle) != idle
    }
    if settings.get("eos_token_id", eos) not in (eos, [eos]):
        unused["eos_token_id"] = settings["eos_token_id"]
    words = settings.get("bad_words_ids", [])
    if phrases := [word for word in words if len(word) > 1]:
        unused["bad_words_ids"] = phrases
    for name, value in unused.items():
        log.warning(f"{model.name} sets {name}={value!r}, which is not implemented.")

    own = {ours: settings[name] for ours, name in NAMES.items() if name in settings}
    try:
        for limit in "min", "max":
            if f"{limit}_new_tokens" in settings:  # These leave out the start token.
                own[f"{limit}_length"] = settings[f"{limit}_new_tokens"] + 1
        checked = updated(Config(), {"decoding": own}).decoding
    except (InputError, TypeError) as error:
        raise InputError(f"In {model.name}'s generation settings: {error}") from error
    search = Search(
        settings.get("decoder_start_token_id", model.architecture.decoder_start),
        eos,
        max_length=min(_DEFAULT_MAX_LENGTH, model.architecture.max_positions),
        barred=tuple(word[0] for word in words if len(word) == 1 and word != [eos]),
    )
    return replace(search, **_given(checked)), unused


def overridden(search: Search, flags: DecodingConfig, architecture: Architecture) -> Search:
    given = _given(flags)
    if given.get("forced_first", search.forced_first) is None:  # The model has to write it, then.
        given["barred"] = tuple(token for token in search.barred if token != search.forced_first)
    search = replace(search, **given)
    if search.min_length > search.max_length:
        clash = f"The minimum length, {search.min_length}, is over the maximum, {search.max_length}"
        if "min_length" in given and "max_length" in given:
            raise InputError(f"{clash}. Change one of them.")
        both = search.max_length if "max_length" in given else search.min_length
        log.warning(f"{clash}, so both are now {both}. Set both to choose otherwise.")
        search = replace(search, min_length=both, max_length=both)
    for token in search.forced_first, search.forced_last:
        if token is not None and token >= architecture.vocab:
            raise InputError(
                f"Token {token} cannot be forced: the model's ids end at {architecture.vocab - 1}."
            )
    check_room(search, architecture)
    return search


def check_room(search: Search, architecture: Architecture) -> None:
    if search.room > architecture.max_positions:
        raise InputError(
            f"Decoding could take {search.room} tokens, but the model writes at most "
            f"{architecture.max_positions}. Lower the maximum length."
        )


def _given(flags: DecodingConfig) -> dict[str, Any]:
    return {
        name: None if name.startswith("forced") and value < 0 else value
        for name, value in asdict(flags).items()
        if value is not None and name in (*NAMES, "entity_budget")
    }
