"""Renders the package's HTML templates, with all values escaped."""

from importlib.resources import files
from typing import Any

import jinja2


def resource(path: str) -> str:
    return (files("factsum_jax") / path).read_text("utf-8")


def render(path: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("factsum_jax", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.get_template(path).render(values)
