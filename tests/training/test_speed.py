"""What a run says of its speed, and the step that accelerators would get."""

import re
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest

import factsum_jax
from factsum_jax.kernels.device import Devices, standing_in
from factsum_jax.pretrained.model import find_model
from factsum_jax.settings.presets import load_config
from factsum_jax.training.monitoring import speed
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.setup.layout import training_mesh
from factsum_jax.training.trainer import Trainer
from tests.helpers import outcome, random_examples


def trainer_for(folder, **settings):
    model = replace(find_model(str(folder)).architecture, bio_head=True, diagonal_head=True)
    lengths = np.array([[200, 24]])
    config = resolve(load_config("paper", settings), lengths)
    return Trainer(config, model, training_mesh(config.mesh, model, jax.devices()))


def test_a_full_batch_counts_as_the_flops_of_its_plan(small_model, monkeypatch):
    batch = {"tokens": 300, "source_row": 100, "target_row": 16}
    config = {"model": small_model, "batch": batch, "data.max_source_length": 100}
    flops, trainer = factsum_jax.plan(config)["flops_per_step"], trainer_for(small_model)
    monkeypatch.setattr(speed, "matmul_rate", lambda precision: flops)
    monkeypatch.setattr(speed, "time", type("Clock", (), {"perf_counter": iter([1, 5]).__next__}))
    meter = speed.Speedometer(trainer)
    for _ in range(2):
        meter.count(np.array([[100, 16]] * 3))
    assert meter.rates() == {
        "tokens_per_second": 2 * 3 * 116 / 4,
        "flops_per_second": flops / 2,
        "utilisation": 1 / 2 / jax.device_count(),
    }


def test_a_source_that_no_window_would_hold_is_refused(small_model):
    trainer = trainer_for(small_model, data={"max_source_length": 300})
    with pytest.raises(ValueError, match="longer than 300"):
        trainer.update(None, [random_examples([(301, 5)], 600)], 1)


@pytest.mark.slow
def test_a_resumed_run_can_be_traced_and_is_the_same_run(prepared, small_config, tmp_path):
    factsum_jax.train(small_config, data=prepared, workdir=tmp_path)
    wanted = outcome(tmp_path)
    assert not list(tmp_path.rglob("*.xplane.pb"))
    shutil.rmtree(tmp_path / "checkpoints" / "6")
    factsum_jax.train(small_config | {"profile": True}, data=prepared, workdir=tmp_path)
    assert outcome(tmp_path) == wanted
    (trace,) = tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb")
    events = jax.profiler.ProfileData.from_file(str(trace)).find_plane_with_name("/host:CPU")
    names = [event.name for line in events.lines for event in line.events]
    assert "PjitFunction(train_step)" in names


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "mesh", "kernels"),
    [
        ("small_model", {"tensor": 2}, True),
        ("small_model", {}, True),
        ("small_t5", {"fsdp": 4}, False),
    ],
)
def test_the_step_lowers_for_tpus_with_bf16_matmuls(request, model, mesh, kernels):
    folder, dropout = request.getfixturevalue(model), {"attention_dropout": 0.0}
    with standing_in(Devices("tpu", 4)):
        exported = trainer_for(folder, mesh=mesh, regularization=dropout).exported("tpu")
    assert ("tpu_custom_call" in exported.mlir_module()) == kernels
    assert (exported.platforms, exported.nr_devices) == (("tpu",), 4)
    # Splash also has a sum of f32 products along each row, which is a dot to the compiler.
    matmuls = re.findall(
        r"dot_general(?!.*batching_dims = \[0, 1, 2\]).*: \(tensor<(\S+)>, tensor<(\S+)>\)",
        exported.mlir_module(),
    )
    assert len(matmuls) > 30
    assert all(operand.endswith("xbf16") for pair in matmuls for operand in pair)
