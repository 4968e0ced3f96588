"""Zips a small run with its prepared data, an export and a tagger, in today's formats.

    python -m tests.stored.make NUMBER
    python -m tests.stored.make lora-NUMBER    # only a LoRA run on chunks, with its base, a T5
    python -m tests.stored.make sweep-NUMBER   # only a sweep, whose last arm stopped halfway

All come of the built-in sample, which is model-written. The tagger's labels are spaCy's.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import factsum_jax
from factsum_jax.entities.recognisers.recogniser import load_recogniser
from tests.helpers import ODD_PAIRS, SAMPLE, read_rows, write_model, write_rows, write_t5

FILES = {split: f"{split}.jsonl" for split in SAMPLE}
CONFIG = {
    "model": "model",
    "jaens": True,
    "repair": True,
    "entity_weight": 2,
    "unlikelihood": 1,
    "steps": 200,
    "log_every": 50,
    "keep_checkpoints": 1,
    "precision": "float32",
    "batch": {"tokens": 512, "source_row": 128},
    "optimizer": {"learning_rate": 0.01, "decay_steps": 1000},
    "regularization": {"dropout": 0, "attention_dropout": 0},
    "decoding": {"beams": 2, "max_length": 16},
}
LORA = CONFIG | {"lora.rank": 4, "data.max_source_length": 200, "data.chunk": 48}
LORA |= {"batch": {"tokens": 480}, "evaluation.samples": 0}
SWEEP = {"model": "model", "steps": 4, "checkpoint_every": 2, "precision": "float32"}
SWEEP |= {key: CONFIG[key] for key in ("batch", "optimizer", "decoding")}
ARMS = [
    {"name": "baseline", "mask": False, "unlikelihood": 0, "entity_weight": 1},
    {"name": "bio", "alpha": 0.3},
]
TAGGER = {"embedding": 16, "spelling": 8, "gate": 8, "memory": 8, "top": 8}
TAGGER |= {"learning_rate": 0.02, "max_epochs": 150, "patience": 150, "feature_dropout": 0.1}


def train_tagger(out):
    texts = [row["document"] for row in read_rows(SAMPLE["train"])]
    found = load_recogniser(["en_core_web_sm"], None).entities(texts)
    spans = [[[e.start, e.end, e.label] for e in entities] for entities in found]
    rows = [{"text": text, "spans": own} for text, own in zip(texts, spans, strict=True)]
    random, words = np.random.RandomState(0), ["the", "in", "of", "said", "at", "from"]
    lines = [" ".join([word, *map(str, random.randn(4))]) for word in words]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("vectors.txt").write_text("\n".join(lines))
        write_rows(Path("labelled.jsonl"), rows)
        options = {"lang": "en", "vectors": "vectors.txt", "overrides": TAGGER}
        factsum_jax.train_tagger("labelled.jsonl", out=out, **options)


def expected(config):
    """What a later release has to find in a run."""
    with tempfile.TemporaryDirectory() as folder:
        longer = shutil.copytree("run", Path(folder) / "run")
        factsum_jax.train(config | {"steps": 203}, data="run/data", workdir=longer)
        loss = read_rows(longer / "metrics.jsonl")[-1]["loss"]
    return {"config": config, "loss_three_steps_on": loss}


def store(is_lora):
    if is_lora:  # Its run adds characters to the vocabulary.
        odd = [{"document": document, "summary": summary} for document, summary in ODD_PAIRS]
        write_rows(Path(FILES["train"]), read_rows(SAMPLE["train"]) + odd)
        write_t5(Path("model"), num_layers=1)
    else:
        write_model(Path("model"))
    factsum_jax.run(**FILES, out="run", config=(config := LORA if is_lora else CONFIG))
    facts = expected(config)
    if not is_lora:
        factsum_jax.export(model="run", out="export")
        train_tagger(Path("tagger").resolve())
        documents = [row["document"] for row in read_rows(SAMPLE["test"])]
        tagged = factsum_jax.Tagger("tagger").stream(documents)
        facts["entities"] = [[list(entity) for entity in found] for found in tagged]
    return facts


def store_sweep():
    write_model(Path("model"), layers=1)
    result = factsum_jax.sweep("faithful", overrides=SWEEP, workdir="sweep", arms=ARMS, **FILES)
    assert not result["failed"], result["arms"]
    shutil.rmtree(*Path("sweep").glob("runs/baseline-*/checkpoints/2"))
    (run,) = Path("sweep").glob("runs/bio-*")
    loss = read_rows(run / "metrics.jsonl")[-1]["loss"]
    for folder in run / "checkpoints" / "4", *Path("sweep").glob("outputs/bio-*"):
        shutil.rmtree(folder)
    next(Path("sweep").glob("counts/bio-*")).unlink()
    command = {"config": "faithful", "overrides": SWEEP, "arms": ARMS}
    return {"command": command, "loss": loss, "baseline": result["arms"][0]["test"]}


def forget_the_machine():
    for folder in list(Path().rglob("tensorboard")):
        shutil.rmtree(folder)
    for mark in Path().rglob("commit_success.txt"):
        mark.write_text("")
    for description in Path().rglob("run.json"):
        description.write_text(description.read_text().replace(str(Path.cwd()), "/elsewhere"))


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(sys.argv[1])
    if archive.with_suffix(".zip").exists():
        sys.exit("That one is kept as it is. Take the next number.")
    with tempfile.TemporaryDirectory() as work, chdir(work):  # Every stored path is relative.
        for split, name in FILES.items():
            shutil.copy(SAMPLE[split], name)
        kind = archive.name.partition("-")[0]
        facts = store_sweep() if kind == "sweep" else store(is_lora=kind == "lora")
        forget_the_machine()
        Path("expected.json").write_text(json.dumps(facts) + "\n")
        shutil.make_archive(str(archive), "zip")
