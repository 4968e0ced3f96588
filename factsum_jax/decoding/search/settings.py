"""Resolves the decoding settings: flags override a run's config, which overrides the defaults."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar, cast

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.models.architecture import Architecture
from factsum_jax.records.target_format import TargetFormat
from factsum_jax.settings.declaration import Resolved, settings_of
from factsum_jax.settings.schema import GENERATION_FLAGS, SETTINGS, SearchConfig

Function = TypeVar("Function", bound=Callable[..., Any])

SEARCH_SETTINGS = settings_of(SearchConfig)


@dataclass(frozen=True, kw_only=True)
class SearchSettings(SearchConfig[Resolved]):
    """Holds a search's resolved settings. A setting that is not given takes its fallback.

    If `forced_first` or `forced_last` is None, nothing is forced. Changing any field recompiles.
    """

    start: int  # The id that the decoder reads first.
    eos: int
    target_format: TargetFormat = TargetFormat()
    barred: tuple[int, ...] = ()  # Tokens that the model may not choose. They can still be forced.
    # Tokens reserved for a user's entity list, which may exceed `entity_budget`.
    given_room: int = 0
    strategy: str = field(default="beam_search", repr=False)  # A key of `STRATEGIES`.

    def __post_init__(self) -> None:
        for name, setting in SEARCH_SETTINGS.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, setting.fallback)

    @property
    def start_length(self) -> int:
        """Counts the tokens that start every sequence: `start`, and `forced_first` if it is set."""
        return 1 + (self.forced_first is not None)

    @property
    def max_tokens(self) -> int:
        """Returns the most tokens that a sequence can have, with its preamble."""
        budget = max(self.entity_budget, self.given_room)
        return self.max_length + self.target_format.preamble_room(budget)

    def in_use(self) -> dict[str, Any]:
        """Returns the settings by name, without those that belong to another target format."""
        return {
            name: getattr(self, name)
            for name, setting in SEARCH_SETTINGS.items()
            if setting.only_for in ("", self.target_format.name)
        }


def run_defaults(architecture: Architecture, target_format: TargetFormat) -> SearchSettings:
    """Returns the search of a model that factsum trained, before its config is applied."""
    return SearchSettings(
        start=architecture.decoder_start,
        eos=target_format.special.eos,
        target_format=target_format,
        early_stopping=True,
        forced_first=target_format.special.bos,
        forced_last=target_format.special.eos,
        # Bar the opening token, which some fine-tuned models would repeat without end.
        barred=tuple(target_format.special.opening),
    )


def resolve_search(
    defaults: SearchSettings, architecture: Architecture, *layers: SearchConfig
) -> SearchSettings:
    """Applies each layer of settings over the defaults, in order, and checks the result."""
    given = [given_settings(layer) for layer in layers]
    search = replace(defaults, **{name: value for layer in given for name, value in layer.items()})
    if search.forced_first is None:  # It is no longer forced, so let the model choose that token.
        search = replace(
            search, barred=tuple(t for t in search.barred if t != defaults.forced_first)
        )
    if search.min_length > search.max_length:
        search = _with_room(search, given, architecture.max_positions)
    for token in search.forced_first, search.forced_last:
        if token is not None and token >= architecture.vocab:
            raise InputError(
                f"Token {token} cannot be forced: the model's ids end at {architecture.vocab - 1}."
            )
    if search.max_tokens > architecture.max_positions:
        raise InputError(
            f"Decoding could take {search.max_tokens} tokens, but the model writes at most "
            f"{architecture.max_positions}. Lower the maximum length."
        )
    return search


def given_settings(layer: SearchConfig) -> dict[str, Any]:
    """Returns the settings that a layer has a value for. A forced token of -1 becomes None."""
    values = {name: getattr(layer, name) for name in SEARCH_SETTINGS}
    given = {name: value for name, value in values.items() if value is not None}
    return given | {name: None for name in ("forced_first", "forced_last") if values[name] == -1}


def _with_room(
    search: SearchSettings, given: list[dict[str, Any]], positions: int
) -> SearchSettings:
    """Resolves a minimum length over the maximum, by keeping the limit that was given last.

    If the maximum was given last, the minimum becomes 0. Otherwise the maximum rises to the sum of
    both limits, as far as the model allows, because equal limits would cut every summary off.
    """
    clash = f"The minimum length, {search.min_length}, is over the maximum, {search.max_length}"
    last = next((layer for layer in given[::-1] if layer.keys() & {"min_length", "max_length"}), {})
    if "min_length" in last and "max_length" in last:
        raise InputError(f"{clash}. Change one of them.")
    if "max_length" in last:
        log.info(f"{clash}, so there is no minimum.")
        return replace(search, min_length=0)
    most = positions - (search.max_tokens - search.max_length)
    longest = max(min(search.min_length + search.max_length, most), search.min_length)
    log.info(f"{clash}, so the maximum is now {longest}.")
    return replace(search, max_length=longest)


def takes_generation_flags(function: Function) -> Function:
    """Spells out a function's `**flags` as one keyword for each of `GENERATION_FLAGS`.

    Then `help` lists them, and a mistyped one is a TypeError.
    """
    signature = inspect.signature(function)
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    for name, key in GENERATION_FLAGS.items():
        default = None if SETTINGS[key].may_be_none else SETTINGS[key].default
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
    signature = signature.replace(parameters=parameters)

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        signature.bind(*arguments, **keywords)
        return function(*arguments, **keywords)

    vars(checked)["__signature__"] = signature
    return cast(Function, checked)
