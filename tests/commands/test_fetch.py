import json
import os
import subprocess

import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.entities.recognisers.recogniser import load_recogniser
from factsum_jax.pretrained.model import find_model
from factsum_jax.storage import offline
from tests.helpers import SAMPLE, command, write_model, write_rows


@pytest.mark.slow
def test_a_moved_folder_serves_a_machine_with_no_cache_and_no_network(tmp_path):
    factsum_jax.fetch("tiny", out=tmp_path / "here", lang="ru")
    factsum_jax.fetch(out=tmp_path / "here", overrides={"model": "google-t5/t5-small"})
    there = (tmp_path / "here").rename(tmp_path / "there")
    assert not any(path.is_symlink() for path in there.rglob("*"))
    bare = {name: str(tmp_path / "bare") for name in ("HOME", "HF_HOME", "XDG_CACHE_HOME")}
    (tmp_path / "a.conll").write_text("Иван B-PER\nспит O\n\n" * 20, "utf-8")
    for words in (
        ["run", "--config", "tiny", "--config.steps=2", "--out", "run"],
        [
            "generate",
            SAMPLE["test"],
            "--model",
            "google-t5/t5-small",
            "--out",
            "o",
            "--guard",
            "--max-length=8",
            "--min-length=0",
        ],
        [
            "tagger",
            "train",
            "--train",
            "a.conll",
            "--lang",
            "ru",
            "--out",
            "tagger",
            "--config.max_epochs=1",
        ],
    ):
        job = command(*words, "--json", "--offline", there, allowed=())
        done = subprocess.run(
            job, env=os.environ | bare, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)
    assert not list((tmp_path / "bare").rglob("spacy")) + list((tmp_path / "bare").rglob("*.tar"))


def test_a_model_and_terms_of_ones_own_are_carried_too(tmp_path, monkeypatch, cli):
    for place in "home", "away":
        (tmp_path / place).mkdir()
    monkeypatch.chdir(tmp_path / "home")
    write_model(tmp_path / "home" / "mine")
    (tmp_path / "home" / "drugs.txt").write_text("aspirin\n")
    wanted = find_model("mine").identity(), load_recogniser("drugs.txt").identity
    assert cli("fetch", "--config.model=mine", "--ner", "drugs.txt", "--out", "../kit")[0] == 0
    monkeypatch.chdir(tmp_path / "away")
    with offline.using("../kit"):
        assert (find_model("./mine/").identity(), load_recogniser("drugs.txt").identity) == wanted
        with pytest.raises(InputError, match=r"facebook/bart-base is not in.*factsum fetch"):
            find_model("facebook/bart-base")
    assert offline.folder() is None


def test_a_borrowed_tokenizer_leaves_its_lenders_weights(tmp_path, small_model, monkeypatch):
    monkeypatch.setattr("factsum_jax.pretrained.hub._download", lambda *_: small_model)
    factsum_jax.fetch(out=tmp_path)
    factsum_jax.fetch("tiny", out=tmp_path)
    assert len(list(tmp_path.glob("downloaded/*/model.safetensors"))) == 1


def test_the_pipeline_that_a_pattern_needs_is_carried(tmp_path, small_model):
    patterns = write_rows(tmp_path / "p.jsonl", [{"label": "A", "pattern": [{"POS": "PROPN"}]}])
    overrides = {"model": small_model, "data.ner": patterns}
    index = factsum_jax.fetch(out=tmp_path / "kit", overrides=overrides)
    assert list(index["downloaded"]) == ["en_core_web_sm"]


def test_other_folders_are_refused(tmp_path, cli):
    (tmp_path / "notes.txt").touch()
    assert "holds something else" in cli("fetch", "--out", tmp_path)[2]
    assert "has no fetched.json" in cli("score", SAMPLE["test"], "--offline", tmp_path)[2]
    (tmp_path / "fetched.json").write_text(json.dumps({"format": offline.FORMAT, "version": 2}))
    assert "Upgrade" in cli("score", SAMPLE["test"], "--offline", tmp_path)[2]
