"""Clusters, by stand-ins for their devices, schedulers, plugins and file systems."""

import errno
import fcntl
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import jax
import numpy as np
import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.distributed import hosts
from factsum_jax.distributed.apache_beam import BeamRunner
from factsum_jax.distributed.mesh import device_grid
from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.storage import locks
from tests.helpers import command


@dataclass(frozen=True)
class Device:
    id: int
    slice_index: int
    platform: str = "gpu"
    device_kind: str = "NVIDIA H100"
    coords: tuple = ()
    core_on_chip: int = 0


def gpus(*nodes):
    """In no helpful order, and with ids that do not follow the nodes."""
    of_node = np.random.RandomState(0).permutation(np.repeat(range(len(nodes)), nodes))
    return [Device(at, int(node)) for at, node in enumerate(of_node)]


def tpus(kind, shape, slices=1):
    places = product(range(slices), product(*map(range, shape)))
    return [Device(at, s, "tpu", kind, xyz) for at, (s, xyz) in enumerate(places)]


def crossing(devices, data, fsdp, tensor):
    """The axes along which the mesh leaves a slice."""
    sizes = {"data": data, "fsdp": fsdp, "tensor": tensor}
    grid = device_grid(sizes, devices)
    assert (grid.shape, set(grid.flat)) == ((data, fsdp, tensor), set(devices))
    slices = np.vectorize(lambda device: device.slice_index)(grid)
    return [axis for at, axis in enumerate(sizes) if np.ptp(slices, axis=at).any()]


@pytest.mark.parametrize(
    ("devices", "mesh", "axes"),
    [
        (gpus(8), (1, 4, 2), []),
        (gpus(8, 8, 8, 8), (32, 1, 1), ["data"]),
        (gpus(8, 8, 8, 8), (4, 4, 2), ["data"]),
        (gpus(8, 8, 8, 8), (2, 8, 2), ["data", "fsdp"]),
        (gpus(8, 8, 8), (1, 3, 8), ["fsdp"]),
        (gpus(4, 4), (1, 1, 8), ["tensor"]),
        (gpus(8, 4), (3, 2, 2), ["data"]),
        (tpus("TPU v5 lite", (4, 4, 1), slices=2), (4, 8, 1), ["data"]),
    ],
)
def test_the_busiest_axes_stay_inside_a_slice(devices, mesh, axes, caplog):
    assert crossing(devices, *mesh) == axes
    assert ("mesh.tensor is" in caplog.text) == ("tensor" in axes)


@pytest.mark.parametrize(
    ("accelerator", "kind", "shape"),
    [
        ("v4", "TPU v4", (4, 4, 4)),
        ("v5p", "TPU v5p", (4, 4, 4)),
        ("v5p", "TPU v5", (4, 4, 8)),
        ("v5e", "TPU v5 lite", (8, 8, 1)),
        ("v6e", "TPU v6 lite", (4, 4, 1)),
        ("v6e", "TPU v6 lite", (16, 16, 1)),
    ],
)
@pytest.mark.parametrize("tensor", [1, 2])
def test_a_pod_takes_the_mesh_that_was_planned_for_it(accelerator, kind, shape, tensor):
    devices, changes = tpus(kind, shape), {"mesh.tensor": tensor}
    plan = factsum_jax.plan(
        "pretrain_3b", accelerator=accelerator, count=len(devices), overrides=changes
    )
    assert crossing(devices, *(plan["mesh"][axis] for axis in ("data", "fsdp", "tensor"))) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mesh.fsdp": 3}, "has 3 devices"),
        ({"alpha": 0, "evaluation.best": "bio_f1"}, "no bio_f1"),
        ({"decoding.max_length": 5000}, "Lower the maximum length"),
        ({"decoding.max_length": 125, "jaens": True}, "Lower the maximum length"),
        ({"decoding.forced_first": 600}, "cannot be forced"),
        ({"batch.source_row": 16}, "the longest source"),
        ({"model": "tiny"}, "prepared with the tokenizer of"),
    ],
)
def test_plan_refuses_what_train_does(prepared, small_config, tmp_path, changes, message):
    common = {"config": small_config, "data": prepared, "overrides": changes}
    with pytest.raises(InputError, match=message) as training:
        factsum_jax.train(**common, workdir=tmp_path)
    with pytest.raises(InputError) as planning:
        factsum_jax.plan(**common, count=jax.device_count())
    assert str(planning.value) == str(training.value)


