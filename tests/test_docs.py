"""The manual says what is so: its links lead somewhere, and its commands work."""

import csv
import io
import re
import shlex
import shutil
import sys

import openpyxl
import pytest

import factsum_jax
from benchmarks.methods import claims
from factsum_jax.cli.arguments import parse
from factsum_jax.settings.presets import declared_sweep, load_config, treatments
from factsum_jax.sweeps.arms import expand, preset_under
from tests.helpers import ROOT, SAMPLE, read_rows, write_rows

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


def commands(page):
    """The words of each command in a block of shell, or in the last cell of a table's row."""
    text = (ROOT / page).read_text().replace("\\\n", "")
    blocks = r"(?s:```sh\n(.*?)```)|\| `(factsum .*)` \|$"
    lines = "\n".join(map("".join, re.findall(blocks, text, re.MULTILINE))).split("\n")
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("factsum ")]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!http)(.*?)\)", (ROOT / page).read_text()):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\((.*?)\)", (ROOT / "docs" / "README.md").read_text())
    assert sorted(f"docs/{name}" for name in [*listed, "README.md"]) == PAGES[1:]


def test_the_public_names_are_those_that_are_listed():
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "python.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(factsum_jax.__all__)
    assert all(callable(getattr(factsum_jax, name)) for name in factsum_jax.__all__)


def test_the_results_are_those_of_the_stored_counts():
    page = (ROOT / "docs" / "results.md").read_text()
    for table in claims.tables():
        assert f"\n\n{table}\n\n" in page


def test_every_command_has_flags_and_settings_that_exist():
    every = [words for page in PAGES for words in commands(page)]
    assert len(every) > 40
    for words in every:
        given = parse(words[: words.index("<")] if "<" in words else words)
        if "config" in given and not given.command.startswith("tagger"):
            load_config(given.config, given.overrides)


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """Those that the manual speaks of, made from the built-in sample."""
    monkeypatch.chdir(tmp_path)
    pairs = read_rows(SAMPLE["test"])
    rows = [pair | {"hypothesis": pair["summary"]} for pair in pairs]
    for split, path in SAMPLE.items():
        shutil.copy(path, f"{split}.jsonl")
    for name in "outputs", "old", "new", "answers":
        write_rows(tmp_path / f"{name}.jsonl", rows)
        with open(f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    texts = dict.fromkeys(["old.txt", "new.txt", "test.target"], "summary")
    for name, key in (texts | dict.fromkeys(["test.source", "news.txt"], "document")).items():
        (tmp_path / name).write_text("".join(pair[key] + "\n" for pair in pairs))
    book = openpyxl.Workbook()
    for row in ["document", "old", "new"], ["It rained in Oslo.", "Oslo was wet.", "Rome was."]:
        book.active.append(row)
    book.save("all.xlsx")
    for split in "train", "dev", "test":
        (tmp_path / f"{split}.conll").write_text("Sandwick B-TOWN\nsleeps O\n\n" * 20)
    (tmp_path / "drugs.txt").write_text("aspirin\tDRUG\n")


@pytest.mark.slow
@pytest.mark.usefixtures("users_files")
@pytest.mark.parametrize(
    "page", ["README.md", "docs/commands.md", "docs/scoring.md", "docs/tagger.md"]
)
def test_a_pages_commands_run_in_order(page, cli, small_model, monkeypatch):
    """As they are written, but training is cut short, and nothing large is fetched."""
    small = [f"--config.model={small_model}", "--config.steps=2", "--config.decoding.max_length=12"]
    quick = {
        "run": small,
        "prepare": small,
        "train": small,
        "sweep": small,
        "tagger train": ["--vectors=none", "--config.max_epochs=1"],
    }
    for words in commands(page):
        words = [str(small_model) if word.startswith("google/") else word for word in words]
        if "<" in words:
            *words, _, name = words
            with open(name, "rb") as file:
                monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.read())))
        status, out, err = cli(*words, *quick.get(parse(words).command, []))
        is_under = "--fail-under" in words and "is needed" in err
        assert (status, bool(out)) == (1 if is_under else 0, True), (words, err)


def python_of(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / page).read_text())


@pytest.mark.slow
@pytest.mark.usefixtures("users_files")
def test_the_python_examples_run_in_order(small_config, monkeypatch, tmp_path):
    """As they are written, but with a small model, and for two steps."""
    small = {"model": small_config["model"], "steps": 2, "decoding.max_length": 8}

    def cut_short(command):
        return lambda *args, overrides=None, **options: command(
            *args, overrides=(overrides or {}) | small, **options
        )

    for name in "run", "sweep":
        monkeypatch.setattr(factsum_jax, name, cut_short(getattr(factsum_jax, name)))
    documents = [row["document"] for row in read_rows(SAMPLE["test"])]
    names = dict(zip(["document", "first", "second"], documents, strict=False))
    names["documents"] = documents
    for page in "python.md", "generating.md", "scoring.md":
        for example in python_of(page):
            exec(example, names)
    assert (names["result"]["passed"], names["result"]["strict"]["precision_source"]) == (0, 0.5)
    assert (tmp_path / "alphas" / "results.html").exists()
    assert isinstance(names["summary"], factsum_jax.Summary)


def test_the_config_file_and_its_sweep_are_read_as_shown(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "\n".join(python_of("config.md") + python_of("sweeps.md"))
    )
    config = load_config(path, preset=preset_under(None))
    assert (config.jaens, config.optimizer.learning_rate) == (True, 5e-5)
    arms = expand(declared_sweep(path), {}, config)
    assert (len(arms), [arm.name for arm in arms if treatments(arm.config)]) == (10, [])
