"""Formats each command's result, as text for a terminal."""

import sys
import textwrap
from collections.abc import Sequence

from factsum_jax.cli.text_tables import laid_out
from factsum_jax.console.progress import without_controls
from factsum_jax.scoring import tables
from factsum_jax.scoring.answer import of_systems
from factsum_jax.scoring.tables import Result
from factsum_jax.sweeps import tables as arms

_STAR = " * marks an interval that leaves out 0."
_FILTER = {"pairs": "pairs the filter keeps", "sentences": "sentences the filter keeps"}
_NO_FILTER = {"sentences": "sentences with nothing unsupported"}
_REPAIRS = {"sentences_repaired": "sentences the repair edits"}
_FILTER_AFTER = {"pairs_kept_if_repaired": "pairs the filter keeps after it"}
_LEFT_OUT = {
    "sources_cut": "sources cut",
    "summaries_cut": "summaries cut",
    "lists_cut": "entity lists cut",
    "entities_lost_to_cut": "entities lost to the cut",
    "entities_without_mention": "entities with no whole-word mention",
}
_GENERATED = {
    "rows_failed": 'Failed, with nothing to hand over: {:,}. Their finish_reason is "error".',
    "empty_documents": "Empty documents, given empty summaries: {:,}.",
    "hit_length_limit": 'Cut off at the length limit: {:,}. Their finish_reason is "length". A '
    "higher --max-length lets them end.",
    "sources_cut": "Sources cut: {:,}. A higher --max-source-length reads more of them.",
    "rows_changed": "The guard kept names or figures out of {:,} summaries.",
    "rows_shortened": "It left a sentence or more out of {:,}.",
    "rows_unresolved": 'It left nothing of {:,}: "unresolved" says for which names or figures.',
    "rows_not_judged": 'It could not judge {:,}, which may not be clean: see "not_judged".',
}


def plain(text: str) -> str:
    """Makes text safe to print: users' text must not steer the terminal, or fail to be encoded."""
    encoding = sys.stdout.encoding or "utf-8"
    return without_controls(text).encode(encoding, "backslashreplace").decode(encoding)


def scores(result: Result) -> str:
    systems = result.get("systems", {"": result})
    blocks = [_paragraphs(of_systems(result))]
    if len(systems) > 1:
        blocks.append(laid_out(tables.overview(systems)))
    for name, system in systems.items():
        if groups := system.get("groups"):
            title = _wrap(f"By {result['by']}{f', for {name}' * bool(name)}:")
            blocks.append(f"{title}\n{laid_out(tables.overview(groups))}")
    blocks += laid_out(tables.statistics(systems)), laid_out(tables.breakdowns(systems))
    if listed := result.get("differences"):
        title = f"Differences in points.{_STAR * tables.has_intervals(result)}\n"
        blocks.append(title + laid_out(tables.differences(listed)))
    return _blocks(*blocks, _paragraphs(tables.notes(result, systems)))


def filtered(result: Result) -> str:
    rows = _kept([result], _FILTER, {"sentences_repaired": "of those, repaired"})
    return _blocks(_table(rows), _skipped("the file", result), _dropped(result, is_filtered=True))


def prepared(manifest: Result) -> str:
    splits = manifest["splits"]
    header = ["", *(name + " (held out)" * split["held_out"] for name, split in splits.items())]
    left_out = [
        [name, *(f"{s[key]:,}" for s in splits.values())]
        for key, name in _LEFT_OUT.items()
        if any(s[key] for s in splits.values())
    ]
    overlaps = [
        "Overlap: {:,} {} row(s) have a document that is also in {}.".format(n, *key.split("_in_"))
        for key, n in manifest["overlap"].items()
        if n
    ]
    is_filtered = manifest["filter"]
    repairs = _REPAIRS | (_FILTER_AFTER if is_filtered else {}) if manifest["repair"] else {}
    kept = _kept(list(splits.values()), _FILTER if is_filtered else _NO_FILTER, repairs)
    return _blocks(
        _table([header, *kept, *left_out]),
        "\n".join(filter(None, [*(_skipped(*item) for item in splits.items()), *overlaps])),
        _dropped(splits["train"], is_filtered),
    )


