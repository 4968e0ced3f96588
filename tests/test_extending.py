"""Applies every example of docs/extending.md to a copy of the package, and uses them all."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, read_rows

pytestmark = pytest.mark.slow

PROGRAM = """
import json, pathlib
import factsum_jax
from factsum_jax.cli.main import main
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.pipeline import Pipeline
from factsum_jax.models.build import abstract_model
from flax import nnx
from tests.helpers import SAMPLE, write_t5

write_t5(pathlib.Path("model"), model_type="parallel_t5")
config = {
    "model": "model", "steps": 2, "z_weight": 0.01, "pause": True, "precision": "float32",
    "data": {"matcher": "exact", "ner": "regex:[A-Z][a-z]+"}, "filter": False,
    "batch": {"tokens": 512, "source_row": 128},
    "decoding": {"beams": 2, "min_length": 0, "max_length": 8},
}
result = factsum_jax.run(**SAMPLE, out="run", config=config)
factsum_jax.export("run", out="export")
main(["generate", str(SAMPLE["test"]), "--model=export", "--out=ended.jsonl", "--end-bonus=99"])
pipeline = Pipeline("export")
(task,) = decode(pipeline.engines, pipeline.search, [Task([5, 6, 1])], 1)
model = nnx.merge(*abstract_model(pipeline.model.architecture))
result |= {
    "tokens": task.candidates[0],
    "pause": pipeline.model.tokenizer.separator,
    "layer": type(model.encoder.layers[0]).__name__,
}
pathlib.Path("result.json").write_text(json.dumps(result))
"""


def apply(section, folder):
    """Writes a section's one file, and adds each diff's one line beside its line of context."""
    (source,) = re.findall(r"(?s)```python\n(.*?)```", section)
    new = folder / source.partition("\n")[0].removeprefix("# ")
    assert not new.exists()
    new.write_text(source)
    diffs = re.findall(r"(?s)```diff\n(.*?)```", section)
    assert 1 <= len(diffs) <= 2
    for diff in diffs:
        lines = diff.splitlines(keepends=True)
        assert sorted(line[0] for line in lines) == [" ", "+"]
        context = next(line[1:] for line in lines if line[0] == " ")
        files = (folder / "factsum_jax" / "settings").glob("*.py")
        (path,) = [path for path in files if path.read_text().count(context) == 1]
        path.write_text(path.read_text().replace(context, "".join(line[1:] for line in lines)))


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    for name in "factsum_jax", "configs", "data_prep", "tests":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    sections = (ROOT / "docs" / "extending.md").read_text().split("\n## ")[1:]
    assert len(sections) == 6
    for section in sections:
        apply(section, folder)
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return folder, json.loads((folder / "result.json").read_text())


def test_a_loss_term_is_weighed_and_logged(extended):
    line = extended[1]["train"]
    assert line["z_loss"] > 1
    expected = line["token_loss"] + 8 * line["unlikelihood_loss"] + 0.01 * line["z_loss"]
    assert line["loss"] == pytest.approx(expected, rel=1e-5)


def test_a_target_format_is_trained_exported_and_decoded(extended):
    folder, result = extended
    tokens, pause = result["tokens"], result["pause"]
    assert (tokens[1:4], tokens.count(pause)) == ([pause] * 3, 3)
    assert len(tokens) == 8 + 3  # The limit does not count the preamble.
    assert json.loads((folder / "export" / "factsum.json").read_text())["config"]["pause"]


def test_a_family_is_loaded_trained_and_exported(extended):
    folder, result = extended
    stored = json.loads((folder / "run" / "run.json").read_text())["architecture"]
    exported = json.loads((folder / "export" / "config.json").read_text())
    assert (stored["family"], exported["model_type"]) == ("parallel_t5", "parallel_t5")
    assert result["layer"] == "ParallelLayer"


def test_a_matcher_and_a_recogniser_prepare_and_score(extended):
    result = extended[1]
    assert (result["recogniser"]["name"], result["recogniser"]["types"]) == ("regex", ["MATCH"])
    assert 0 < result["prepare"]["splits"]["train"]["precision_source"] < 1
    assert result["exact"]["counts"]["reference_entities"] > 0


def test_a_decoding_rule_gets_a_flag_and_acts(extended):
    usual, ended = (read_rows(extended[0] / name) for name in ("run/outputs.jsonl", "ended.jsonl"))
    assert all(row["hypothesis"] for row in usual)
    assert not any(row["hypothesis"] for row in ended)
