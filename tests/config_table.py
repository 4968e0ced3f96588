"""Makes the tables of keys in docs/config.md from the settings' declarations.

python -m tests.config_table
"""

import re
from typing import Literal, get_args, get_origin

from factsum_jax.settings.schema import SETTINGS
from tests.helpers import ROOT

PAGE = ROOT / "docs" / "config.md"
HEADER = "| key | default | meaning |\n|---|---|---|\n"
TABLES = "by content", "fixed", "free"  # In the page's order.


def shown(value):
    if isinstance(value, str):
        return f"`{value}`"
    return f"{value:g}".replace("e-0", "e-") if isinstance(value, float) else str(value).lower()


def row(key, setting):
    name = f"[`{key}`]({setting.see})" if setting.see else f"`{key}`"
    default = f"*{setting.auto}*" if setting.auto else shown(setting.default)
    meaning = setting.help
    if get_origin(setting.type) is Literal:
        choices = [shown(choice) for choice in get_args(setting.type) if choice is not None]
        meaning += f" ({', '.join(choices)})"
    return f"| {name}{'†' * setting.sticky} | {default} | {meaning} |\n"


def with_table(page):
    """Returns the page's text with its tables made anew. Keys outside any group come first."""
    ordered = sorted(SETTINGS.items(), key=lambda item: bool(item[1].group))
    text, *rest = re.split(r"(?m)^\| key \| default .*\n(?:\|.*\n)+", page)
    for rule, after in zip(TABLES, rest, strict=True):
        text += HEADER + "".join(row(key, s) for key, s in ordered if s.on_resume == rule) + after
    return text


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text()))
