"""Lists the public surface: names, arguments, flags, settings and JSON keys, one fact a line.

To record a release's, run this file from a checkout of that release:

    PYTHONPATH=. python PATH/TO/surface.py > COMMIT.txt
"""

import argparse
import contextlib
import dataclasses
import inspect
import json
import sys
import tempfile
from pathlib import Path

import factsum_jax
from factsum_jax.cli.arguments import _parser
from tests.helpers import SAMPLE, read_rows, write_model

# Below these keys, the data chooses the names.
OPEN_KEYS = ("by_type", "downloaded", "own", "commits", "skipped")
CONFIG = {
    "model": "model",
    "jaens": True,
    "steps": 2,
    "batch": {"tokens": 512, "source_row": 128},
    "evaluation": {"best": "validation_loss"},
    "decoding": {"beams": 2, "max_length": 8, "guard": True},
}


def declared():
    """Yields the facts that need no command to be run."""
    for name in factsum_jax.__all__:
        yield from _of_object(name, getattr(factsum_jax, name))
    yield from _flags("factsum", _parser())
    for key, value in _leaves(factsum_jax.default_config().to_dict()):
        yield f"setting {key} = {value!r}"


def _of_object(name, thing):
    yield f"name {name}"
    if not inspect.isclass(thing):
        yield from _arguments(name, thing)
    elif issubclass(thing, Exception):
        yield from (f"base {name}: {base.__name__}" for base in thing.__mro__)
    elif dataclasses.is_dataclass(thing) or issubclass(thing, tuple):
        yield from _arguments(name, thing)
    else:
        for member, value in vars(thing).items():
            if not member.startswith("_") or member in ("__init__", "__call__"):
                yield f"name {name}.{member}"
                yield from _arguments(f"{name}.{member}", value) if callable(value) else ()


def _arguments(name, function):
    parameters = inspect.signature(function).parameters.values()
    for at, each in enumerate(parameters):
        place = at if each.kind == each.POSITIONAL_OR_KEYWORD else each.kind.description
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"argument {name}({each.name}{default}), {place}"
    required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    yield f"required {name}: {required}"


def _flags(command, parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _flags(f"{command} {name}", inner)
            continue
        form = f"{type(action).__name__} nargs={action.nargs} const={action.const}"
        for flag in action.option_strings or [action.dest]:
            yield f"flag {command} {flag}: {form} default={action.default}"
            yield from (f"choice {command} {flag}: {choice}" for choice in action.choices or ())
    yield f"required {command}: {sorted(a.dest for a in parser._actions if a.required)}"


def json_keys():
    """Runs every command in the working folder, and yields the keys of its results and rows."""
    write_model(Path("model"))
    Path("labelled.conll").write_text("Sandwick B-TOWN\nsleeps O\n\n" * 20)
    Path("news.txt").write_text("Sandwick sleeps\n")
    test, outputs = SAMPLE["test"], "run/outputs.jsonl"
    small = {"lang": "en", "vectors": "none", "overrides": {"max_epochs": 1}}
    results = {
        "run": factsum_jax.run(**SAMPLE, out="run", config=CONFIG),
        "sweep": factsum_jax.sweep(
            CONFIG, data="run/data", workdir="sweep", vary={"alpha": [0, 1]}
        ),
        "plan": factsum_jax.plan(CONFIG),
        "export": factsum_jax.export("run", out="export"),
        "fetch": factsum_jax.fetch(CONFIG, out="fetched"),
        "filter": factsum_jax.filter_file(SAMPLE["train"], out="kept.jsonl"),
        "score": factsum_jax.score_file([outputs, outputs], details="details.jsonl"),
        "tagger train": factsum_jax.train_tagger("labelled.conll", out="tagger", **small),
        "tagger eval": factsum_jax.evaluate_tagger("labelled.conll", model="tagger"),
        "tagger tag": factsum_jax.tag_file("news.txt", model="tagger", out="tagged.jsonl"),
        "generate": factsum_jax.generate(test, model="export", out="new.jsonl"),
    }
    for name in "details.jsonl", "kept.jsonl", "tagged.jsonl", "new.jsonl", "run/metrics.jsonl":
        results[name] = read_rows(Path(name))
    for name, result in results.items():
        yield from (f"key {name}: {key}" for key, _ in _leaves(json.loads(json.dumps(result))))


def _leaves(value, path=""):
    if isinstance(value, list):
        for item in value or [None]:
            yield from _leaves(item, path)
    elif isinstance(value, dict) and value and not path.endswith(OPEN_KEYS):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key)
    else:
        yield path, value


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        sys.stdout.write("\n".join(sorted({*declared(), *json_keys()})) + "\n")
