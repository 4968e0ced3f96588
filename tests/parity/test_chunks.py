"""Chunks against a plain SLED on transformers, which encodes one chunk at a time."""

import jax
import numpy as np
import pytest
import torch
from flax import nnx
from transformers.modeling_outputs import BaseModelOutput

from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.pipeline import Pipeline
from factsum_jax.kernels.cpu.backends import CpuBackend
from factsum_jax.models.mode import Mode
from factsum_jax.models.sled import Chunking
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.batches import collate
from factsum_jax.records.packing import Shape
from tests.helpers import random_examples
from tests.parity.models import VOCAB, random_bart, random_pegasus, random_t5
from tests.parity.test_transformers import (
    ALPHA,
    SMOOTHING,
    TARGET_TOKENS,
    assert_close_to,
    in_f64,
    our_step,
    ours,
)

SIZE, OVERLAP, PREFIX = 160, 21, 4


def encoded_in_chunks(theirs, source, prefix=PREFIX):
    """Gives each token the state from the last chunk in which half an overlap comes before it."""
    before, document, room = source[:prefix], source[prefix:-1], SIZE - prefix - 1
    states, start = {}, 0
    while True:
        part = document[start : start + room]
        chunk = torch.tensor([before + part + source[-1:]])
        hidden = theirs.get_encoder()(input_ids=chunk).last_hidden_state[0]
        for at in range(prefix + OVERLAP // 2 if start else 0, len(hidden)):
            states[start + at] = hidden[at]
        if start + room >= len(document):
            return torch.stack([states[at] for at in range(len(source))])[None]
        start += room - OVERLAP


@pytest.mark.parametrize("make", [random_bart, random_t5, random_pegasus])
def test_logits_loss_and_gradients_equal_the_references(tmp_path, make):
    theirs = in_f64(make(tmp_path))
    graph, params = ours(tmp_path, bio_head=True)
    config = find_model(str(tmp_path)).architecture
    examples = random_examples([(600, 9), (37, 20), (165, 5)], VOCAB)

    head = {
        k: torch.tensor(np.array(p[...], float)) for k, p in nnx.to_flat_state(params["bio_head"])
    }
    logits, loss, entropy = [], 0, torch.nn.functional.cross_entropy
    for source, tags, labels, *_ in examples:
        encoded = encoded_in_chunks(theirs, source)
        target = torch.tensor([[config.decoder_start, *labels[:-1]]])
        logits += [theirs(encoder_outputs=(encoded,), decoder_input_ids=target).logits[0]]
        hidden = torch.tanh(encoded[0] @ head["hidden", "kernel"] + head["hidden", "bias"])
        tag_logits = hidden @ head["out", "kernel"] + head["out", "bias"]
        loss += entropy(
            logits[-1], torch.tensor(labels), label_smoothing=SMOOTHING, reduction="sum"
        )
        loss += ALPHA * entropy(tag_logits, torch.tensor(tags), ignore_index=-1, reduction="sum")
    (loss / TARGET_TOKENS).backward()

    chunking = Chunking(SIZE, OVERLAP, PREFIX)
    batch = collate([examples], Shape(1, 7 * SIZE, 40), config.decoder_start, chunking=chunking)
    found, our_loss, grads = our_step(graph, params, batch, Mode(CpuBackend()))
    assert float(our_loss) == pytest.approx(loss.item() / TARGET_TOKENS, rel=1e-5)
    assert_close_to({"": found[0, :TARGET_TOKENS, :VOCAB]}, {"": torch.cat(logits)})
    wanted = {
        n.removeprefix("model."): p.grad for n, p in theirs.named_parameters() if p.requires_grad
    }
    by_name = {
        config.weight_name(path): grad[...].T if path[-1] == "kernel" else grad[...][:VOCAB]
        for path, grad in nnx.to_flat_state(jax.device_get(grads))
    }
    assert_close_to(by_name, wanted)


def test_beam_search_over_chunks_gives_the_references_tokens(tmp_path):
    theirs = random_bart(tmp_path)
    theirs.generation_config.update(
        max_length=12, min_length=8, num_beams=3, no_repeat_ngram_size=1
    )
    theirs.generation_config.save_pretrained(tmp_path)
    # Each stretch of 100 tokens has a few of its own, or all long sources would look alike.
    random = np.random.RandomState(0)
    stretches = (
        np.repeat(random.randint(4, VOCAB - 3, 25), 100)[:n] for n in (900, 100, 161, 2500)
    )
    sources = [(ids + random.randint(0, 3, len(ids))).tolist() for ids in stretches]

    def their_tokens(source):
        with torch.no_grad():
            encoded = BaseModelOutput(encoded_in_chunks(theirs, source, 1))
        return theirs.generate(encoder_outputs=encoded)[0].tolist()

    expected = list(map(their_tokens, sources))
    pipeline = Pipeline(tmp_path, max_source_length=2500, chunk=SIZE, chunk_overlap=OVERLAP)
    done = decode(pipeline.engines, pipeline.search, map(Task, sources), 4, pipeline.chunking)
    assert [task.candidates[0] for task in done] == expected
    assert expected[0] != their_tokens(sources[0][:SIZE])
