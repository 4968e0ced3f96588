"""A tagger from training to use, on made-up names."""

import json
import random
import shutil
import tracemalloc
from dataclasses import replace

import jax
import numpy as np
import pytest
import spacy
from flax import nnx

import factsum_jax
from factsum_jax import InputError, Tagger
from factsum_jax.entities.recognisers.recogniser import load_recogniser
from factsum_jax.tagger import model as tagger_model
from factsum_jax.tagger.network import Network, Sizes, WordInputs
from factsum_jax.tagger.settings import TaggerConfig
from tests.helpers import read_rows, write_rows

SMALL = {"embedding": 24, "spelling": 16, "gate": 24, "memory": 16, "top": 12, "max_epochs": 3}
SMALL |= {"learning_rate": 0.02, "dropout": 0.05, "input_dropout": 0.05}
# Only the words around it tell a drug from a ward.
FORMS = {
    "DRUG": ["She took {} daily", "{} was injected"],
    "Ward": ["He lay on {}", "{} was locked"],
}
TEXT = "Then  She took Xyzzy Quux daily.\nBlorp was locked."
FOUND = [("Xyzzy Quux", "DRUG", 15, 25), ("Blorp", "Ward", 33, 38)]


def labelled(count, seed):
    choose, rows = random.Random(seed).choice, []
    for _ in range(count):
        text, spans = choose(["", "Then "]), []
        for _ in range(choose([1, 2, 3])):
            words = ("".join(choose("abcdefghijklmnopqrstuvwxyz") for _ in range(5)) for _ in "ab")
            name, label = " ".join(list(words)[: choose([1, 2])]).title(), choose(list(FORMS))
            before, after = choose(FORMS[label]).split("{}")
            spans.append([start := len(text + before), start + len(name), label])
            text += f"{before}{name}{after}. "
        rows.append({"text": text, "label": spans})
    return rows


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    sizes = {"train": 200, "dev": 40, "test": 40}
    return {s: write_rows(folder / f"{s}.jsonl", labelled(n, s)) for s, n in sizes.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, files):
    """It is used where it was not trained, and without its file of vectors."""
    home = tmp_path_factory.mktemp("tagger")
    (vectors := home / "words.vec").write_text("took 1 0\nlay 0 1\n")
    options = {"dev": files["dev"], "lang": "de", "vectors": vectors, "overrides": SMALL}
    factsum_jax.train_tagger(files["train"], out=home / "first", **options)
    vectors.unlink()
    return (home / "first").rename(home / "moved")


def test_it_finds_names_that_it_never_saw(cli, folder, files):
    result = json.loads(cli("tagger", "eval", files["test"], "--model", folder, "--json")[1])
    assert 0.95 < result["f1"] <= result["overlap_f1"]
    assert list(result["by_type"]) == ["DRUG", "Ward"]
    assert Tagger(folder)(TEXT) == FOUND


def test_a_conll_file_is_scored_on_its_own_tokens(cli, folder, tmp_path):
    (path := tmp_path / "a").write_text("Blorp B-Ward\nwas O\nlocked B-ACT\n\nShe O\ntook O\n")
    path.write_text(path.read_text() + "Xyzzy B-DRUG\nQuux I-DRUG\ndaily. O\n")
    status, out, err = cli("tagger", "eval", path, "--model", folder)
    assert (status, "count as missed: ACT" in err) == (0, True)
    assert out.splitlines()[-1].split()[:4] == ["all", "3", "100.0%", "66.7%"]


def test_a_texts_entities_do_not_depend_on_its_batch(folder, monkeypatch):
    texts = ["", *(row["text"] for row in labelled(900, 0)), " \n", TEXT, ""]
    monkeypatch.setattr(tagger_model, "_CACHED_WORDS", 4500)  # So that it has to forget words.
    tagger = Tagger(folder)
    together = list(tagger.stream(texts))
    assert together[::20] == list(map(tagger, texts[::20]))
    assert together[-3:] == [[], FOUND, []]


def test_it_tags_on_the_cpu_and_puts_nothing_on_the_default_device(folder):
    """Another of the CPU's devices stands for a GPU, whose memory JAX takes at its first array."""
    other, before = jax.devices()[1], set(map(id, jax.live_arrays()))
    with jax.default_device(other), jax.transfer_guard_device_to_device("disallow_explicit"):
        found = (tagger := Tagger(folder))(TEXT)
    assert [tuple(entity) for entity in found] == FOUND
    used = {d for array in jax.live_arrays() if id(array) not in before for d in array.devices()}
    assert used == {jax.devices()[0]}
    del tagger


@pytest.mark.parametrize("cell", ["diagonal", "elman", "lstm"])
def test_no_device_may_round_the_operands_of_its_matmuls(cell):
    network = Network(replace(TaggerConfig(), cell=cell), Sizes(4, 3, 2), nnx.Rngs(0))
    words = WordInputs(np.ones((5, 1, 4), np.int8), np.ones((5, 1, 9), int))
    program = jax.jit(lambda: network(network.embed(words), np.ones((5, 1), int))).lower().as_text()
    assert program.count("precision = [HIGHEST, HIGHEST]") == program.count("dot_general") > 5


