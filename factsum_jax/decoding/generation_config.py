"""Translates between our decoding settings and transformers' generation_config.json."""

from dataclasses import replace
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.decoding.search.settings import SEARCH_SETTINGS, SearchSettings, given_settings
from factsum_jax.pretrained.model import PretrainedModel
from factsum_jax.records.target_format import TargetFormat
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config

TRANSFORMERS_NAMES = {name: s.transformers for name, s in SEARCH_SETTINGS.items() if s.transformers}
# Settings of transformers that we do not implement, each with the value that turns it off.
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


def pretrained_defaults(model: PretrainedModel) -> tuple[SearchSettings, dict[str, Any]]:
    """Returns a model's default search settings, and those in its files that we ignore."""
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

    given = {ours: settings[name] for ours, name in TRANSFORMERS_NAMES.items() if name in settings}
    try:
        for limit in "min", "max":
            if f"{limit}_new_tokens" in settings:  # Add 1 for the start token.
                given[f"{limit}_length"] = settings[f"{limit}_new_tokens"] + 1
        checked = updated(Config(), {"decoding": given}).decoding
    except (InputError, TypeError) as error:
        raise InputError(f"In {model.name}'s generation settings: {error}") from error
    search = SearchSettings(
        start=settings.get("decoder_start_token_id", model.architecture.decoder_start),
        eos=eos,
        target_format=TargetFormat(model.tokenizer.special),
        max_length=min(SEARCH_SETTINGS["max_length"].fallback, model.architecture.max_positions),
        barred=tuple(word[0] for word in words if len(word) == 1 and word != [eos]),
    )
    return replace(search, **given_settings(checked)), unused


def generation_config(search: SearchSettings) -> dict[str, Any]:
    """Returns the settings with which transformers comes nearest to this search."""
    config = {theirs: getattr(search, ours) for ours, theirs in TRANSFORMERS_NAMES.items()}
    config["bad_words_ids"] = [[token] for token in search.barred] or None
    if search.target_format.has_preamble:
        # transformers counts the preamble in its limit, and would block the listed names.
        config |= {"max_length": search.max_tokens, "no_repeat_ngram_size": 0}
    return config
