import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import factsum_jax
from tests.parity.models import random_bart, random_t5

FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}


@pytest.mark.parametrize(
    ("make", "changes"), [(random_bart, {}), (random_t5, {}), (random_t5, FLAN)]
)
def test_a_plans_flops_are_those_that_pytorch_counts(make, changes, tmp_path):
    # Eager, because the counter does not see into a CPU's fused attention.
    theirs = make(tmp_path, vocab_size=640, attn_implementation="eager", **changes)
    head = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 3))
    batch = {"tokens": 3 * 200, "source_row": 200, "target_row": 56}
    config = {"model": tmp_path, "batch": batch, "data": {"max_source_length": 200}}
    with FlopCounterMode(display=False) as counter:
        out = theirs(torch.ones(3, 200, dtype=int), labels=torch.ones(3, 56, dtype=int))
        (out.loss + head(out.encoder_last_hidden_state).sum()).backward()
    assert factsum_jax.plan(config)["flops_per_step"] == counter.get_total_flops()
