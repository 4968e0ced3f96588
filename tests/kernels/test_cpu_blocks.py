"""The blocks in which a CPU attends."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factsum_jax.kernels.attention import AttentionDropout, KeyValues, SegmentMask
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.cpu.backends import CpuBackend
from factsum_jax.kernels.cpu.blocks import over_blocks
from tests.kernels.test_attention import SEEDS, assert_near, results, rows


@pytest.mark.parametrize("longest", [None, 700])
def test_examples_of_any_length_get_the_bias_of_their_distances(longest):
    segments = rows(1100, [5, 700, 100, 20, 275], [300, 7, 8, 9, 130, 600])

    def biased(backend, q, k, v, table):
        mask = SegmentMask(segments, segments)
        bias = backend.position_bias(lambda n: table[jnp.clip(n + 40, 0, 99)].T, mask)
        return backend.attention(q, KeyValues(k, v), mask, AttentionDropout(SEEDS, 0.1), bias)

    table = np.random.RandomState(1).randn(100, 2)
    found = results(partial(biased, CpuBackend(longest_source=longest)), segments, segments, table)
    assert_near(found, results(partial(biased, Backend()), segments, segments, table), 2e-5)


@jax.jit
def visits(queries, keys):
    """How often each query is a block's own, the keys that it sees there, and the blocks."""

    def visit(block, sums):
        counts = block.is_member[:, 0] * jnp.stack([block.is_member[:, 0], block.visible.sum(1)])
        return block.queries.add(sums[0], counts.T[None]), sums[1] + 1

    zeros = jnp.zeros((1, 1, queries.shape[1], 2), int)
    return over_blocks(queries, keys, 1, None, visit, (zeros, 0))


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 140) | st.integers(1, 2000), st.integers(1, 200))))
def test_each_query_is_in_one_block_with_all_its_keys(lengths):
    sizes = np.array(lengths, int).reshape(-1, 2)
    source, target = sizes[(sizes.cumsum(0) <= (2100, 500)).all(1)].T
    for queries in rows(2100, source), rows(500, target):
        owned, seen = visits(queries, rows(2100, source))[0][0, 0].T
        np.testing.assert_array_equal(owned, queries[0] > 0)
        np.testing.assert_array_equal(seen, np.r_[0, source][queries[0]])


def test_short_examples_share_blocks():
    segments = rows(2100, [10] * 210)
    assert visits(segments, segments)[1] == 17
