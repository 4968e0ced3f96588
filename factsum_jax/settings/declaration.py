"""A setting is a dataclass field, with a `Declaration` as its metadata.

Validation, flags, docs/config.md, and the rules for resuming and for recompiling all come from it.
"""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from types import NoneType
from typing import Any, Literal, Never, get_args

from typing_extensions import TypeVar

# A setting of type `int | Auto` may be left as None, and is then chosen before training starts.
# `Group[Resolved]` is a group in which that has happened: there, `int | Auto` is just `int`.
Auto = TypeVar("Auto", covariant=True, default=None)
Resolved = Never


@dataclass(frozen=True)
class Declaration:
    """Says what a setting means, which values it takes, and what depends on it."""

    help: str
    low: float = 0  # A number is at least `low`, and under `high`.
    high: float = math.inf
    auto: str = ""  # How the value is chosen when it is left as None.
    see: str = ""  # The place in docs/ that says more.
    takes_list: bool = False
    verbatim: bool = False  # Whether text such as "none" is taken as it stands.

    # Whether the compiled train step depends on the value. If so, two arms of a sweep that differ
    # in it never share one.
    in_train_step: bool = True
    # When a run resumes, a "fixed" setting cannot change, and a "free" one can. "by content"
    # compares the weights or the data that it produced, and not the value.
    on_resume: Literal["fixed", "free", "by content"] = "fixed"
    sticky: bool = False  # Whether a resumed run keeps its earlier value, if none is given.
    earlier: Any = None  # Its value in folders that predate it, if not the default.

    # These are for the settings of beam search.
    transformers: str = ""  # Its name in transformers' GenerationConfig.
    fallback: Any = None  # Its value when neither the user, the run nor the model gives one.
    only_for: str = ""  # The target format that it belongs to, if it means nothing to others.


def setting(default: Any, help: str, **facts: Any) -> Any:
    """Declares a dataclass field as a setting. `facts` are the other fields of `Declaration`."""
    return field(default=default, metadata={"declaration": Declaration(help, **facts)})


@dataclass(frozen=True, kw_only=True)
class Setting(Declaration):
    """Adds to a declaration what its dataclass field says: its key, its type and its default."""

    group: str  # Such as "optimizer". It is empty for a setting at the top.
    name: str
    type: Any
    default: Any

    @property
    def is_automatic(self) -> bool:
        """Says whether a resolved config always has a value for it."""
        return Auto in get_args(self.type)

    @property
    def may_be_none(self) -> bool:
        return self.is_automatic or NoneType in get_args(self.type)


def settings_of(config_class: type, group: str = "") -> dict[str, Setting]:
    """Lists the settings of a config class by their dotted keys, such as `batch.tokens`."""
    found: dict[str, Setting] = {}
    for each in fields(config_class):
        if is_dataclass(each.default):
            found |= settings_of(type(each.default), each.name)
        else:
            facts = vars(each.metadata["declaration"])
            found[f"{group}.{each.name}" if group else each.name] = Setting(
                **facts, group=group, name=each.name, type=each.type, default=each.default
            )
    return found
