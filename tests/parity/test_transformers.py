"""Models against transformers, in f32. The tolerances are stated in docs/methods.md."""

import copy
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
import torch
import transformers
from flax import nnx
from transformers.models.mt5.modeling_mt5 import MT5LayerNorm
from transformers.models.t5.modeling_t5 import T5Attention, T5LayerNorm

from factsum_jax.kernels.cpu.backends import CpuBackend
from factsum_jax.models.build import abstract_model
from factsum_jax.models.families.t5 import bucket_of
from factsum_jax.models.layers import CONSTANTS
from factsum_jax.models.losses.terms import forward_pass
from factsum_jax.models.mode import Mode
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.records.batches import TrainingExample, collate
from factsum_jax.records.packing import Shape
from factsum_jax.training.loss import loss_sums, total_loss
from tests.helpers import SAMPLE, random_examples, read_rows
from tests.parity.models import (
    VOCAB,
    random_bart,
    random_distilbart,
    random_mt5,
    random_pegasus,
    random_t5,
)

LENGTHS = [(200, 9), (37, 20), (130, 5)]  # Each example's source and target, in tokens.
TARGET_TOKENS = sum(target for _, target in LENGTHS)
SMOOTHING, ALPHA = 0.1, 0.3
SEEDS = range(16)
ERROR_MULTIPLE = 4


def ours(name, **changes):
    model = find_model(str(name))
    architecture = replace(model.architecture, **changes)
    params = initial_params(architecture, model.weight_files(), 0, architecture.vocab)
    return abstract_model(architecture)[0], params


def their_output(theirs, example):
    target = [theirs.config.decoder_start_token_id, *example.labels[:-1]]
    return theirs(
        input_ids=torch.tensor([example.source]), decoder_input_ids=torch.tensor([target])
    )


def in_f64(theirs):
    """Returns a copy of a transformers model that computes in f64 throughout."""
    exact = copy.deepcopy(theirs).double()
    for name, module in list(exact.named_modules()):
        # These take the variance in f32, whatever their input.
        if isinstance(module, T5LayerNorm | MT5LayerNorm):
            norm = torch.nn.RMSNorm(module.weight.shape, module.variance_epsilon)
            norm.weight = module.weight
            exact.set_submodule(name, norm)
    return exact


def their_results(theirs, bio_head, examples):
    """Returns transformers' logits, loss and gradients by name, run one example at a time."""
    head = {
        name: torch.tensor(np.array(p[...]), dtype=theirs.dtype)
        for name, p in nnx.to_flat_state(bio_head)
    }
    outputs = [their_output(theirs, example) for example in examples]
    logits = torch.cat([output.logits[0] for output in outputs])
    encoded = torch.cat([output.encoder_last_hidden_state[0] for output in outputs])
    hidden = torch.tanh(encoded @ head["hidden", "kernel"] + head["hidden", "bias"])
    tag_logits = hidden @ head["out", "kernel"] + head["out", "bias"]
    labels, tags = (torch.tensor([x for e in examples for x in e[field]]) for field in (2, 1))
    entropy = torch.nn.functional.cross_entropy
    token_sum = entropy(logits, labels, label_smoothing=SMOOTHING, reduction="sum")
    tag_sum = entropy(tag_logits, tags, ignore_index=-1, reduction="sum")
    loss = (token_sum + ALPHA * tag_sum) / TARGET_TOKENS
    loss.backward()
    trained = ((name, p) for name, p in theirs.named_parameters() if p.requires_grad)
    grads = {name.removeprefix("model."): p.grad for name, p in trained}
    results = {"logits": logits, "loss": loss} | grads
    return {name: value.detach().numpy() for name, value in results.items()}


@partial(jax.jit, static_argnames=("graph", "mode"))
def our_step(graph, params, batch, mode):
    def loss(p):
        sums = loss_sums(forward_pass(graph, p, batch, mode), SMOOTHING)
        return total_loss(sums, {"alpha": ALPHA, "unlikelihood": 0}, TARGET_TOKENS)

    logits, _ = nnx.merge(graph, params)(batch.source, batch.target, mode)
    return logits, *jax.value_and_grad(loss)(params)


def our_results(config, graph, params, examples, mode):
    """Returns our logits, loss and gradients by transformers' names, run on one packed row."""
    batch = collate([examples], Shape(1, 384, 40), config.decoder_start)
    logits, loss, grads = our_step(graph, params, batch, mode)
    results = {"logits": logits[0, :TARGET_TOKENS, :VOCAB], "loss": loss}
    for path, grad in nnx.to_flat_state(grads):
        if path[-1] in CONSTANTS:
            assert not grad[...].any()
        elif path[0] != "bio_head":
            # Our kernels are transposed, and our embedding tables padded past the vocabulary.
            value = grad[...].T if path[-1] == "kernel" else grad[...][:VOCAB]
            results[config.weight_name(path)] = value
    return {name: np.asarray(value) for name, value in results.items()}


