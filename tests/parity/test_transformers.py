"""Models against transformers, in f32. The tolerances are stated in docs/methods.md."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import torch
import transformers
from flax import nnx
from transformers.models.t5.modeling_t5 import T5Attention

from factsum_jax.models.mode import Mode
from factsum_jax.models.names import published_name
from factsum_jax.models.published import find_model
from factsum_jax.models.t5 import bucket_of
from factsum_jax.models.weights import abstract_model, initial_params
from factsum_jax.records.batches import Example, collate
from factsum_jax.records.packing import Shape
from factsum_jax.training.loss import losses
from tests.helpers import SAMPLE, random_examples, read_rows
from tests.parity.models import VOCAB, random_bart, random_t5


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
    ],
)
def test_packed_logits_loss_and_gradients_equal_those_of_single_examples(
    tmp_path, make, changes, blockwise
):
    theirs = make(tmp_path, **changes)
    if not changes.get("tie_word_embeddings", True):
        # To the size of a tied head's logits. Unscaled, transformers' own f32 misses the bound.
        theirs.lm_head.weight.data *= theirs.config.d_model**-0.5
        theirs.save_pretrained(tmp_path)
    theirs.double()  # So that only our rounding counts.
    graph, params = ours(tmp_path, bio_head=True)
    config = find_model(str(tmp_path)).architecture
    examples = random_examples([(200, 9), (37, 20), (130, 5)], VOCAB)
    batch, mode = (
        collate([examples], Shape(1, 384, 40), config.decoder_start),
        Mode(blockwise=blockwise),
    )

    head = {
        name: torch.tensor(np.array(p[...], float))
        for name, p in nnx.to_flat_state(params["bio_head"])
    }
    outputs = [their_output(theirs, example) for example in examples]
    logits = torch.cat([output.logits[0] for output in outputs])
    encoded = torch.cat([output.encoder_last_hidden_state[0] for output in outputs])
    hidden = torch.tanh(encoded @ head["hidden", "kernel"] + head["hidden", "bias"])
    tag_logits = hidden @ head["out", "kernel"] + head["out", "bias"]
    labels, tags = (torch.tensor([x for e in examples for x in e[field]]) for field in (2, 1))
    entropy = torch.nn.functional.cross_entropy
    token_sum = entropy(logits, labels, label_smoothing=0.1, reduction="sum")
    expected = (token_sum + 0.3 * entropy(tag_logits, tags, ignore_index=-1, reduction="sum")) / 34
    expected.backward()

    found = jax.jit(lambda p: nnx.merge(graph, p)(batch.source, batch.target, mode)[0])(params)
    np.testing.assert_allclose(found[0, :34, :VOCAB], logits.detach(), atol=5e-5, rtol=0)
    loss, grads = jax.jit(
        jax.value_and_grad(lambda p: losses(nnx.merge(graph, p), batch, mode, 0.1).total(0.3, 34))
    )(params)
    assert float(loss) == pytest.approx(expected.item(), abs=1e-5)
    wanted = {name.removeprefix("model."): p.grad for name, p in theirs.named_parameters()}
    for path, grad in nnx.to_flat_state(grads):
        if path[0] not in ("bio_head", "logit_bias"):
            reference = wanted.pop(published_name(config, path))
            value = grad[...].T if path[-1] == "kernel" else grad[...][: len(reference)]
            np.testing.assert_allclose(value, reference, atol=1e-5, rtol=1e-4, err_msg=str(path))
    assert not wanted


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
        examples.append(Example(source, [0] * len(source), labels, 1))
    with torch.no_grad():
        expected = torch.cat([their_output(theirs, example).logits[0] for example in examples])
    graph, params = ours(name)
    batch = collate([examples], Shape(1, 384, 96), model.architecture.decoder_start)
    forward = jax.jit(
        lambda p: nnx.merge(graph, p)(batch.source, batch.target, Mode(blockwise=True))
    )
    found = forward(params)[0][0, : len(expected), : model.architecture.vocab]
    np.testing.assert_allclose(found, expected, atol=2e-4, rtol=0)
