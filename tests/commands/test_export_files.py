"""An export holds no local path and no private text, and takes no stranger's file for its own."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import factsum_jax
from factsum_jax.decoding.loading import open_model
from factsum_jax.entities.glossary import KEPT_GLOSSARY, terms_of
from tests.helpers import SAMPLE

GLOSSARY = "term,alias,note\nTylenol,acetaminophen,ask Orla\n"
STRANGERS = "Tylenol = aspirin\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory, small_config):
    """The working folder of a run, which names its glossary and a list of terms by their paths."""
    with chdir(folder := tmp_path_factory.mktemp("home")):
        Path("drugs.csv").write_text(GLOSSARY)
        Path("patients.txt").write_text("Quillon Abernathy\n")
        config = small_config | {"steps": 1, "alpha": 0, "data.matcher": "strict"}
        config |= {"data.glossary": "drugs.csv"}
        config |= {"data.ner": ["en_core_web_sm", str(folder / "patients.txt")]}
        factsum_jax.prepare(**SAMPLE, out="data", config=config)
        factsum_jax.train(config, data="data", workdir="run")
    return folder


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("drugs.csv").write_text(STRANGERS)
    Path("patients.txt").write_text("Somebody Else\n")


def aliases(model):
    glossary = open_model(str(model)).config.data.glossary
    names = "acetaminophen", "aspirin"
    return [n for n in names if factsum_jax.is_supported("Tylenol", n, glossary=glossary)]


def test_a_run_and_its_export_keep_their_own_terms_and_nothing_private(home, elsewhere):
    factsum_jax.export(home / "run", out="export")
    moved = Path("export").rename("moved")
    assert aliases(home / "run") == aliases(moved) == ["acetaminophen"]
    held = b"".join(path.read_bytes() for path in moved.iterdir())
    private = str(home.parent), "drugs.csv", "ask Orla", "Quillon"
    assert [text for text in private if text.encode() in held] == []

    with pytest.raises(factsum_jax.InputError, match=r"moved/patients\.txt.*--ner"):
        factsum_jax.Summarizer(moved, guard=True)
    shutil.copy(home / "patients.txt", moved)
    assert factsum_jax.Summarizer(moved, guard=True).settings["guard"]


def test_a_glossary_that_was_edited_in_an_export_is_not_replaced(home, elsewhere):
    for _ in range(2):
        factsum_jax.export(home / "run", out="export")
    (kept := Path("export", KEPT_GLOSSARY)).write_text(STRANGERS)
    with pytest.raises(factsum_jax.InputError, match="has been edited"):
        factsum_jax.export(home / "run", out="export")
    assert kept.read_text() == STRANGERS


def test_an_older_run_gives_its_glossary_only_if_it_is_the_same_file(home, elsewhere, caplog):
    (shutil.copytree(home / "run", Path("run")) / KEPT_GLOSSARY).unlink()
    Path("drugs.csv").write_text(GLOSSARY)
    factsum_jax.export("run", out="export")
    assert aliases("run") == aliases("export") == ["acetaminophen"]

    Path("drugs.csv").write_text(STRANGERS)
    factsum_jax.export("run", out="export")
    assert "is missing here or has changed" in caplog.text
    for model in "run", "export":
        with pytest.raises(factsum_jax.InputError, match=KEPT_GLOSSARY):
            aliases(model)


def test_an_older_export_opens_and_looks_for_its_files_in_its_own_folder(home, elsewhere):
    factsum_jax.export(home / "run", out="export")
    stored = json.loads((path := Path("export/factsum.json")).read_text())
    stored["config"]["data"] |= {"glossary": "drugs.csv", "ner": "patients.txt"}
    path.write_text(json.dumps(stored))
    assert open_model("export").config.data.ner == str(Path("export/patients.txt").absolute())
    with pytest.raises(factsum_jax.InputError, match=r"export/drugs\.csv"):
        aliases("export")
    shutil.copy(home / "drugs.csv", "export")
    assert aliases("export") == ["acetaminophen"]


def test_the_kept_terms_mean_what_the_glossary_meant(tmp_path):
    lines = '# Ours\nParis, Texas = PTX # a town\nignore: HPI, 5%\n"Acme; Sons" -> Acme\n'
    (tmp_path / "given.txt").write_text(lines)
    (kept := tmp_path / "kept.txt").write_bytes(terms := terms_of(tmp_path / "given.txt"))
    wanted = ['"Paris, Texas" = "PTX"', '"ignore" = "HPI" = "5%"', '"Acme; Sons" = "Acme"']
    assert (terms.decode().splitlines(), terms_of(kept)) == (wanted, terms)
    assert factsum_jax.is_supported("HPI", "Nothing.", glossary=kept)
    assert not factsum_jax.is_supported("Texas", "PTX", glossary=kept)


def test_a_runs_guard_takes_no_other_list_of_terms_for_its_own(home, elsewhere):
    config = (shutil.copytree(home / "run", Path("run")) / "config.json").read_text()
    Path("run/config.json").write_text(config.replace(f"{home}/", ""))  # As a relative path.
    with pytest.raises(factsum_jax.InputError, match="another file of that name"):
        factsum_jax.Summarizer("run", guard=True)
    shutil.copy(home / "patients.txt", ".")
    assert factsum_jax.Summarizer("run", guard=True).settings["guard"]
