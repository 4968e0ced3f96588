import os
import shutil
import subprocess
import sys

import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.training.trainer import Trainer
from tests.helpers import QUICK_XLA, ROOT, read_rows


@pytest.mark.slow
def test_meshes_of_eight_devices():
    quick = {"JAX_NUM_CPU_DEVICES": "8", "XLA_FLAGS": QUICK_XLA}
    command = [sys.executable, "-m", "pytest", "tests/distributed/eight_devices.py"]
    done = subprocess.run(command, env=os.environ | quick, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_a_run_resumes_on_another_mesh_and_without_scanning(
    prepared, small_config, small_model, tmp_path
):
    config = small_config | {"model": str(small_model)}  # It has two layers to scan.

    def losses(folder, **overrides):
        factsum_jax.train(config, data=prepared, workdir=folder, overrides=overrides)
        return [line["loss"] for line in read_rows(folder / "metrics.jsonl")]

    whole = losses(tmp_path, mesh={"fsdp": 2, "tensor": 2})
    shutil.rmtree(tmp_path / "checkpoints" / "6")
    assert losses(tmp_path) == pytest.approx(whole, rel=1e-5)


@pytest.mark.parametrize(
    ("mesh", "message"),
    [
        ({"fsdp": 3}, "has 3 devices, and there are 4"),
        ({"data": 4, "tensor": 2}, "has 8 devices"),
        ({"tensor": 4}, "mesh.tensor is 4.*heads.*divisor of 2"),
    ],
)
def test_a_mesh_that_does_not_fit_is_refused_at_once(
    prepared, small_config, tmp_path, mesh, message
):
    with pytest.raises(InputError, match=message):
        factsum_jax.train(small_config | {"mesh": mesh}, data=prepared, workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_running_out_of_memory_names_the_settings(prepared, small_config, tmp_path, monkeypatch):
    import jax.numpy as jnp

    monkeypatch.setattr(Trainer, "start", lambda *_: jnp.zeros((2**25, 2**25)).block_until_ready())
    with pytest.raises(InputError, match=r"out of memory.*microbatch_tokens.*mesh\.fsdp"):
        factsum_jax.train(small_config, data=prepared, workdir=tmp_path)