def assert_close_to(found, wanted):
    """Holds our arrays to PyTorch's tensors, within f32's rounding of the largest of them.

    Some gradients, such as that of a key's bias, are zero but for rounding.
    """
    wanted = {name: tensor.detach().numpy() for name, tensor in wanted.items()}
    floor = 1e-6 * max(map(np.linalg.norm, wanted.values()))
    for name, value in wanted.items():
        assert np.linalg.norm(found[name] - value) <= 1e-4 * np.linalg.norm(value) + floor, name


def median_error(results, exact, name):
    """Returns the median, over the seeds, of the norm of one tensor's error.

    A mean would not do: where a ReLU's input lies within rounding of zero, either library may take
    the other slope, and that one seed's error in the gradients then dwarfs all the rest.
    """
    pairs = zip(results, exact, strict=True)
    return np.median([np.linalg.norm(result[name] - wanted[name]) for result, wanted in pairs])


@pytest.mark.parametrize(
    ("make", "changes", "blockwise"),
    [
        (random_bart, {}, False),
        (random_bart, {}, True),
        (random_bart, {"scale_embedding": True, "activation_function": "gelu_new"}, False),
        (random_bart, {"activation_function": "relu"}, False),
        (random_t5, {}, False),
        (random_t5, {"relative_attention_max_distance": 200}, True),
        (random_t5, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}, True),
        (random_distilbart, {}, True),
        (random_pegasus, {}, True),
        (random_mt5, {}, True),
        (random_mt5, {"tie_word_embeddings": True}, False),
    ],
)
def test_packed_logits_loss_and_gradients_equal_those_of_single_examples(
    tmp_path, make, changes, blockwise
):
    """Against f64, our f32 error in each tensor is within a small multiple of transformers' own.

    How far f32 lies from f64 depends on the weights and on the CPU's order of summing, so no fixed
    tolerance suits every model and machine.
    """
    examples = random_examples(LENGTHS, VOCAB)
    exact, peer, found = [], [], []
    for seed in SEEDS:
        folder = tmp_path / str(seed)
        theirs = make(folder, seed, **changes)
        graph, params = ours(folder, bio_head=True)
        config = find_model(str(folder)).architecture
        exact.append(their_results(in_f64(theirs), params["bio_head"], examples))
        peer.append(their_results(theirs, params["bio_head"], examples))
        found.append(
            our_results(config, graph, params, examples, Mode(CpuBackend(blockwise=blockwise)))
        )

    assert found[0].keys() == exact[0].keys()
    assert all(np.isfinite(value).all() for result in found for value in result.values())
    for name in exact[0]:
        our_error, their_error = median_error(found, exact, name), median_error(peer, exact, name)
        assert our_error <= ERROR_MULTIPLE * their_error, name


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("buckets", "limit"), [(32, 128), (16, 40), (64, 256), (128, 1024)])
def test_every_distance_falls_in_the_same_bucket(buckets, limit, causal):
    distances = np.arange(-1100, 1100)
    expected = T5Attention._relative_position_bucket(
        torch.tensor(distances), not causal, buckets, limit
    )
    np.testing.assert_array_equal(bucket_of(distances, buckets, limit, causal), expected)


@pytest.mark.parametrize(
    "name", ["facebook/bart-base", "google-t5/t5-small", "google/flan-t5-small"]
)
def test_a_real_model_gives_the_same_ids_and_logits(name):
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, use_safetensors=True).eval()
    their_tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), find_model(name)
    odd = {"document": " Zoë’s  ﬁne\n\n“café” — £3½m 🎉 北京 <b> ", "summary": "Fine."}
    examples = []
    for row in [*read_rows(SAMPLE["test"])[:3], odd]:
        source = model.tokenizer.encode_source(row["document"], 1024, model.prefix()).ids
        assert source == their_tokenizer(model.prefix() + row["document"])["input_ids"]
        labels = their_tokenizer(row["summary"])["input_ids"]
        examples.append(TrainingExample(source, [0] * len(source), labels, 1))
    with torch.no_grad():
        expected = torch.cat([their_output(theirs, example).logits[0] for example in examples])
    graph, params = ours(name)
    batch = collate([examples], Shape(1, 384, 96), model.architecture.decoder_start)
    forward = jax.jit(lambda p: nnx.merge(graph, p)(batch.source, batch.target, Mode(CpuBackend())))
    found = forward(params)[0][0, : len(expected), : model.architecture.vocab]
    np.testing.assert_allclose(found, expected, atol=2e-4, rtol=0)
