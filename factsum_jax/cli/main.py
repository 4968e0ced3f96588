"""`factsum`: calls the function behind a command, and prints its result."""

import io
import json
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import Any, NoReturn

from tqdm.contrib.logging import logging_redirect_tqdm

import factsum_jax
from factsum_jax.cli import failures, printing
from factsum_jax.cli.arguments import parse
from factsum_jax.cli.failures import complain
from factsum_jax.console.errors import InputError
from factsum_jax.console.interrupts import interruptible
from factsum_jax.console.progress import log
from factsum_jax.distributed.process_pool import NO_ACCELERATOR
from factsum_jax.storage import offline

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
_ON_THE_CPU = {"prepare", "filter", "fetch", "score"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status. Without `argv`, it also sets up the process."""
    if argv is not None:
        return _status(argv)
    failures.replace_closed_output()
    failures.hush_libraries()
    if set(sys.argv[1:2]) & _ON_THE_CPU:  # Another job may hold the accelerator.
        os.environ.update(NO_ACCELERATOR)
    try:
        return _status(sys.argv[1:], owns_process=True)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # No traceback from the exit handlers.
        failures.drop_unwritable_output()


def _status(argv: Sequence[str], owns_process: bool = False) -> int:
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    arguments: dict[str, Any] = {}
    is_joined = False
    try:
        with interruptible():
            arguments = vars(parse(argv))
            if owns_process and _needs_no_torch(arguments):
                _keep_torch_from_spacy()
            with offline.using(arguments.pop("offline")):
                is_joined = _join(arguments)
                is_lead = not is_joined or _take_role(arguments["command"])
                return _command(arguments, is_lead)
    except (Exception, KeyboardInterrupt) as error:
        status = failures.report(error, _outputs(arguments))
        if is_joined:
            _leave(error, status)
        return status


def _needs_no_torch(arguments: dict[str, Any]) -> bool:
    """Says whether a command only checks or tags text, with no spaCy pipeline of the user's."""
    chosen = any(arguments.get(name) for name in ("ner", "config", "overrides"))
    return arguments["command"] in ("score", "filter", "tagger tag", "tagger eval") and not chosen


def _keep_torch_from_spacy() -> None:
    """Imports thinc with PyTorch hidden, so that spaCy never loads it.

    Only spaCy's transformer pipelines need PyTorch. Importing it takes as long as all else, and
    rules out forking. This lasts for the whole process, so the Python interface may not do it.
    """
    hidden: dict[str, Any] = sys.modules
    if hidden.setdefault("torch", None) is None:
        try:
            import thinc.compat  # noqa: F401
        finally:
            del hidden["torch"]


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
    saved = f"\n\nSaved in {outputs}" if (outputs := _outputs(arguments)) else ""
    if command == "sweep":
        saved += f". Open {os.path.join(outputs, 'results.html')} for the plots and examples."
    if command == "score" and not saved:
        saved = "\nTo see every verdict in its summary, add --report report.html."
    text = json.dumps(result) if as_json else printing.plain(describe(result) + saved)
    with suppress(BrokenPipeError):  # The reader has closed the pipe, as `head` does.
        print(text, flush=True)
    if command == "sweep" and result["failed"]:
        complain(f"{result['failed']} arm(s) failed. The same command tries only those again.")
        return 1
    return 0 if least is None else _gate(result, matcher, least)


def _outputs(arguments: dict[str, Any]) -> str:
    written = (arguments.get(key) for key in ("out", "workdir", "verdicts", "details", "report"))
    return " and ".join(path for path in written if isinstance(path, str))


def _join(arguments: dict[str, Any]) -> bool:
    """Joins the other hosts if the flags ask for that, and says whether they do."""
    place = [arguments.pop(name, None) for name in ("coordinator", "hosts", "host")]
    if not arguments.pop("distributed", False) and place == [None] * 3:
        return False
    from factsum_jax.distributed import hosts
    from factsum_jax.kernels.startup import tune_process

    # The CPU collectives library prints to file descriptor 1, where only the result belongs.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    tune_process()
    hosts.join(*place)
    return True


def _take_role(command: str) -> bool:
    """Starts this host's devices, and says whether it is the one that logs and prints."""
    from factsum_jax.distributed import hosts
    from factsum_jax.kernels import startup

    startup.start_jax(for_training=command == "train")
    log.disabled = not hosts.is_lead()
    return hosts.is_lead()


def _leave(error: BaseException, status: int) -> NoReturn:
    """Exits at once. An ordinary exit would wait for hosts that may be waiting for this one."""
    if isinstance(error, InputError):
        time.sleep(2)  # Other hosts may need to report it too, and host 0's exit would kill them.
    else:
        complain("If another host has stopped, run the same command on all of them to go on.")
    os._exit(status)


def _tag_to_screen(arguments: dict[str, Any], as_json: bool) -> int:
    """Prints the tagged rows as they come. For one JSON object, it holds them until the last."""
    held = io.StringIO()
    arguments["out"] = held if as_json else sys.stdout
    with suppress(BrokenPipeError):
        result = factsum_jax.tag_file(**arguments)
        if as_json:
            held.seek(0)
            print(json.dumps(result | {"rows": list(map(json.loads, held))}))
        sys.stdout.flush()
    return 0


def _gate(result: dict[str, Any], matcher: str, least: float) -> int:
    """Returns the exit status that `--fail-under` asks for.

    A system without a single name or figure fails, since nothing of it has been checked.
    """
    status = 0
    for name, system in result.get("systems", {"the summaries": result}).items():
        value, checked = system["gate"][matcher], system["checked"]
        if value is not None and (value >= least or math.isclose(value, least, rel_tol=1e-12)):
            continue
        status, cause = 1, "n/a, for want of names and figures"
        if value is not None:
            cause = f"{value:.2%}"
            if 0 < checked < 1:
                cause += f" ({value / checked:.2%} supported, times {checked:.2%} checked)"
            cause += " (no summary could be checked)" * (checked == 0)
        complain(f"The supported share of {name} is {cause}, and {least:.2%} is needed.")
    return status