def trained(result: Result) -> str:
    resumed = f" (resumed from {result['resumed_from']:,})" if result["resumed_from"] else ""
    line = f"Trained to step {result['step']:,}{resumed}."
    metrics = ("validation_loss", "Validation loss", ".3f"), ("bio_f1", "BIO F1", ".1%")
    for key, name, style in metrics:
        values = [result.get(f"initial_{key}"), result.get(key)]
        if shown := [format(value, style) for value in values if value is not None]:
            line += f" {name} {' -> '.join(shown)}."
    if "best_step" in result:
        line += f" The best checkpoint is step {result['best_step']:,}."
    return line


def generated(result: Result) -> str:
    written = result["n"] - result.get("rows_failed", 0) - result["empty_documents"]
    rest = f", in {result['n']:,} rows" if written < result["n"] else ""
    notes = [note.format(result[key]) for key, note in _GENERATED.items() if result.get(key)]
    if result.get("rows_changed") == 0:
        notes.append("The guard found no name or figure to keep out.")
    return "\n".join([f"Wrote {written:,} summaries{rest}.", *notes])


def fetched(index: Result) -> str:
    names = ", ".join([*index["downloaded"], *index["own"]])
    return (
        f"The folder holds {names}: {index['bytes'] / 1e6:,.0f} MB.\n"
        "Move it anywhere, and give any command --offline with its path."
    )


def planned(result: Result) -> str:
    batch, mesh, trained = result["batch"], result["mesh"], result["trained_parameters"]
    axes = " x ".join(f"{axis} {mesh[axis]}" for axis in ("data", "fsdp", "tensor"))
    layers = [("rematerialised", mesh["rematerialise"]), ("scanned", mesh["scan_layers"])]
    heading = [
        f"{result['model']} on {result['count']:,} x {result['accelerator']}, in "
        f"{result['precision']}: {', '.join([axes, *(name for name, on in layers if on)])}.",
        f"A step has {batch['rows']:,} row(s) of {batch['source_row']:,} source and "
        f"{batch['target_row']:,} target positions, in {batch['microbatches']:,} microbatch(es).",
    ]
    rows = [
        ["parameters", f"{result['parameters']:,}"],
        *([["  trained", f"{trained:,}"]] if trained < result["parameters"] else []),
        ["memory on each device", _gib(result["memory_per_device"])],
        *([f"  {name.replace('_', ' ')}", _gib(size)] for name, size in result["memory"].items()),
        ["memory that a step may fill", _gib(result["memory_limit"])],
        ["TFLOPs in a step", f"{result['flops_per_step'] / 1e12:,.3f}"],
        ["time for a step", _duration(result["seconds_per_step"])],
    ]
    if result["steps"]:
        rows.append([f"time for {result['steps']:,} steps", _duration(result["seconds"])])
    fit = "It fits."
    if not result["fits"]:
        flags = " ".join(f"--config.{key}={v}" for key, v in (result["would_fit"] or {}).items())
        cure = f"It would with {flags}" if flags else "Take more devices, or larger ones."
        fit = f"It does not fit. {cure}"
    notes = (
        "\n".join([f"{kind.title()}:", *(_wrap(line, "  - ") for line in result[kind])])
        for kind in ("computed", "estimated", "assumed")
    )
    compiled = _compiled(result["compiled"]) if "compiled" in result else ()
    return _blocks("\n".join(heading), _table(rows), *compiled, fit, *notes)


def _compiled(measured: Result) -> tuple[str, str]:
    rows = [
        ["memory on each device", _gib(measured["memory_per_device"])],
        ["  temporaries", _gib(measured["temporaries"])],
        ["bytes moved in a step", f"{measured['bytes_moved'] / 1e9:,.1f} GB"],
        ["kernels in a step", f"{measured['kernels']:,}"],
        *(
            [f"{kind}, {counts['calls']:,} call(s)", f"{counts['bytes'] / 1e9:,.2f} GB"]
            for kind, counts in measured["collectives"].items()
        ),
        ["time for a step, at least", _duration(measured["least_seconds_per_step"])],
    ]
    notes = "\n".join(_wrap(line, "  - ") for line in measured["notes"])
    return f"By the compiler:\n{_table(rows)}", notes


def _gib(size: float) -> str:
    return f"{size / 2**30:,.2f} GiB"


def _duration(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.3g} s"


def exported(result: Result) -> str:
    return f"Exported the checkpoint at step {result['step']:,}."


