"""The forms in fewer bits, against those in f32."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.kernels.attention import NO_DROPOUT, KeyValues, SegmentMask, plain_attention
from factsum_jax.kernels.choose import decoding_backend
from factsum_jax.kernels.cpu.backends import Int8Backend
from factsum_jax.kernels.cpu.int8 import quantise, rows_of
from factsum_jax.kernels.cpu.streaming import streaming_matmul
from factsum_jax.kernels.device import Devices, standing_in
from factsum_jax.kernels.needs import AttentionNeeds
from factsum_jax.kernels.norms import bf16_norm, plain_norm


@pytest.mark.parametrize("has_bias", [True, False])
def test_the_bf16_norm_differs_from_the_plain_one_only_by_its_last_rounding(has_bias):
    random = np.random.RandomState(0)
    x = (3 + 2 * random.randn(2, 5, 64)).astype(np.float32)
    x[0, 0] = 0  # A row of padding may be so.
    scale, bias = random.randn(2, 64).astype(np.float32)
    d_output = random.randn(*x.shape).astype(jnp.bfloat16)
    inputs = x, scale, bias if has_bias else None
    found, backward = jax.vjp(lambda *it: bf16_norm(*it, 1e-5), *inputs)
    expected, plain_backward = jax.vjp(lambda *it: plain_norm(*it, 1e-5), *inputs)
    np.testing.assert_allclose(found.astype(np.float32), expected, rtol=2**-8, atol=1e-5)
    close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)
    jax.tree.map(close, backward(d_output), plain_backward(d_output.astype(np.float32)))


def test_a_quantised_row_is_within_half_a_step_of_itself():
    table = np.random.RandomState(0).randn(4, 300) * np.array([[1e-4], [1], [1e4], [0]])
    error = np.abs(np.multiply(*quantise(jnp.asarray(table))) - table)
    assert (error <= 0.501 / 127 * np.abs(table).max(1, keepdims=True)).all()


@pytest.mark.parametrize("width", [64, 300, 7])
def test_an_int8_table_gives_its_rows_back(width):
    table = np.random.RandomState(0).randn(9, width).astype(np.float32)
    rows = rows_of(Int8Backend().prepare_weight(table, False), jnp.array([8, 2]))
    assert (rows - table[[8, 2]]).std() < 0.01  # Rounding errs by 0.7% of an entry's size.


def test_a_channel_far_larger_than_the_others_does_not_round_them_away():
    random, backend = np.random.RandomState(0), Int8Backend()
    x, kernel = (random.randn(*shape).astype(np.float32) for shape in [(1, 50, 256), (256, 40)])
    x[..., 5], kernel[5] = 100, 0
    error = backend.matmul(x, backend.prepare_weight(kernel, True)) - x @ kernel
    # Unrotated, a step would be 100 / 127, and the error 23%. Spread over 16, it is a quarter.
    assert error.std() / 256**0.5 < 0.1


@pytest.mark.parametrize("rows", [3, 200])
def test_an_int8_matmul_errs_no_more_than_rounding_explains(rows):
    random, backend = np.random.RandomState(0), Int8Backend()
    x = (random.randn(1, rows, 256) * random.lognormal(0, 3, (rows, 1))).astype(np.float32)
    kernel = (random.randn(256, 40) * random.lognormal(0, 3, 40)).astype(np.float32)
    error = backend.matmul(x, backend.prepare_weight(kernel, True)) - x @ kernel
    # A row's largest entry is about 3 sigma, so each side errs by 3 / 127 / sqrt(12) = 0.7%.
    relative = error / (x.std(-1, keepdims=True) * kernel.std(0) * 256**0.5)
    assert 0.005 < relative.std() < 0.015


@pytest.mark.parametrize(("inner", "columns"), [(64, 192), (192, 64), (12, 7), (7, 12)])
def test_a_streaming_matmul_is_a_matmul(inner, columns):
    random = np.random.RandomState(0)
    x, cached = random.randn(2, 3, 4, inner), random.randn(2, 3, inner, columns)
    np.testing.assert_allclose(jax.jit(streaming_matmul)(x, cached), x @ cached, atol=2e-5)


@pytest.mark.parametrize("length", [1, 32, 50])
def test_attention_to_an_int8_cache_errs_no_more_than_rounding_explains(length):
    """With 32 positions the cache is square, and with 1 its scales are."""
    random, backend = np.random.RandomState(0), Int8Backend()
    queries = random.randn(2, 3, 4, 32).astype(np.float32) / 32**0.5
    keys, values = random.randn(2, 2, 3, length, 32).astype(np.float32)
    kv = KeyValues(keys, values * random.lognormal(0, 1, (length, 1)).astype(np.float32))
    visible = random.rand(2, 4, length) < 0.8
    exact = plain_attention(queries, kv, visible, jnp.float32)
    rounded = backend.attention(queries, backend.prepare_cache(kv), visible, NO_DROPOUT, None)
    # Up to four operands are rounded, each by about 0.6%, and their errors are independent.
    assert 0.002 < (rounded - exact).std() / exact.std() < 0.02


def test_the_encoders_int8_attention_errs_no_more_than_rounding_explains():
    random, segments = np.random.RandomState(0), (np.arange(192) < 150)[None].astype(np.int32)
    queries, *kv = random.randn(3, 1, 2, 192, 32).astype(np.float32)
    given = queries / 32**0.5, KeyValues(*kv), SegmentMask(segments, segments)
    bias = random.randn(2, 192, 192).astype(np.float32)
    exact = plain_attention(*given, jnp.float32, bias=bias)
    rounded = Int8Backend().attention(*given, NO_DROPOUT, bias)
    # The largest weight is about 8 times their root mean square, so they alone err by 1.8%.
    assert 0.002 < (rounded - exact).std() / exact.std() < 0.03


@pytest.mark.parametrize("fixture", ["small_model", "small_t5"])
def test_int8_generates_through_the_command(request, fixture, cli, tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text('{"document": "Rain fell on Leeds."}')
    words = "--model", request.getfixturevalue(fixture), "--out", tmp_path / "out.jsonl"
    status, out, _ = cli("generate", rows, *words, "--precision=int8", "--max-length=6", "--json")
    assert status == 0
    assert '"precision": "int8"' in out


def test_int8_is_refused_where_it_does_not_apply():
    with pytest.raises(InputError, match="only for generating"):
        factsum_jax.plan({"precision": "int8"})
    with standing_in(Devices("gpu")), pytest.raises(InputError, match="int8 is for CPUs"):
        decoding_backend("int8", AttentionNeeds(frozenset([64]), False))
