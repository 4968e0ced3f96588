"""What `benchmarks.accelerator` does without a device. `tests/rehearsal` runs the whole of it."""

import io
import os
import subprocess
import sys
import time
import tomllib

import psutil
import pytest
from packaging.requirements import Requirement

import factsum_jax
from benchmarks.accelerator import bundle, rows
from benchmarks.accelerator.bench import SMALL, Bench
from factsum_jax.kernels.planning.accelerators import peak_of
from tests.helpers import ROOT

SLOW = 'import time; print(\'{"first": 1, "_hidden": 2}\', flush=True); time.sleep(600)'


def test_a_figure_outlives_its_process_and_the_next_part_still_runs(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    for name, text in {"slow": SLOW, "broken": "1 / 0", "sound": "print('{\"n\": 3}')"}.items():
        (tmp_path / "own" / f"{name}.py").write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    bench = Bench(tmp_path, tmp_path / "work", SMALL, None, None, screen := io.StringIO())
    for name, seconds in ("broken", 600), ("sound", 600), ("slow", 5):
        bench.deadline = time.time() + seconds
        with bench.part(name):
            bench.measure(f"own.{name}")
    assert bench.failed == ["broken", "slow"]
    assert "ZeroDivisionError" in bench.measurements["broken"]["failed"]
    assert bench.measurements["sound"]["n"] == 3
    assert "slow, first: 1\nslow, failed: out of time. " in screen.getvalue()


def test_no_process_outlives_a_benchmark_that_is_terminated(tmp_path):
    """A stand-in for JAX keeps the benchmark's first process waiting."""
    (tmp_path / "articles.jsonl").touch()
    (tmp_path / "jax.py").write_text("import time; time.sleep(600)")
    places = f"--bundle={tmp_path}", f"--work={tmp_path}"
    command = [sys.executable, "-m", "benchmarks.accelerator", *places]
    with psutil.Popen(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(tmp_path)}) as parent:
        while not (children := parent.children()):
            assert parent.poll() is None
            time.sleep(0.05)
        time.sleep(0.5)
        parent.terminate()
    assert psutil.wait_procs(children, timeout=10)[1] == []


def test_without_a_bundle_it_names_the_command_and_has_imported_no_library(tmp_path):
    words = sys.executable, "-S", "-m", "benchmarks.accelerator", f"--bundle={tmp_path}"
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "benchmarks.accelerator.bundle`" in done.stderr) == (2, True)


def test_a_bundle_never_replaces_other_files(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "mine.txt").write_text("kept")
    with pytest.raises(SystemExit, match="holds something else"):
        bundle.pack(tmp_path, tmp_path)
    assert (tmp_path / "models" / "mine.txt").read_text() == "kept"


@pytest.mark.parametrize(
    ("kind", "peak"),
    [("NVIDIA H100 80GB HBM3", 989), ("NVIDIA A100-SXM4-40GB", 312), ("NVIDIA H100 PCIe", None)],
)
def test_a_share_of_the_peak_goes_by_the_device(kind, peak):
    assert peak_of(kind) == peak


@pytest.mark.parametrize(
    ("python", "jax", "flax", "imports"),
    [
        ("3.11", "0.10.2", "0.12.8", True),
        ("3.12", "0.11.2", "0.12.8", False),
        ("3.12", "0.11.2", "0.12.9", False),
        ("3.12", "0.11.2", "0.12.10", True),
        ("3.14", "0.12.1", "0.12.8", False),
        ("3.14", "0.12.1", "0.12.12", True),
        ("3.14", "0.12.2", "0.12.12", False),
    ],
)
def test_the_bounds_admit_only_a_flax_that_imports(python, jax, flax, imports):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    given = {"jax": jax, "flax": flax}
    bounds = [
        each
        for each in map(Requirement, project["dependencies"])
        if each.name in given and each.marker.evaluate({"python_version": python})
    ]
    assert len(bounds) == 2
    assert all(given[each.name] in each.specifier for each in bounds) == imports


@pytest.mark.slow
def test_cudnn_is_asked_for_little_more_than_xsums_examples_need(shared, tmp_path):
    factsum_jax.prepare(shared / "xsum" / "validation.jsonl.gz", out=tmp_path)
    found = rows.arithmetic(list(rows.masks_of(tmp_path, 64).values()))
    assert (
        1
        <= found["by offsets, in tiles of 1 x 1"]
        < found["by offsets, in tiles of 64 x 128"]
        < 1.3
    )
    assert found["over whole rows"] > 1.5