@pytest.mark.parametrize(
    ("variables", "visible", "warns"),
    [
        ({"SLURM_NTASKS": "4"}, None, False),
        ({"SLURM_NTASKS": "32"}, [1], False),
        ({"SLURM_NTASKS": "8"}, [1], True),
        ({"SLURM_NTASKS": "32", "SLURM_GPUS_PER_TASK": "1"}, None, False),
    ],
)
def test_a_slurm_task_takes_its_share_of_the_gpus(monkeypatch, caplog, variables, visible, warns):
    """JAX's own detection decides what is visible. None is all that the task was given."""
    from jax._src.clusters import ClusterEnv

    job = {"SLURM_JOB_ID": "7", "SLURM_STEP_NODELIST": "localhost", "SLURM_STEP_NUM_NODES": "4"}
    job |= {"SLURM_PROCID": "1", "SLURM_LOCALID": "1", "SLURM_GPUS_ON_NODE": "8"}
    for name, value in (job | variables).items():
        monkeypatch.setenv(name, value)
    found = []

    def initialize(*place, local_device_ids=None, **_):
        detect = ClusterEnv.auto_detect_unset_distributed_params
        found.append(detect(*place, local_device_ids, "slurm", 1)[-1] or None)

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    hosts.join(None, None, None)
    assert (found, "has 8 GPUs" in caplog.text) == ([visible], warns)


PLUGINS = {
    "too new for the driver": 'def initialize(): raise RuntimeError("cuInit failed: driver 535")',
    "telling its share": """
def initialize():
    import sys
    from jaxlib import xla_client
    options = xla_client.generate_pjrt_gpu_plugin_options()
    print("share", options.get("memory_fraction"), file=sys.stderr)
""",
    "busy": """
def initialize():
    from jax.extend.backend import register_backend_factory
    def start(): raise RuntimeError("another job holds the device")
    register_backend_factory("cuda", start, priority=500, fail_quietly=False)
""",
}


