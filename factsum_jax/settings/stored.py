"""Lets a stored folder supply the settings that a later command leaves out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from factsum_jax.settings.keys import flatten, updated
from factsum_jax.settings.schema import EARLIER_DATA, SETTINGS, Config


@dataclass(frozen=True)
class StoredSettings:
    """Holds a run's, a prepared folder's or a sweep's settings, by their dotted keys.

    They are the defaults of any command that continues it, so a release can change its defaults.
    """

    place: Path
    values: Mapping[str, Any]
    # What the command that made the folder asked for, if that is known.
    asked: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_later(cls, place: Path, data: Mapping[str, Any]) -> "StoredSettings":
        """Returns the `earlier` value of each data setting that a folder's `data` predates.

        It applies even if a command asks for today's default.
        """
        later = {f"data.{name}": value for name, value in EARLIER_DATA.items() if name not in data}
        return cls(place, later, {key: SETTINGS[key].default for key in later})

    def applied(self, config: Config, given: Collection[str]) -> Config:
        """Returns `config` with the stored values, except for the keys that the user has changed.

        A key is changed if it is `given`, and is neither "auto" nor what was first `asked`.
        """
        now, first = flatten(config), flatten(updated(config, self.asked))
        given = {key for key in given if now[key] is not None or not SETTINGS[key].auto}
        kept = {
            key: value
            for key, value in self.values.items()
            if key not in given or (key in self.asked and now[key] == first[key])
        }
        return updated(config, kept)
