"""`factsum`: calls the function behind a command, and prints its result."""

import io
import json
import logging
import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

import factsum_jax
from factsum_jax import offline
from factsum_jax.cli import printing
from factsum_jax.cli.arguments import parse
from factsum_jax.cli.noise import hush_libraries
from factsum_jax.errors import InputError
from factsum_jax.progress import log

_COMMANDS = {
    "run": ("run", printing.run),
    "prepare": ("prepare", printing.prepared),
    "filter": ("filter_file", printing.filtered),
    "train": ("train", printing.trained),
    "sweep": ("sweep", printing.swept),
    "plan": ("plan", printing.planned),
    "fetch": ("fetch", printing.fetched),
    "generate": ("generate", printing.generated),
    "export": ("export", printing.exported),
    "score": ("score_file", printing.scores),
    "tagger train": ("train_tagger", printing.tagger_trained),
    "tagger eval": ("evaluate_tagger", printing.tagger_scores),
    "tagger tag": ("tag_file", printing.tagged),
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is ours, and not a caller's.
        hush_libraries()
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    try:
        arguments = vars(parse(sys.argv[1:] if argv is None else argv))
        with offline.using(arguments.pop("offline")), _joined(arguments) as is_lead:
            return _command(arguments, is_lead)
    except InputError as error:
        _complain(error)
        return 2
    except KeyboardInterrupt:
        print("factsum: interrupted. Run the same command to go on.", file=sys.stderr)
        return 130


def _command(arguments: dict[str, Any], is_lead: bool) -> int:
    command, as_json = arguments.pop("command"), arguments.pop("json")
    if command == "run" and arguments["out"] is None:
        if arguments["train"]:
            raise InputError("The run needs a folder. Add --out DIR.")
        arguments["out"] = "runs/demo"
    if command == "tagger tag" and arguments["out"] is None:
        return _tag_to_screen(arguments, as_json)
    least, matcher = arguments.pop("fail_under", None), arguments.pop("matcher", None)
    function, describe = _COMMANDS[command]
    # Whatever a library or a config file prints must not get into the JSON.
    with logging_redirect_tqdm([log]), redirect_stdout(sys.stderr):
        result = getattr(factsum_jax, function)(**arguments)
    if not is_lead:
        return 0
    print(json.dumps(result) if as_json else printing.plain(describe(result)))
    written = [arguments.get(key) for key in ("out", "workdir", "details", "report")]
    if not as_json and any(written):
        print(printing.plain(f"\nSaved in {' and '.join(filter(None, written))}"))
    if command == "sweep" and result["failed"]:
        _complain(f"{result['failed']} arm(s) failed. The same command tries only those again.")
        return 1
    return 0 if least is None else _gate(result, matcher, least)


@contextmanager
def _joined(arguments: dict[str, Any]) -> Iterator[bool]:
    """With the other hosts, if the flags ask for that. Says whether this is the one to report."""
    place = [arguments.pop(name, None) for name in ("coordinator", "hosts", "host")]
    if not arguments.pop("distributed", False) and place == [None] * 3:
        yield True
        return
    from factsum_jax import hosts

    # The library that joins CPUs prints to the descriptor, and only JSON belongs there.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    hosts.join(*place)
    log.disabled = not hosts.is_lead()
    # An ordinary exit would wait for the others, which may be waiting for this host in a step.
    try:
        yield hosts.is_lead()
    except InputError as error:
        _complain(error)
        time.sleep(2)  # Theirs may be the same, and they are ended if host 0 is first to go.
        os._exit(2)
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        _complain("If another host has stopped, run the same command on all of them to go on.")
        os._exit(1)


def _complain(message: object) -> None:
    print(printing.plain(f"factsum: {message}"), file=sys.stderr, flush=True)


def _tag_to_screen(arguments: dict[str, Any], as_json: bool) -> int:
    """The rows are the output. As one JSON object, they have to wait for the last."""
    held = io.StringIO()
    arguments["out"] = held if as_json else sys.stdout
    try:
        result = factsum_jax.tag_file(**arguments)
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        return 0
    if as_json:
        held.seek(0)
        print(json.dumps(result | {"rows": list(map(json.loads, held))}))
    return 0


def _gate(result: dict[str, Any], matcher: str, least: float) -> int:
    """A system that names nothing fails: an empty output must not pass for a faithful one."""
    status = 0
    for name, system in result.get("systems", {"the summaries": result}).items():
        value = system[matcher]["precision_source"]
        if value is None or value < least:
            shown = "n/a, for want of entities" if value is None else f"{value:.2%}"
            message = f"{matcher} precision-source of {name} is {shown}, and {least:.2%} is needed"
            _complain(f"{message}.")
            status = 1
    return status
