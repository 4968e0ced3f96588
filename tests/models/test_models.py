import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tokenizers
from flax import nnx, serialization, traverse_util
from safetensors.numpy import save_file

from factsum_jax import InputError
from factsum_jax.kernels.device import Devices, standing_in
from factsum_jax.kernels.dropout import dropout
from factsum_jax.kernels.matmul import matmul
from factsum_jax.kernels.reductions import log_softmax, top_k
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.weights import initial_params, start_new_tokens
from tests.helpers import published_tensors, write_model


def load(folder, **changes):
    model = find_model(str(folder))
    architecture = replace(model.architecture, **changes)
    return initial_params(architecture, model.weight_files(), 0, model.architecture.vocab)


def as_flax(tensors, prefix):
    """The tree of transformers' FlaxBartModel, in half precision."""
    flat = {}
    for name, tensor in tensors.items():
        *path, leaf = name.split(".")
        if leaf == "weight":
            embedding = path[-1] in ("shared", "embed_positions")
            leaf = "embedding" if embedding else "scale" if tensor.ndim == 1 else "kernel"
        flat[(*prefix, *path, leaf)] = (tensor.T if leaf == "kernel" else tensor).astype(np.float16)
    return serialization.msgpack_serialize(traverse_util.unflatten_dict(flat))


@pytest.mark.parametrize("prefix", [(), ("model",)])
def test_bart_larges_layout_loads_without_its_pickle(tmp_path, small_model, prefix):
    folder = write_model(tmp_path, weights=False, architectures=["BartModel"])
    (folder / "flax_model.msgpack").write_bytes(as_flax(published_tensors(600), prefix))
    (folder / "pytorch_model.bin").write_bytes(b"never read")
    jax.tree.map(np.testing.assert_array_equal, load(folder), load(small_model))


def test_sharded_bf16_safetensors_load(tmp_path, small_model):
    tensors = [(f"model.{k}", v.astype(jnp.bfloat16)) for k, v in published_tensors(600).items()]
    tensors[0] = ("lm_head.weight", tensors[0][1])
    write_model(tmp_path, weights=False)
    for shard in 0, 1:
        save_file(dict(tensors[shard::2]), tmp_path / f"model-0000{shard + 1}-of-00002.safetensors")
    rounded = jax.tree.map(lambda x: x.astype(jnp.bfloat16).astype(jnp.float32), load(small_model))
    jax.tree.map(np.testing.assert_array_equal, load(tmp_path), rounded)


def test_a_tokenizer_in_two_files_is_the_same_tokenizer(tmp_path, small_model):
    write_model(tmp_path)
    tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).model.save(str(tmp_path))
    (tmp_path / "tokenizer.json").unlink()
    split, whole = (find_model(str(folder)).tokenizer for folder in (tmp_path, small_model))
    assert split.identity == whole.identity
    assert split.encode("A <s> bridge", 50) == whole.encode("A <s> bridge", 50)


def test_the_vocabulary_grows_by_the_separator_and_is_padded(small_model):
    params = load(small_model, vocab=601, bio_head=True)
    start_new_tokens(params, 600, [600], like=2)
    table, published = params["embedding"]["table"][...], published_tensors(600)["shared.weight"]
    assert table.shape == (640, 16)
    np.testing.assert_array_equal(table[:600], published)
    np.testing.assert_array_equal(table[600], published[2])  # The separator starts as </s>.
    for _, param in nnx.to_flat_state(params):
        assert len(param.get_metadata()["logical_axes"]) == param.ndim


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gpt2"}, "only BART"),
        ({"activation_function": "swish"}, "swish"),
        ({"tie_word_embeddings": False}, "untied"),
        ({"encoder_layers": 3}, "no encoder.layers.2"),
        ({"encoder_ffn_dim": 64}, "shape"),
        ({"vocab_size": 300}, "tokenizer has 600"),
        ({"weights": False}, "never read"),
    ],
    ids=lambda value: json.dumps(value),
)
def test_a_model_that_would_be_computed_wrongly_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load(write_model(tmp_path, **changes))


def test_dropout_keeps_the_mean_and_its_masks_are_independent():
    masks = np.array(dropout(jnp.ones((2, 500, 500)), jnp.array([0, 1], jnp.uint32), 0.1))
    assert (masks == 0).mean() == pytest.approx(0.1, abs=0.002)
    assert masks.mean() == pytest.approx(1, abs=0.002)
    for other in masks[1], masks[0].T, np.roll(masks[0], 1, 0), np.roll(masks[0], 1, 1):
        assert abs(np.corrcoef(masks[0].ravel(), other.ravel())[0, 1]) < 0.01


def test_all_three_matmuls_have_bf16_operands_and_f32_results():
    x, w = jnp.ones((1, 4, 8)), jnp.ones((8, 8))
    function = jax.value_and_grad(
        lambda x, w: matmul("bli,io->blo", x, w, jnp.bfloat16).sum(), (0, 1)
    )
    dots = [
        line
        for line in jax.jit(function).lower(x, w).as_text().splitlines()
        if "dot_general" in line
    ]
    assert len(dots) == 3
    assert all(line.count("xbf16>") == 2 and line.endswith("xf32>") for line in dots)


@pytest.mark.parametrize("columns", [12, 130, 640, 2048])
def test_reductions_by_slices_equal_the_plain_ones(columns):
    x = np.random.RandomState(0).randn(3, columns).astype(np.float32)
    x[1, :: max(columns // 16, 1)] += 10  # The best all lie in one column of the slices.
    x[2, 9:] = -np.inf
    jax.tree.map(np.testing.assert_array_equal, [*top_k(x, 8)], [*jax.lax.top_k(x, 8)])
    np.testing.assert_allclose(log_softmax(x), jax.nn.log_softmax(x), atol=1e-5)


@pytest.mark.parametrize(("columns", "k"), [(640, 8), (12_800, 2), (12_800, 24), (12_800, 128)])
def test_an_accelerators_top_k_equals_the_plain_one_with_its_ties(columns, k):
    x = np.random.RandomState(0).randn(4, columns).astype(np.float32)
    x[1, 300:400] += 10  # The best all lie in two groups.
    x[2, 9:], x[3] = -np.inf, x[3].round()
    with standing_in(Devices("gpu")):
        jax.tree.map(np.testing.assert_array_equal, [*top_k(x, k)], [*jax.lax.top_k(x, k)])