def tagger_trained(result: Result) -> str:
    line = (
        f"Trained on {result['words']:,} words for {len(result['dev_f1_by_epoch'])} epochs, and "
        f"kept epoch {result['best_epoch']}. On the dev set:"
    )
    return _blocks(line, tagger_scores(result))


def tagger_scores(result: Result) -> str:
    keys = [prefix + key for prefix in ("", "overlap_") for key in ("precision", "recall", "f1")]
    rows = [
        [name, f"{scores['labelled']:,}", *(tables.percent(scores[key]) for key in keys)]
        for name, scores in [*result["by_type"].items(), ("all", result)]
    ]
    header = ["", "entities", "precision", "recall", "F1", "overlap: precision", "recall", "F1"]
    return _table([header, *rows])


def tagged(result: Result) -> str:
    return f"Found {result['entities']:,} entities in {result['n']:,} texts."


def run(result: Result) -> str:
    # A run that an earlier release scored has no verdicts.
    examples, answer = [], of_systems(result) if "passed" in result else []
    for row in result["first_outputs"]:
        fields = {"reference": row["reference"], "summary": row["hypothesis"]}
        if "entities" in row:
            fields["entities"] = ", ".join(row["entities"])
        examples += [f"[{row['id']}]", *(_wrap(v, f"  {k + ':':11}") for k, v in fields.items())]
    return _blocks(
        prepared(result["prepare"]),
        trained(result["train"]),
        "\n".join([generated(result["generate"]), *examples]),
        f"On the {'filtered' if result['test_filtered'] else 'unfiltered'} test set:\n"
        + "".join(f"{_wrap(line)}\n" for line in answer)
        + laid_out(tables.statistics({"": result})),
        "\n".join(tables.notes(result, {"": result})),
    )


def swept(result: Result) -> str:
    shown, blocks = arms.headline(result), []
    every = shown | {"paper's precision-source": ("paper", "precision_source")}
    for part, title in arms.TEST_SETS.items():
        if rows := result["rows"][part]:
            heading = f"{title}, {rows:,} rows. Names and figures are the shares supported:\n"
            blocks.append(heading + laid_out(arms.means(result, part, every)))
        if (table := arms.differences(result, part, shown)).rows:
            heading = f"Differences from {result['baseline']} in points.{_STAR * (rows > 1)}"
            blocks.append(f"{_wrap(heading)}\n{laid_out(table)}")
    return _blocks(
        f"{_wrap(arms.budget(result))}\n{laid_out(arms.budgets(result))}",
        *blocks,
        _paragraphs([*arms.notes(result), *arms.warnings(result)]),
        _paragraphs(arms.answer(result).split("\n")),
    )


def _kept(
    tallies: Sequence[Result], units: dict[str, str], of_repairs: dict[str, str]
) -> list[list[str]]:
    shares = (tables.percent(t["precision_source"]) for t in tallies)
    kept = [
        [name, *(f"{t[f'{unit}_kept']:,} of {t[unit]:,}" for t in tallies)]
        for unit, name in units.items()
    ]
    repairs = [
        [name, *(f"{t[key]:,}" for t in tallies)]
        for key, name in of_repairs.items()
        if all(key in t for t in tallies) and any(t["sentences_repaired"] for t in tallies)
    ]
    pairs = [] if "pairs" in units else [["pairs", *(f"{t['pairs']:,}" for t in tallies)]]
    return [*pairs, ["references' precision-source", *shares], *kept, *repairs]


def _skipped(where: str, tally: Result) -> str:
    reasons = ", ".join(f"{count:,} ({reason})" for reason, count in tally["skipped"].items())
    return reasons and f"Rows skipped in {where}: {reasons}."


def _dropped(tally: Result, is_filtered: bool) -> str:
    lines = []
    for example in tally["first_dropped"]:
        lines.append(_wrap(f"[{example['id']}] {example['sentence']}", "  "))
        lines.append(_wrap(", ".join(example["unsupported"]), "      not in the source: "))
    which = "that the filter drops" if is_filtered else "with something that the source lacks"
    return "\n".join([f"The first sentences {which}:", *lines]) if lines else ""


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )


def _wrap(text: str, label: str = "") -> str:
    indent = " " * len(label)
    return textwrap.fill(text, 96, initial_indent=label, subsequent_indent=indent) or label.rstrip()


def _paragraphs(texts: Sequence[str]) -> str:
    return "\n".join(map(_wrap, texts))


def _blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))
