"""`benchmarks.accelerator` at a tiny size, with only a GPU image's packages and with no network."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.accelerator.parts import PARTS
from tests.helpers import QUICK_XLA, ROOT, STAY_LOCAL

IMAGE = ROOT / ".venv-image" / "bin" / "python"
# A part mostly keeps one core busy, so two calls run side by side.
CALLS = [["job", "xsum", "lora", "arms"], ["kernels", "faithful", "generation", "attention"]]
CALLS[1] += ["t5", "chunks", "long"]


@pytest.fixture(scope="module")
def bundle(shared, tmp_path_factory):
    out = tmp_path_factory.mktemp("bundle")
    words = "-m", "benchmarks.accelerator.bundle", f"--data={shared}", f"--out={out}", "--json"
    return json.loads(subprocess.check_output([sys.executable, *words], cwd=ROOT))


@pytest.fixture(scope="module")
def on_the_image(bundle, tmp_path_factory):
    def call(*words):
        home = tmp_path_factory.mktemp("home")
        (home / "sitecustomize.py").write_text(f"ALLOWED = ()\n{STAY_LOCAL}")
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(home)}
        env |= {"XLA_FLAGS": QUICK_XLA.split()[0]}  # The others are for another release of XLA.
        places = f"--bundle={bundle['bundle']}", f"--work={home / 'work'}"
        command = [IMAGE, "-m", "benchmarks.accelerator", *places, *words]
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    return call


@pytest.fixture(scope="module")
def figures(on_the_image, tmp_path_factory):
    flags, found = ["--small", "--json", f"--profile={tmp_path_factory.mktemp('traces')}"], {}
    with ThreadPoolExecutor() as pool:
        for done in pool.map(lambda parts: on_the_image(*flags, *parts), CALLS):
            assert done.returncode == 0, done.stderr
            found |= json.loads(done.stdout)
    return found


def test_the_image_by_itself_runs_no_command():
    for name in "flax.nnx", "spacy", "ml_collections":
        assert subprocess.run([IMAGE, "-c", f"import {name}"], capture_output=True).returncode


def test_the_bundle_is_small(bundle):
    assert bundle["mib"] == pytest.approx(sum(bundle["mib_by_part"].values()), abs=0.3)
    assert bundle["mib"] < 48


def test_it_is_the_images_python_and_jax(figures):
    versions = figures["device"]["versions"]
    assert (versions["python"][:5], versions["jax"]) == ("3.12.", "0.11.2")


def test_the_main_job_is_killed_resumes_and_generates_by_the_tuned_path(figures):
    job = figures["job"]
    assert job["attention"] == "fused, by the cuDNN kernel"
    assert 0 < job["resumed"]["from_step"] < job["killed"]["at_step"]
    assert job["resumed"]["largest_gap_in_a_redone_loss"] == 0
    assert job["generate"]["summaries"] == 4
    assert figures["generation"]["factsum"]["backend"] == "RowCacheBackend"


@pytest.mark.parametrize("part", ["xsum", "faithful", "t5", "lora", "chunks", "long"])
def test_each_kind_of_training_is_fused_and_timed(figures, part):
    kernel = {"t5": "Pallas", "chunks": "whole-row cuDNN"}.get(part, "cuDNN")
    ours = figures[part]["1536 tokens" if part == "long" else "factsum"]
    assert ours["attention"] == f"fused, by the {kernel} kernel"
    assert ours["tokens_per_second"] > 0
    assert ours["planned_device_gb"] > 0


def test_the_peers_the_kernels_and_the_arms_have_their_figures(figures):
    assert all(figures[part]["ratio"] > 0 for part in ("xsum", "faithful", "generation"))
    assert "tokens_per_second" in figures["xsum"]["PyTorch, compiled"]
    assert [list(figures[part].values()).count("passes") for part in ("kernels", "t5")] == [4, 4]
    assert sum(isinstance(x, dict) and "ms" in x for x in figures["attention"].values()) == 8
    assert sum(name.startswith("bio") for name in figures["arms"]) == 3


@pytest.mark.parametrize("part", PARTS)
def test_each_part_writes_a_profile(figures, part):
    assert os.path.getsize(figures[part]["profile"]["file"]) > 0
    assert figures[part]["profile"]["ms_by_kernel"]


def test_a_full_size_is_refused_on_a_cpu(on_the_image):
    done = on_the_image("job")
    assert (done.returncode, "add --small" in done.stdout, "job," in done.stdout) == (
        1,
        True,
        False,
    )
