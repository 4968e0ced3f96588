import os

# Before JAX starts. TFDS and TensorFlow would otherwise look for Google Cloud's metadata server.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ["NO_GCE_CHECK"] = "true"
os.environ["EPATH_USE_TF"] = "false"  # For the tests that import TFDS before they import us.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

import signal
from pathlib import Path

import hypothesis
import pytest

from factsum_jax.console.garbage import collect_less_often
from factsum_jax.settings.presets import PAPER
from tests import helpers

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
if os.environ.get("FACTSUM_QUICK_XLA"):
    os.environ["XLA_FLAGS"] = helpers.QUICK_XLA

collect_less_often()

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("FACTSUM_SHARED_DATA", helpers.ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the news samples are not in {folder}; set FACTSUM_SHARED_DATA")
    return folder


@pytest.fixture(scope="session")
def tokenizer():
    from factsum_jax.pretrained.model import find_model

    return find_model("facebook/bart-base").tokenizer


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """A published model's folder, with a vocabulary so small that training takes moments."""
    return helpers.write_model(tmp_path_factory.mktemp("small-model"))


@pytest.fixture(scope="session")
def small_t5(tmp_path_factory):
    return helpers.write_t5(tmp_path_factory.mktemp("small-t5"))


@pytest.fixture(scope="session")
def small_config(tmp_path_factory):
    """Its model has one layer in each stack, since tracing and saving take time for each layer."""
    return PAPER | {
        "model": str(helpers.write_model(tmp_path_factory.mktemp("shallow-model"), layers=1)),
        "data.drop_overlap": False,  # Many tests check that a model has learnt its rows by heart.
        "steps": 6,
        "precision": "float32",
        "checkpoint_every": 2,
        "batch": {"tokens": 512, "source_row": 128},
        "optimizer": {
            "learning_rate": 3e-3,
            "head_rate_factor": 1,
            "warmup_steps": 2,
            "decay_steps": 1000,
        },
        "decoding": {"beams": 2, "max_length": 12},
    }


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, small_config):
    import factsum_jax

    folder = tmp_path_factory.mktemp("prepared")
    factsum_jax.prepare(**helpers.SAMPLE, out=folder, config=small_config)
    return folder


@pytest.fixture
def cudnn(monkeypatch):
    """Lets cuDNN's attention run on a CPU. Unlike cuDNN, its stand-in can be held to f32."""
    import jax

    from benchmarks.accelerator import cudnn_on_cpu

    def as_if_in_bf16(*operands):
        heads = (jax.ShapeDtypeStruct(x.shape, "bfloat16") for x in operands[:3])
        check_layout(*heads, *operands[3:])

    if jax.default_backend() != "cpu":
        yield
        return
    check_layout = cudnn_on_cpu.cudnn.check_layout
    monkeypatch.setattr(cudnn_on_cpu.cudnn, "check_layout", as_if_in_bf16)
    with cudnn_on_cpu.cudnn_on_cpu():
        yield


@pytest.fixture
def tfds_folder(tmp_path, monkeypatch):
    """An empty data folder for TFDS, which is kept from its own bucket."""
    from tensorflow_datasets.core import constants
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setattr(constants, "DATA_DIR", str(tmp_path / "tfds"))
    return tmp_path / "tfds"


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, standard output and standard error."""
    from factsum_jax.cli.main import main
    from factsum_jax.console.progress import log

    def call(*words):
        capsys.readouterr()
        return main([str(word) for word in words]), *capsys.readouterr()

    yield call
    log.handlers, log.propagate = [], True  # The command's handler writes to this test's capture.
