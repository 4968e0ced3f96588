"""Makes the table in docs/config.md from the settings' declarations.

python -m tests.config_table
"""

import re
from typing import Literal, get_args, get_origin

from factsum_jax.settings.schema import SETTINGS
from tests.helpers import ROOT

PAGE = ROOT / "docs" / "config.md"
HEADER = "| key | default | meaning | on resuming |\n|---|---|---|---|\n"


def shown(value):
    if isinstance(value, str):
        return f"`{value}`"
    return f"{value:g}".replace("e-0", "e-") if isinstance(value, float) else str(value).lower()


def row(key, setting):
    default = f"auto: {setting.auto}" if setting.auto else shown(setting.default)
    meaning = setting.help
    if get_origin(setting.type) is Literal:
        choices = [shown(choice) for choice in get_args(setting.type) if choice is not None]
        meaning += f". One of {', '.join(choices)}"
    if setting.see:
        meaning += f" ([more]({setting.see}))"
    return f"| `{key}` | {default} | {meaning} | {setting.on_resume}{', kept' * setting.sticky} |\n"


def with_table(page):
    """Returns the page's text with its table made anew. Keys outside any group come first."""
    ordered = sorted(SETTINGS.items(), key=lambda item: bool(item[1].group))
    table = HEADER + "".join(row(*item) for item in ordered)
    before, after = re.split(r"(?m)^\| key \| default .*\n(?:\|.*\n)+", page)
    return before + table + after


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text()))