@pytest.fixture
def with_plugin(tmp_path):
    """Runs a command where JAX finds a plugin for CUDA, on a machine with or without a GPU."""

    def run(plugin, *words, has_gpu=True, last="", **variables):
        (folder := tmp_path / "jax_plugins").mkdir(exist_ok=True)
        (folder / "xla_cuda99.py").write_text(PLUGINS[plugin])
        first = f"import jax._src.hardware_utils as h; h.has_visible_nvidia_gpu = lambda: {has_gpu}"
        ours = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_PLAT", "CUDA_"))}
        environment = ours | {"PYTHONPATH": str(tmp_path)} | variables
        job = command(*words, first=f"{first}\n{last}")
        done = subprocess.run(job, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stderr

    return run


START = "from factsum_jax.kernels.startup import start_jax; start_jax(); sys.exit()"


@pytest.mark.parametrize(
    ("plugin", "cause"), [("too new for the driver", "driver 535"), ("busy", "another job holds")]
)
def test_a_plugin_that_fails_beside_its_device_stops_the_run(with_plugin, plugin, cause):
    status, errors = with_plugin(plugin, "run", "--config=tiny", "--out=run")
    assert (status, cause in errors, "[cuda12]" in errors) == (2, True, True)


@pytest.mark.parametrize(
    "machine", [{"has_gpu": False}, {"JAX_PLATFORMS": "cpu"}, {"CUDA_VISIBLE_DEVICES": ""}]
)
def test_a_plugin_may_fail_where_no_gpu_is_meant(with_plugin, machine):
    assert with_plugin("too new for the driver", last=START, **machine)[0] == 0


@pytest.mark.parametrize(
    ("words", "variables", "share"),
    [
        (["train", "--data=PREPARED", "--workdir=run"], {}, 0.9),
        (["run", "--train=absent", "--out=run"], {}, 0.9),
        (["run", "--train=absent", "--out=run"], {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"}, 0.5),
        (["tagger", "eval", "absent", "--model=absent"], {}, None),
    ],
)
def test_only_training_takes_more_of_a_gpu(with_plugin, prepared, words, variables, share):
    words = [word.replace("PREPARED", str(prepared)) for word in words]
    assert f"share {share}\n" in with_plugin("telling its share", *words, **variables)[1]


@pytest.mark.slow
def test_plan_and_export_leave_the_accelerator_alone(with_plugin, prepared, small_config, tmp_path):
    factsum_jax.train(small_config, data=prepared, workdir=tmp_path / "run")
    assert with_plugin("busy", "plan", "--accelerator=cpu")[0] == 0
    # In Python too, and the process may still start the accelerator afterwards.
    both = "import factsum_jax as f; f.plan(); f.export('run', out='export')"
    status, errors = with_plugin("busy", "run", "--config=tiny", "--out=other", last=both)
    assert (tmp_path / "export" / "model.safetensors").is_file()
    assert (status, "another job holds" in errors) == (2, True)


def test_deterministic_asks_a_gpus_compiler_for_it(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    options = compiler_options(deterministic=True)
    assert options == {"xla_gpu_deterministic_ops": True}
    jax.jit(abs).lower(1.0).compile(options)  # XLA refuses a name that it does not know.


def test_a_beam_worker_keeps_off_the_accelerator(tmp_path):
    (part := tmp_path / "part").touch()
    work = "lambda *_: print(os.environ.get('JAX_PLATFORMS'))"
    calls = f"for launcher in b._THIS_PROCESS, 'another': b._run(launcher, {work}, {str(part)!r})"
    program = [
        sys.executable,
        "-c",
        f"import os, factsum_jax.distributed.apache_beam as b\n{calls}",
    ]
    done = subprocess.run(program, env=os.environ | {"JAX_PLATFORMS": "cuda"}, capture_output=True)
    assert done.stdout.split() == [b"cuda", b"cpu"]


@pytest.mark.parametrize("ending", ["raises", "CANCELLED"])
def test_a_job_that_fails_on_dataflow_ends_in_a_message(monkeypatch, tmp_path, ending):
    from apache_beam.runners.dataflow.dataflow_runner import DataflowRuntimeException

    class Result:
        def wait_until_finish(self):
            if ending == "raises":
                raise DataflowRuntimeException("State: FAILED, Error:\nOut of quota", self)
            return ending

    monkeypatch.setattr("apache_beam.Pipeline.run", lambda _: Result())
    with pytest.raises(InputError, match=r"Beam's job (failed: Out of quota|ended as CANCELLED)"):
        BeamRunner([]).for_each(print, [(tmp_path / "part.jsonl", [1])])


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "_BEAT", 0.1)


@pytest.mark.usefixtures("no_flock")
def test_without_flock_a_dead_jobs_lock_goes_stale_and_a_live_ones_does_not(tmp_path):
    (tmp_path / ".lock").write_text("4242\nanother-host\n")
    refusals = []

    def rival():
        with pytest.raises(InputError) as refusal, locks.locked(tmp_path):
            pass
        refusals.append(str(refusal.value))

    with locks.locked(tmp_path), locks.locked(tmp_path):  # The holder may take it again.
        (thread := threading.Thread(target=rival)).start()
        thread.join()
    assert "Another job is writing" in refusals[0]
    assert not any(tmp_path.iterdir())


@pytest.mark.usefixtures("no_flock")
def test_a_job_that_loses_its_lease_stops_in_whatever_thread_it_runs(tmp_path):
    def job():
        with locks.locked(tmp_path):
            for _ in range(1000):
                (tmp_path / ".lock").write_text("another job's")
                time.sleep(0.01)

    with ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(job).exception(), KeyboardInterrupt)
