"""Parses the command line. Each command's arguments are those of the function behind it."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import takewhile
from typing import Any, Literal, NoReturn, get_args, get_origin

from factsum_jax import __version__
from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import without_controls
from factsum_jax.corpus.source import REFERENCE_LISTS, SHARED_TEXTS
from factsum_jax.settings.declaration import Setting, settings_of
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.settings.schema import (
    CHUNKING,
    GENERATION_FLAGS,
    SETTINGS,
    DataConfig,
    DecodingConfig,
)
from factsum_jax.storage.paths import bundled

_OVERRIDE, _COLUMN, _BEAM = "--config.", "column.", "--beam"
_SHORTHANDS = ("ner", "types", "glossary", "matcher", "recipe")  # For --config.data.NAME.
_ROLES = ("id", "document", "reference")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Reports a bad command line, with any control characters blanked.

        The message may quote a file's name, which a shell's wildcard put on the line.
        """
        super().error(without_controls(message))


def parse(argv: Sequence[str]) -> Namespace:
    ours = list(takewhile(lambda word: word != _BEAM, argv))
    rest, overrides = _split_overrides(argv[: len(ours) + 1])
    parser = _parser()
    if not argv:
        parser.exit(2, parser.format_help())
    arguments = parser.parse_args(rest)
    if "beam" in arguments:
        arguments.beam = argv[len(ours) + 1 :]
        _, unknown = parser.parse_known_args([*rest, *arguments.beam])
        for word in arguments.beam:  # Beam would silently ignore one of our flags.
            if word.startswith(_OVERRIDE) or word not in unknown:
                raise InputError(f"All that follows {_BEAM} goes to Beam. Put {word} before it.")
    if roles := [key for key in vars(arguments) if key.startswith(_COLUMN)]:
        named = {key.removeprefix(_COLUMN): vars(arguments).pop(key) for key in roles}
        arguments.columns = {role: names for role, names in named.items() if names}
    if axes := getattr(arguments, "vary", None):
        arguments.vary = {key: [v for k, vs in axes if k == key for v in vs] for key, _ in axes}
    if arguments.command == "tagger":
        arguments.command = f"tagger {vars(arguments).pop('action')}"
    if "config" in arguments:
        shorthands = {f"data.{name}": vars(arguments).pop(name, None) for name in _SHORTHANDS}
        arguments.overrides = overrides | {k: v for k, v in shorthands.items() if v is not None}
    elif overrides:
        parser.error(f"{arguments.command} takes no config: see factsum {arguments.command} --help")
    return arguments


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    rest, overrides, words = [], {}, iter(argv)
    for word in words:
        if not word.startswith(_OVERRIDE):
            rest.append(word)
            continue
        key, equals, value = word.removeprefix(_OVERRIDE).partition("=")
        overrides[key] = value if equals else next(words, "--")
        if not equals and overrides[key].startswith("--"):
            raise InputError(f"{word} has no value. Write {word}=VALUE.")
    return rest, overrides


