"""Every fast form of attention against the plain one.

A kernel is compiled if its device is here. On a CPU it is interpreted, and cuDNN has a stand-in.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from factsum_jax.kernels.attention import AttentionDropout, KeyValues, SegmentMask, plain_attention
from factsum_jax.kernels.backend import Backend, on_each_device
from factsum_jax.kernels.fused_backends import FusedBackend
from factsum_jax.kernels.gpu import cudnn
from factsum_jax.kernels.trial import packed_rows as rows
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config
from factsum_jax.training.setup.layout import training_mesh
from tests.kernels.helpers import BART, KERNELS, PLATFORM, assert_near, skip_unless_it_runs

pytestmark = pytest.mark.usefixtures("cudnn")
SEEDS = np.array([5, 6], np.uint32)

# The first row's keys are full, so its padding sees nothing. The second's end in empty tiles.
KEYS, QUERIES = rows(400, [200, 30, 170], [90]), rows(150, [20, 120, 5], [3])


def attend(kernel, q, k, v, queries, keys, rate, dtype=jnp.float32, bias=None):
    drop = AttentionDropout(SEEDS, rate)
    mask = SegmentMask(queries, keys, most_examples=int(queries.max()))
    return kernel(q, KeyValues(k, v), mask, jnp.dtype(dtype), drop, bias)


def results(function, queries, keys, *others, head_dim=16):
    """The values on all but padding, and the gradients."""
    random, real = np.random.RandomState(0), (queries > 0)[:, None, :, None]
    sides = queries, keys, keys, queries
    *heads, d_mixed = (0.5 * random.randn(len(x), 2, x.shape[1], head_dim) for x in sides)

    @jax.jit
    def both(d_mixed, *inputs):
        mixed, backward = jax.vjp(function, *inputs)
        return mixed * real, *backward(d_mixed * real)

    return both(d_mixed, *heads, *others)


@pytest.mark.parametrize(
    ("name", "rate"), [*((name, 0.0) for name in KERNELS), ("blockwise", 0.3), ("Pallas", 0.3)]
)
@pytest.mark.parametrize(("dtype", "share"), [("float32", 2e-6), ("bfloat16", 1e-2)])
def test_a_kernel_equals_the_plain_form_on_packed_rows(name, rate, dtype, share):
    skip_unless_it_runs(name, dtype)
    packed = partial(attend, queries=QUERIES, keys=KEYS, rate=rate)
    found = results(partial(packed, KERNELS[name], dtype=dtype), QUERIES, KEYS)
    expected = results(partial(packed, plain_attention), QUERIES, KEYS)
    assert_near(found, expected, share)
    jax.tree.map(partial(np.testing.assert_allclose, atol=2 * share), found, expected)


def self_attention(backend, segments, causal, rate):
    """Takes a table of biases by distance too, or None."""
    mask = SegmentMask(segments, segments, causal, most_examples=4)

    def function(q, k, v, table):
        def by_distance(distances):
            return None if table is None else table[jnp.clip(distances + 100, 0, 199)].T

        drop, bias = AttentionDropout(SEEDS, rate), backend.position_bias(by_distance, mask)
        return backend.attention(q, KeyValues(k, v), mask, drop, bias)

    return function


TABLE = np.random.RandomState(1).randn(200, 2).astype(np.float32)
ODD_ROWS = rows(203, [70, 3, 130], [1, 90])


@pytest.mark.parametrize(
    ("name", "rate", "causal", "table", "at_a_time"),
    [
        ("Pallas", 0.3, False, TABLE, None),
        ("Pallas", 0.3, True, TABLE, None),
        ("cuDNN", 0.0, True, None, None),
        ("cuDNN", 0.0, False, TABLE, None),
        ("cuDNN", 0.0, True, TABLE, None),
        ("whole-row cuDNN", 0.0, True, None, None),
        ("whole-row cuDNN", 0.0, False, TABLE, 1024),
        ("whole-row cuDNN", 0.0, False, TABLE, 80),
        ("whole-row cuDNN", 0.0, True, TABLE, 80),
        ("Splash", 0.0, True, None, None),
    ],
)
def test_a_kernel_has_the_plain_forms_bias_and_causal_mask(
    monkeypatch, name, rate, causal, table, at_a_time
):
    dtype, share = ("float32", 4e-6) if PLATFORM == "cpu" else ("bfloat16", 1e-2)
    skip_unless_it_runs(name, dtype)
    monkeypatch.setattr(cudnn, "_QUERIES_AT_A_TIME", at_a_time)
    found, expected = (
        results(self_attention(backend, ODD_ROWS, causal, rate), ODD_ROWS, ODD_ROWS, table)
        for backend in (FusedBackend(jnp.dtype(dtype), kernel=KERNELS[name]), Backend())
    )
    assert_near(found, expected, share)


def test_cudnn_tells_apart_a_row_of_examples_of_one_token():
    skip_unless_it_runs("cuDNN", "bfloat16")
    segments = rows(300, [1] * 300, [1] * 299)
    q, k, v = 3 * np.random.RandomState(0).randn(3, 2, 2, 300, 12).astype(jnp.bfloat16)
    found = jax.jit(
        lambda *heads: attend(KERNELS["cuDNN"], *heads, segments, segments, 0.0, q.dtype)
    )
    np.testing.assert_array_equal(found(q, k, v), v)


@pytest.mark.parametrize(
    ("queries", "keys"),
    [
        (rows(7, [7], [], [3]), rows(33, [20], [], [33])),
        (rows(9, [], [4, 5], [1] * 4), rows(40, [], [30, 1], [10] * 4)),
    ],
)
def test_cudnn_leaves_nothing_unwritten_in_padding_or_in_empty_rows(queries, keys):
    skip_unless_it_runs("cuDNN", "bfloat16")
    packed = partial(attend, queries=queries, keys=keys, rate=0.0)
    found = results(partial(packed, KERNELS["cuDNN"], dtype="bfloat16"), queries, keys)
    assert_near(found, results(partial(packed, plain_attention), queries, keys), 1e-2)


@pytest.mark.skipif(PLATFORM != "cpu", reason="needs simulated devices")
@pytest.mark.parametrize("name", ["blockwise", "Pallas"])
def test_rows_and_heads_on_other_devices_drop_the_same_weights(name):
    config = updated(Config(), {"mesh.tensor": 2})
    kernel = on_each_device(KERNELS[name], training_mesh(config.mesh, BART, jax.devices()[:4]))
    packed = partial(attend, queries=QUERIES, keys=KEYS, rate=0.3)
    found = results(partial(packed, kernel), QUERIES, KEYS)
    expected = results(partial(packed, plain_attention), QUERIES, KEYS)
    assert_near(found, expected, 2e-6)