@pytest.mark.parametrize("words", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_a_text_with_no_sentence_ends_is_tagged_in_bounded_memory(folder, words):
    tagger, unit = Tagger(folder), "She took Xyzzy Quux daily . "  # No space before a real stop.
    text = (unit + "Then ") * 300 + "Then was daily " * (words // 3)
    tagger(text[:100_000])
    tracemalloc.start()
    found = [entity for entity in tagger(text) if entity.end < 300 * 33]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [(e.start, e.end) for e in found] == [(33 * n + 9, 33 * n + 19) for n in range(300)]
    assert peak < 30e6


def test_tag_streams_rows_with_offsets(cli, folder, tmp_path):
    (lines := tmp_path / "a.txt").write_bytes(b"  Blorp was locked.\r\n\r\n")
    entity = {"text": "Blorp", "label": "Ward", "start": 2, "end": 7}
    rows = [
        {"id": 1, "text": "  Blorp was locked.", "entities": [entity]},
        {"id": 2, "text": "", "entities": []},
    ]
    words = "tagger", "tag", lines, "--model", folder
    assert list(map(json.loads, cli(*words)[1].splitlines())) == rows
    assert json.loads(cli(*words, "--json")[1])["rows"] == rows

    source, out = (
        write_rows(tmp_path / "a.jsonl", [{"id": "x", "text": TEXT}]),
        tmp_path / "b.jsonl",
    )
    assert factsum_jax.tag_file(source, model=folder, out=out)["by_type"] == {"DRUG": 1, "Ward": 1}
    assert read_rows(out)[0]["id"] == "x"
    assert factsum_jax.evaluate_tagger(out, model=folder)["f1"] == 1


def test_it_is_a_recogniser_with_its_own_types(folder, tmp_path):
    result = factsum_jax.score(["Blorp is a ward."], [TEXT], ner=folder)
    assert (result["recogniser"]["types"], result["strict"]["precision_source"]) == (
        ["DRUG", "Ward"],
        0.5,
    )
    assert factsum_jax.score(["Blorp."], [TEXT], ner=folder, types="ward")["strict"][
        "precision_source"
    ] == pytest.approx(1)
    row = {"document": "Blorp is a ward.", "summary": TEXT.replace("\n", " ")}
    source, out = write_rows(tmp_path / "a.jsonl", [row]), tmp_path / "out.jsonl"
    factsum_jax.filter_file(source, out=out, overrides={"data.ner": folder})
    assert read_rows(out)[0]["summary"] == "Blorp was locked."


def test_it_is_a_spacy_component_that_is_saved_with_its_pipeline(folder, tmp_path):
    nlp, copy = spacy.blank("en"), shutil.copytree(folder, tmp_path / "copy")
    nlp.add_pipe("factsum_tagger", config={"model": str(copy)})
    nlp.to_disk(tmp_path / "pipeline")
    shutil.rmtree(copy)
    doc = spacy.load(tmp_path / "pipeline")(TEXT)
    assert [(e.text, e.label_, e.start_char, e.end_char) for e in doc.ents] == FOUND
    direct, saved = (load_recogniser(name).identity for name in (folder, tmp_path / "pipeline"))
    assert (saved["types"], direct["version"] in saved["version"]) == (direct["types"], True)
    assert len({path.stat().st_mode for path in folder.glob("[!.]*")}) == 1


def test_a_damaged_or_newer_folder_is_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        Tagger(copy)
    (copy / "tagger.json").write_text('{"format": "factsum tagger", "version": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        Tagger(copy)
    with pytest.raises(InputError, match="not a tagger"):
        Tagger(tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lang", "English language"], "language's code"),
        (["--config.memroy=3"], "Did you mean 'memory'"),
        (["--config", "gru"], "diagonal, elman, lstm"),
        (["--vectors", "missing.vec"], "does not exist"),
    ],
)
def test_bad_flags_are_refused(cli, files, tmp_path, flags, message):
    words = "tagger", "train", "--train", files["train"], "--lang", "de", "--out", tmp_path / "t"
    status, _, err = cli(*words, *flags)
    assert (status, message in err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["elman", "lstm"])
def test_the_other_cells_learn_from_spelling_alone_and_stop_early(cli, files, tmp_path, cell):
    settings = SMALL | {"gate": 0, "top": 0, "max_epochs": 30, "patience": 1}
    words = (
        "tagger",
        "train",
        "--train",
        files["train"],
        "--lang",
        "de",
        "--out",
        tmp_path,
        "--json",
    )
    _, out, err = cli(*words, "--config", cell, *(f"--config.{k}={v}" for k, v in settings.items()))
    result = json.loads(out)
    assert "from spelling alone" in err
    assert len(result["dev_f1_by_epoch"]) == result["best_epoch"] + 1
    assert result["f1"] == max(result["dev_f1_by_epoch"]) > 0.95
    assert factsum_jax.evaluate_tagger(files["test"], model=tmp_path)["f1"] > 0.95
