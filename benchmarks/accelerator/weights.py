"""Writes a model's folder with random weights, from a bundle's config and tokenizer."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from safetensors.numpy import save_file

from benchmarks.harness import serve
from factsum_jax.models.build import abstract_model
from factsum_jax.pretrained.config_json import from_transformers
from factsum_jax.pretrained.weights import transformers_tensors
from factsum_jax.storage.files import staged_folder

_STACK = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
_SMALL = {
    "bart": {f"{stack}_{key}": n for stack in ("encoder", "decoder") for key, n in _STACK.items()},
    "t5": {"num_layers": 1, "num_decoder_layers": 1, "num_heads": 2, "d_kv": 16, "d_ff": 64},
}


def measure(source: str, out: str, small: bool) -> dict[str, Any]:
    config = json.loads(Path(source, "config.json").read_text())
    config |= _SMALL[config["model_type"]] | {"d_model": 32} if small else {}
    architecture, random = from_transformers(config, source), np.random.default_rng(0)
    params = abstract_model(architecture)[1]
    for path, param in nnx.to_flat_state(params):
        noise = 0.02 * random.standard_normal(param.shape, np.float32)
        param.set_value(noise + (path[-1] == "scale"))
    tensors = transformers_tensors(architecture, params)
    with staged_folder(Path(out), "config.json") as folder:
        shutil.copyfile(Path(source, "tokenizer.json"), folder / "tokenizer.json")
        (folder / "config.json").write_text(json.dumps(config))
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return {"parameters": sum(tensor.size for tensor in tensors.values())}


if __name__ == "__main__":
    serve(measure)
