"""Expands a sweep, as it is declared, into a named config for each arm.

A sweep is a preset's name, a mapping of config keys, or a list of those. In a mapping, a list of
values is an axis of a grid, and `name` names its arms.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from factsum_jax.console.errors import InputError
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.presets import FAITHFUL, PLAIN, UNTREATED, with_settings
from factsum_jax.settings.schema import Config

Declared: TypeAlias = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]

MAX_ARMS = 1000
_FAITHFUL = PLAIN | FAITHFUL
PRESETS: dict[str, Declared] = {
    "paper": [
        {"name": "baseline", **PLAIN},
        {"name": "filtered", **PLAIN, "filter": True},
        {
            "name": "bio",
            **UNTREATED,
            "filter": True,
            "jaens": False,
        },  # At the config's alpha.
        {"name": "jaens", **PLAIN, "filter": True, "jaens": True},
    ],
    "faithful": [
        {"name": "baseline", **PLAIN, "regularization.attention_dropout": 0},
        {"name": "filtered", **_FAITHFUL, **UNTREATED, "filter": True},
        {"name": "repaired", **_FAITHFUL, **UNTREATED, "filter": True, "repair": True},
        # Each of these adds one part to the last.
        {"name": "masked", **_FAITHFUL, **UNTREATED, "mask": True},
        {"name": "unlikelihood", **_FAITHFUL, "entity_weight": 1},
        {"name": "faithful", **_FAITHFUL},
    ],
    "alpha": {"alpha": [0, 0.1, 0.2, 0.3, 0.4, 0.5]},
    "none": {},
}
_GROUPS = {key.partition(".")[0] for key in flatten(Config())}
_FORM = 'Declare a grid, {"alpha": [0, 0.3]}, or a list, [{"name": "plain", "alpha": 0}, ...].'


@dataclass(frozen=True)
class Arm:
    name: str
    group: str  # Arms that differ only in seed share a group.
    settings: dict[str, Any]  # What it sets on top of the config.
    config: Config


def preset_under(arms: Declared | None) -> str | None:
    """Returns the preset that arms start from, which for an ablation is the paper's."""
    return None if isinstance(arms, str) and arms.lower() in ("none", "faithful") else "paper"


def expand(declared: Declared, vary: Mapping[str, Any], base: Config) -> list[Arm]:
    """Returns each declared arm, at every point of the grid `vary`."""
    entries = [_crossed(entry, flatten(vary)) for entry in _entries(declared)]
    if (count := sum(math.prod(map(len, axes.values())) for _, axes in entries)) > MAX_ARMS:
        raise InputError(f"The sweep has {count:,} arms, and the limit is {MAX_ARMS:,}. Split it.")
    arms: dict[Config, Arm] = {}
    groups: dict[Config, str] = {}
    for arm in (arm for name, axes in entries for arm in _grid(name, axes, base)):
        if arm.config in arms:
            raise InputError(
                f"The arms {arms[arm.config].name} and {arm.name} have the same settings. "
                "Remove one, or change the config so that they differ."
            )
        group = groups.setdefault(replace(arm.config, seed=0), arm.group)
        arms[arm.config] = replace(arm, group=group)
    for names in [arm.name for arm in arms.values()], list(groups.values()):
        if len(set(names)) < len(names):
            raise InputError(f"Two arms are named {max(names, key=names.count)}. Rename one.")
    return list(arms.values())


def _entries(declared: Any) -> list[dict[str, Any]]:
    entries = [entry for item in _values(declared) for entry in _unfolded(item)]
    if not entries:
        raise InputError(f"The sweep is empty. {_FORM}")
    return entries


def _unfolded(item: Any) -> list[dict[str, Any]]:
    if isinstance(item, str):
        if item.lower() not in PRESETS:
            raise InputError(
                f"There are no arms called {item!r}. The presets are: {', '.join(PRESETS)}. "
                "Your own go beside the config, in its file."
            )
        return _entries(PRESETS[item.lower()])
    item = item.to_dict() if isinstance(item, ConfigDict) else item
    if not isinstance(item, Mapping):
        raise InputError(f"The sweep holds something other than settings. {_FORM}")
    # This form maps arms' names to settings. A lone key is more likely a mistyped config group.
    if len(item) > 1 and all(isinstance(v, Mapping) and k not in _GROUPS for k, v in item.items()):
        return [{"name": name} | flatten(settings) for name, settings in item.items()]
    return [flatten(item)]


def _crossed(entry: dict[str, Any], vary: dict[str, Any]) -> tuple[str | None, dict[str, list]]:
    name = entry.pop("name", None)
    name = name.strip() if isinstance(name, str) else name
    is_text = isinstance(name, str) and name and name.isprintable()
    if name is not None and (not is_text or name.isdigit()):  # --arm takes numbers too.
        raise InputError(f"An arm's name is {name!r}. Make it one line of text, and not a number.")
    if both := [key for key in vary if key in entry]:
        raise InputError(
            f"The arms already set {both[0]}, so it cannot be varied as well. To vary it in "
            "place of them, add --arms none."
        )
    axes = {key: _values(value) for key, value in (entry | vary).items()}
    if empty := [key for key, values in axes.items() if not values]:
        raise InputError(f"The sweep lists no values for {empty[0]}. List at least one.")
    return name, axes


def _values(value: Any) -> list[Any]:
    is_one = isinstance(value, str | Mapping | ConfigDict) or not isinstance(value, Iterable)
    values = [value] if is_one else list(islice(value, MAX_ARMS + 1))
    if len(values) > MAX_ARMS:
        raise InputError(f"The sweep lists too many arms: the limit is {MAX_ARMS:,}. Split it.")
    return values


def _grid(name: str | None, axes: dict[str, list], base: Config) -> Iterator[Arm]:
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))  # A value may be a whole group of settings.
        config, keys = with_settings(base, point), flatten(point)
        if "epochs" in keys and config.steps:
            raise InputError(
                f"The arms set epochs, which do nothing while steps is {config.steps}. "
                "Add --config.steps=none."
            )
        settings = {key: value for key, value in flatten(config).items() if key in keys}
        shown = flatten({key: v for key, v in point.items() if not name or len(axes[key]) > 1})
        parts = [name] if name else []
        parts += [_label(key, settings[key]) for key in shown if key != "seed"]
        seed = [_label("seed", config.seed)] if "seed" in axes else []
        yield Arm(",".join(parts + seed) or "base", ",".join(parts) or "base", settings, config)


def _label(key: str, value: Any) -> str:
    short = key.rpartition(".")[2]
    if isinstance(value, tuple):
        value = "+".join(value)
    elif not isinstance(value, str):
        value = f"{value:.10g}" if isinstance(value, float) else str(value).lower()
    return f"{key if hasattr(Config, short) else short}={value}"
