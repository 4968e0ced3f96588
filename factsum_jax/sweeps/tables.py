"""Formats a sweep's result as tables and sentences, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence

from factsum_jax.scoring import tables
from factsum_jax.scoring.answer import Entrant, of_ranking
from factsum_jax.scoring.tables import HEADLINE, Cell, Result, Statistic, Table, look_up, percent

TEST_SETS = {"test": "The whole test set", "filtered_test": "The part of it that the filter keeps"}
_BUDGET_FORMATS = {"pairs": ",", "steps": ",", "tokens_per_step": ",", "epochs": ".2f"}


def columns(matcher: str) -> dict[str, Statistic]:
    """Returns the paper's main metrics under one matcher, by label."""
    shown = tables.by_matcher(matcher) | tables.ROUGE
    return {label: shown[label] for label in ("precision-source", "recall-target", "F1", "ROUGE-1")}


def headline(result: Result) -> dict[str, Statistic]:
    """Returns the few metrics that fit a terminal, by label."""
    names = ("passed", "names", "figures") if counts_figures(result["groups"]) else ("names",)
    others = {name: each for name, each in columns("strict").items() if name != "precision-source"}
    return {name: HEADLINE[name] for name in names} | others


def counts_figures(groups: Sequence[Result]) -> bool:
    """Says whether every finished arm's counts have figures. An earlier release stored none."""
    return all(group["test"]["passed"] is not None for group in groups if group["test"])


def entrants(groups: Sequence[Result]) -> dict[str, Entrant]:
    tested = {group["name"]: group["test"] for group in groups if group["test"]}
    if counts_figures(groups):
        return {name: Entrant.of(test) for name, test in tested.items()}
    return {
        name: Entrant(test["strict"]["precision_source"], test["entities_per_summary"])
        for name, test in tested.items()
    }


def answer(result: Result) -> str:
    """Says which arm invents least, by how much, and how surely. If none does, it says why."""
    groups, ranking = result["groups"], result["ranking"]
    if not (every := entrants(groups)):
        return "No arm has finished yet."
    noun = "names and figures" if counts_figures(groups) else "names"
    lines = [of_ranking(ranking, every, noun)]
    if not ranking["order"]:
        steps = max(group["steps"] or 0 for group in groups)
        lines = [
            "No arm wins.",
            *lines,
            f"That is usual for a tiny or untrained model, or after few steps (here {steps:,}), "
            "when none has learnt to summarise. Text in another language needs --ner. For a real "
            "comparison, start from a pretrained model on your own corpus, in a new folder:\n"
            "factsum sweep --train train.jsonl --workdir ablation --config.steps=500",
        ]
    elif ranking["lead"] and any(group["one_seed"] for group in groups if group["test"]):
        lines.append("With one seed, the luck of training is not counted.")
    return " ".join(lines)


def status_of(group: Result, result: Result) -> str:
    found = {arm["status"] for arm in result["arms"] if arm["group"] == group["name"]}
    return next(status for status in ("failed", "unfinished", "finished") if status in found)


def budgets(result: Result) -> Table:
    rows = []
    for group in result["groups"]:
        done, total = len(group["seeds"]), len(group["arms"])
        cells = [status_of(group, result), str(done) if done == total else f"{done} of {total}"]
        cells += (format(group[key], spec) if done else "" for key, spec in _BUDGET_FORMATS.items())
        rows.append((group["name"], list(map(Cell, cells))))
    header = ["status", "seeds", "training pairs", "steps", "tokens a step", "epochs"]
    return Table(header, rows, explains_rows=False)


def means(result: Result, part: str, shown: Mapping[str, Statistic]) -> Table:
    """Tabulates means over seeds, with their standard deviations."""

    def mean(found: Result, statistic: Statistic) -> Cell:
        spread = look_up(found["spread"], statistic)
        note = "" if spread is None else f"±{100 * spread:.1f}"
        return Cell(percent(look_up(found, statistic)), note)

    groups = [group for group in result["groups"] if group[part]]
    rows = [(g["name"], [mean(g[part], f) for f in shown.values()]) for g in groups]
    return Table(list(shown), rows, explains_rows=False)


def differences(result: Result, part: str, shown: Mapping[str, Statistic]) -> Table:
    rows = []
    for group in result["groups"]:
        if found := group[part] and group[part]["difference"]:
            cells = [tables.cell(found, statistic, True) for statistic in shown.values()]
            rows.append((group["name"] + " (one seed)" * group["one_seed"], cells))
    return Table(list(shown), rows, explains_rows=False)


def budget(result: Result) -> str:
    if result["budget"] is None:
        return "The arms' budgets are not equal."
    ((unit, amount),) = result["budget"].items()
    other = "more epochs" if unit == "steps" else "fewer steps"
    return f"Every arm has a budget of {amount:,.10g} {unit}, so one with fewer pairs gets {other}."


def notes(result: Result) -> list[str]:
    """Returns what a reader of the tables has to know."""
    recogniser, matcher, lines = result["recogniser"], result["matcher"], []
    for series in result["alphas"]:
        pairs = zip(series["alphas"], series["validation_f1"], strict=True)
        tried = ", ".join(f"{percent(f1)} at {alpha:g}" for alpha, f1 in pairs)
        choice = f"No alpha is chosen among {'; '.join(series['groups'])}, for want of entities"
        if not series["finished"]:
            choice = "No alpha is chosen until all of its arms are finished"
        if series["chosen"]:
            choice = f"Alpha {series['alpha']:g} is chosen ({series['chosen']})"
        rows = f"{result['rows']['validation']:,} validation rows"
        lines.append(f"{choice}. F1 by the {matcher} matcher on {rows} is {tried}.")
    if any(len(group["seeds"]) > 1 for group in result["groups"]):
        lines.append("Figures are means over seeds, and ± is their standard deviation.")
    if result["rows"]["test"] > 1 and sum(bool(group["test"]) for group in result["groups"]) > 1:
        lines.append(
            f"Brackets hold paired {result['bootstrap']['level']:.0%} intervals. With one seed, an "
            "interval covers the choice of documents, and not the luck of training. With fewer "
            "than five, it understates that luck."
        )
    lines.append(
        f"Entities are found by {recogniser['name']} {recogniser['version']}, and the test set "
        f"is filtered with the {matcher} matcher."
    )
    return lines


def warnings(result: Result) -> list[str]:
    lines = [f"{arm['name']} failed: {arm['error']}" for arm in result["arms"] if arm["error"]]
    if not counts_figures(result["groups"]):
        lines.append(
            "An earlier release stored no counts of figures, so the arms are ranked by names. To "
            "score them again, with no training, delete the folder counts and run the sweep again."
        )
    if (wanted := result["baseline_wanted"]) != result["baseline"]:
        lines.append(f"{wanted} has no result, so differences are from {result['baseline']}.")
    return lines
