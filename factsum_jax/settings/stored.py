"""What is stored supplies the defaults of a command that goes on with it.

A run, a prepared folder or a sweep keeps the settings that it has on record, unless the command
gives others. So a default can change between releases, and no stored work notices.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from factsum_jax.settings.keys import flatten, updated
from factsum_jax.settings.schema import EARLIER_DATA, SETTINGS, Config


@dataclass(frozen=True)
class StoredSettings:
    """Holds a folder's settings by their dotted keys."""

    place: Path
    values: Mapping[str, Any]
    # This is what its first command asked for, where that is known.
    asked: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_later(cls, place: Path, data: Mapping[str, Any]) -> "StoredSettings":
        """Gives the data settings that came after a folder was stored with those in `data`.

        A command that asks for today's default of one of those means the folder as it is.
        """
        later = {f"data.{name}": value for name, value in EARLIER_DATA.items() if name not in data}
        return cls(place, later, {key: SETTINGS[key].default for key in later})

    def applied(self, config: Config, given: Collection[str]) -> Config:
        """Takes each stored value, unless its key is `given` with another value than at first.

        To give "auto" is to leave the choice to the folder.
        """
        now, first = flatten(config), flatten(updated(config, self.asked))
        given = {key for key in given if now[key] is not None or not SETTINGS[key].auto}
        kept = {
            key: value
            for key, value in self.values.items()
            if key not in given or (key in self.asked and now[key] == first[key])
        }
        return updated(config, kept)