def _parser() -> ArgumentParser:
    parser = _Parser(
        "factsum",
        description="Train summarisers that do not invent names, and measure how often any does.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    command = partial(_command, commands)
    run = command("run", "prepare, train, generate and score; with no data, a demo")
    _corpus(run, required=False)
    run.add_argument("--out", metavar="DIR", help="the run's folder (the demo's: runs/demo)")

    prepare = command("prepare", "filter, tokenise and label a corpus, once for all settings")
    _corpus(prepare, required=True)
    prepare.add_argument("--out", metavar="DIR", required=True, help="a new folder")
    _beam(prepare)

    filtering = command("filter", "drop summary sentences that name what their document does not")
    filtering.add_argument("path", metavar="FILE", help="rows with document and summary")
    filtering.add_argument("--out", metavar="FILE", required=True, help="JSON Lines to write")
    meaning = "first shorten unsupported names, and take out phrases that hold one"
    filtering.add_argument("--repair", action="store_true", help=meaning)
    meaning = "list every edit and dropped sentence, as .jsonl, .csv or .tsv"
    filtering.add_argument("--details", metavar="FILE", help=meaning)
    filtering.add_argument("--report", metavar="FILE.html", help="show them on a page")
    _entities(filtering)

    train = command("train", "train on prepared data, or resume")
    train.add_argument("--data", metavar="DIR", required=True, help="a prepared folder")
    train.add_argument("--workdir", metavar="DIR", required=True, help="the run's folder")
    _config(train)
    _hosts(train)

    _sweep(command("sweep", "train and compare arms that differ in a few settings, or go on"))

    _plan(command("plan", "estimate a run's memory and time on accelerators that you do not have"))

    fetch = command("fetch", "gather what a config needs, for a machine with no network")
    fetch.add_argument("--out", metavar="DIR", required=True, help="the folder for --offline")
    meaning = "en or ru: add the word vectors to train a tagger on; may be repeated"
    fetch.add_argument("--lang", action="append", metavar="CODE", help=meaning)
    _recognisers(fetch)
    _config(fetch)

    _generate(command("generate", "summarise each document of a file, or go on with it"))

    export = command("export", "write a run as a Hugging Face folder")
    export.add_argument("--model", metavar="DIR", required=True, help="the run's folder")
    export.add_argument("--out", metavar="DIR", required=True, help="a new folder")
    meaning = "of a LoRA run, write only the adapter, for PEFT, and not the merged weights"
    export.add_argument("--adapter", action="store_true", help=meaning)

    purpose = "measure how many names and figures in systems' summaries are supported"
    _score(command("score", purpose))
    purpose = "train and use a tagger of your own entity types"
    _tagger(commands.add_parser("tagger", help=purpose, description=purpose))
    return parser


def _command(commands: Any, name: str, purpose: str) -> ArgumentParser:
    added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    added.add_argument("--json", action="store_true", help="print one JSON object")
    meaning = "take models from this folder of `factsum fetch`, and never connect"
    added.add_argument("--offline", metavar="DIR", help=meaning)
    return added


def _beam(parser: ArgumentParser) -> None:
    meaning = "work on Apache Beam; it comes last, and all that follows it is Beam's own flags"
    parser.add_argument(_BEAM, action="store_true", default=SUPPRESS, help=meaning)


def _hosts(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("several hosts", "run the command on each").add_argument
    add("--distributed", action="store_true", help="find the others through Slurm or a TPU VM")
    add("--coordinator", metavar="ADDRESS:PORT", help="or name host 0, with the next two")
    add("--hosts", type=int, metavar="N", help="how many there are")
    add("--host", type=int, metavar="N", help="which this is, from 0")


def _sweep(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", metavar="DIR", required=True, help="the sweep's folder")
    add("--data", metavar="DIR", help="a prepared folder, in place of --train")
    _corpus(parser, required=False)
    add = parser.add_argument_group("arms", "by default the config's, or else paper").add_argument
    meaning = (
        "the paper's four, each part of faithful, alpha from 0 to 0.5, or none but those of --vary"
    )
    add("--arms", metavar="paper|faithful|alpha|none", help=meaning)
    meaning = "try each value in every arm, such as seed=0,1,2; may be repeated"
    add("--vary", type=_axis, action="append", metavar="KEY=A,B", help=meaning)
    add("--arm", metavar="NAME|N", help="run only this one, counted from 0: for a job array")
    add("--baseline", metavar="NAME", help="the arm to take differences from (default: the first)")
    add("--table-only", action="store_true", help="run nothing, and compare what is finished")


def _axis(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    key = key.strip().removeprefix("config.")
    if key == "data.prefix":  # Its spaces count, and it may be empty.
        return key, values.split(",")
    if not (listed := [value.strip() for value in values.strip("[] ").split(",") if value.strip()]):
        raise ArgumentTypeError(f"{text!r} has no values. Write it as seed=0,1,2.")
    return key, listed


def _plan(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument, default=SUPPRESS)
    add("--accelerator", metavar="NAME", help="such as a100-40gb, v5e or cpu (default: h100)")
    add("--count", type=int, metavar="N", help="devices over all hosts (default: 1)")
    add("--data", metavar="DIR", help="a prepared folder, so that lengths need not be assumed")
    meaning = "of the peak rate, for the time (default: 40%%)"
    add("--utilisation", type=_share, metavar="SHARE", help=meaning)
    meaning = "compile the real step for those GPUs, which needs the extra [cuda] and no GPU"
    add("--compile", action="store_true", help=meaning)
    add("--hlo", metavar="FILE", help="compile, and write the optimised program here")
    _config(parser)


def _tagger(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    labelled = "CoNLL, rows with character spans or with tokens and tags, or .spacy"
    train = _command(actions, "train", "train a tagger until it stops improving on the dev set")
    add = train.add_argument
    add("--train", metavar="FILE", nargs="+", action="extend", required=True, help=labelled)
    add("--dev", metavar="FILE", help="default: every tenth text of --train")
    add("--lang", metavar="CODE", required=True, help="en and ru come with word vectors")
    add("--out", metavar="DIR", required=True, help="a new folder")
    meaning = "a text file of GloVe, word2vec or fastText, a spaCy pipeline, or none"
    add("--vectors", metavar="FILE|NAME", help=meaning)
    meaning = "diagonal, elman, lstm or a JSON file; --config.KEY=VALUE changes one setting"
    add("--config", metavar="NAME|FILE", help=meaning)

    evaluate = _command(actions, "eval", "give precision, recall and F1 on a labelled file")
    evaluate.add_argument("path", metavar="FILE", help=labelled)
    tag = _command(actions, "tag", "find the entities of raw text, with their offsets")
    tag.add_argument("path", metavar="FILE", help="a text on each line, or rows with text")
    tag.add_argument("--out", metavar="FILE", help="JSON Lines to write (default: print them)")
    _reading(tag, ("id", "document"))
    for action in evaluate, tag:
        action.add_argument("--model", metavar="DIR", required=True, help="the tagger's folder")
    for action in train, evaluate:
        action.add_argument("--encoding", default="utf-8", metavar="NAME", help="default: utf-8")
        meaning = "for tags that are numbers: their names, in order from 0"
        action.add_argument("--tag-names", metavar="O,B-PER,...", help=meaning)


def _recognisers(parser: ArgumentParser, usual: Any = DataConfig.ner, **options: Any) -> None:
    meaning = "a spaCy pipeline, a tagger, a list of terms or a pattern file; may be repeated"
    add = partial(parser.add_argument, **options)
    add("--ner", action="append", metavar="NAME|PATH", help=f"{meaning} (default: {usual})")
    meaning = "any of names, dates, numbers and the recognisers' labels"
    add("--types", metavar="A,B", help=f"{meaning} (default: names, figures and your own types)")
    add("--glossary", metavar="FILE", help="your aliases and terms to ignore, for strict")


def _generate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="FILE", help="rows with document, one article as .txt, or a folder of them")
    add("--model", required=True, help="a run, a model's folder, or a hub name")
    add("--out", metavar="FILE", required=True, help="JSON Lines to write")
    _recognisers(parser, f"the run's, or {DataConfig.ner}")
    meaning = "for a JAENS model: the names that each summary should be about"
    add("--entities-column", metavar="NAME", help=meaning)
    add = parser.add_argument_group("decoding", "by default, as the run or model says").add_argument
    for name in *settings_of(DecodingConfig), "prefix", "max_source_length", *CHUNKING:
        setting = SETTINGS[GENERATION_FLAGS[name]]
        add(f"--{name.replace('_', '-')}", help=setting.help, **_flag_form(setting))
    meaning = "auto is float32 on a CPU and bfloat16 elsewhere; int8 is for CPUs"
    precisions = ["auto", "float32", "bfloat16", "int8"]
    add("--precision", choices=precisions, default="auto", help=meaning)
    _reading(parser)
    _hosts(parser)


def _flag_form(setting: Setting) -> dict[str, Any]:
    """Says how argparse should read a setting's flag, going by the setting's type."""
    options = get_args(setting.type)
    if get_origin(setting.type) is Literal:
        choices = "|".join(str(option).lower() for option in options if option is not None)
        return {"nargs": "?", "const": options[0], "metavar": choices}
    if options[0] is bool:
        return {"action": BooleanOptionalAction}
    return {"type": options[0], "metavar": "TEXT" if options[0] is str else "N"}


def _score(parser: ArgumentParser) -> None:
    add = parser.add_argument
    meaning = "a file for each system, with document, hypothesis and, if there is one, reference"
    add("path", metavar="FILE", nargs="+", help=meaning)
    add("--documents", metavar="FILE", help="documents, and any references, for all the systems")
    add("--references", metavar="FILE", help="references for all the systems")
    add("--common-ids", action="store_true", help="score the ids in every file, and count the rest")
    add("--by", metavar="COLUMN", help="group the rows, as by model or prompt; dates get a trend")
    switch: dict[str, Any] = {"action": BooleanOptionalAction, "default": True}
    meaning = "read chat models' text without its Markdown, reasoning and markers (default: on)"
    add("--clean", help=meaning, **switch)
    add("--report", metavar="FILE.html", help="write a page with plots and the worst examples")
    add("--verdicts", metavar="FILE", help="write a line for each summary, as .jsonl, .csv or .tsv")
    add("--details", metavar="FILE", help="write a line for each name and figure, likewise")
    meaning = (
        "exit with status 1 if a system's supported share of names and figures, times its share of "
        "summaries that could be checked, is lower: 0.9 or 90%%"
    )
    add("--fail-under", type=_share, metavar="SHARE", help=meaning)
    meaning = "the one that judges names for --fail-under (default: strict); all are reported"
    add("--matcher", choices=list(MATCHERS), default="strict", help=meaning)
    _recognisers(parser, default=SUPPRESS)
    add("--no-rouge", dest="rouge", action="store_false", help="give the entity metrics alone")
    meaning = "put each sentence on its own line for ROUGE-Lsum, as is usual (default: on)"
    add("--split-sentences", help=meaning, **switch)
    number: dict[str, Any] = {"type": int, "default": SUPPRESS, "metavar": "N"}
    add("--resamples", help="for the intervals, or 0 for none (default: 1000)", **number)
    add("--seed", help="for the intervals (default: 0)", **number)
    _beam(parser)
    _reading(parser, (*_ROLES, "hypothesis"))


def _share(text: str) -> float:
    try:
        number = Decimal(text.removesuffix("%"))
        share = number / 100 if text.endswith("%") or number > 1 else number
        if 0 <= share <= 1:
            return float(share)
    except InvalidOperation:
        pass
    raise ArgumentTypeError(f"{text!r} is not a share. Write it as 0.9 or 90%.")


def _reading(parser: ArgumentParser, roles: Sequence[str] = _ROLES) -> None:
    formats = (
        "JSON Lines, JSON, CSV, TSV, Parquet, xlsx, text or a folder; gzipped or not; - for stdin. "
        "A column's NAME may be a dotted path, such as choices.0.text"
    )
    add = parser.add_argument_group("reading files", formats).add_argument
    for role in roles:
        flags = [f"--{role}-column", *["--summary-column"] * (role == "reference")]
        meaning = "may be repeated" if role in ("reference", "hypothesis") else '"" for none'
        meaning = meaning if role != "document" else "the source; repeat it to join several"
        add(*flags, dest=f"{_COLUMN}{role}", action="append", metavar="NAME", help=meaning)
    if "reference" in roles:
        meaning = "what a reference that is a list holds (default: several references)"
        add("--reference-list", choices=REFERENCE_LISTS, default=REFERENCE_LISTS[0], help=meaning)
        meaning = "what text that every row's prompt shares is (default: as the answers show)"
        add("--shared-text", choices=SHARED_TEXTS, help=meaning)
    add("--encoding", default="utf-8", metavar="NAME", help="of text files (default: utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook that has several")


def _corpus(parser: ArgumentParser, required: bool) -> None:
    files: dict[str, Any] = {"metavar": "FILE", "nargs": "+", "action": "extend"}
    meaning = "rows with document and summary, or tfds:NAME"
    parser.add_argument("--train", required=required, help=meaning, **files)
    for split in "validation", "test":
        parser.add_argument(f"--{split}", metavar="FILE", help="default: held out from --train")
    _entities(parser)


def _entities(parser: ArgumentParser) -> None:
    parser.add_argument("--recipe", choices=list(bundled("data_prep")), help="a corpus's cleaning")
    _recognisers(parser)
    meaning = f"default: {DataConfig.matcher}"
    parser.add_argument("--matcher", metavar="|".join(MATCHERS), help=meaning)
    _config(parser)
    _reading(parser)


def _config(parser: ArgumentParser) -> None:
    presets = ", ".join(bundled("configs"))
    meaning = f"a preset ({presets}) or a file; --config.KEY=VALUE changes one setting"
    parser.add_argument("--config", metavar="NAME|FILE", help=meaning)
