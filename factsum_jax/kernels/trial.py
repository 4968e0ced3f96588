"""Checks a fused attention kernel against plain attention, on the device that will run it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from factsum_jax.console.errors import first_line
from factsum_jax.console.progress import log
from factsum_jax.kernels.attention import (
    AttentionDropout,
    BiasLine,
    KeyValues,
    SegmentMask,
    read_line,
)
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.compiler import compiler_options

MOST_ERROR = 0.03  # The largest relative L2 error. Rounding to bf16 gives a tenth of it.
_HEADS = 4
_RESULTS = ["result", *(f"gradient for the {x}" for x in ("queries", "keys", "values", "bias"))]


class Trial(NamedTuple):
    """Says how a run is going to use a kernel."""

    head_dim: int
    has_bias: bool
    rate: float = 0.0
    builtin_dropout: bool = False  # Whether the kernel's dropout masks differ from ours.
    deterministic: bool = False
    for_training: bool = True  # Generation has one example in a row, and no gradients.


def packed_rows(length: int, *rows: list[int]) -> Any:
    """Returns segment ids for examples of these lengths: (4, [2, 1]) gives [[1, 1, 2, 0]]."""
    each = [np.repeat([*range(1, len(row) + 1), 0], [*row, length - sum(row)]) for row in rows]
    return np.array(each, np.int32)


@cache
def fault_of(backend: Backend, trial: Trial) -> str | None:
    """Returns the first fault in any kind of attention, as "does not run here...", or None."""
    for kind, mask, has_bias in _cases(backend, trial):
        case = trial._replace(has_bias=has_bias)
        try:
            fault = _disagreement(backend, case, mask)
            if trial.rate and trial.builtin_dropout:
                fault = fault or _dropout_fault(backend, case, mask)
        except Exception as error:  # Kernel compilers raise all kinds, on a device that is too old.
            log.debug(f"The trial failed in {kind}.", exc_info=True)
            return f"does not run here, in {kind}: {first_line(error)}"
        if fault:
            return f"disagrees with the plain form in {kind}: {fault}"
    return None


def errors(backend: Backend, trial: Trial, mask: SegmentMask) -> dict[str, float]:
    """Returns the relative L2 error of the output and each gradient, against plain f32."""
    random, lengths = np.random.RandomState(0), [x.shape for x in (mask.queries, mask.keys)]
    shapes = [(rows, _HEADS, length, trial.head_dim) for rows, length in np.repeat(lengths, 2, 0)]
    d_output, *heads = (0.5 * random.randn(*shape).astype(np.float32) for shape in shapes)
    line = random.randn(_HEADS, 2 * lengths[0][1] - 1).astype(np.float32)
    rate = 0.0 if trial.builtin_dropout else trial.rate
    found, expected = (
        _program(each, trial._replace(rate=rate), mask, lambda _: d_output)(heads, line)
        for each in (backend, Backend())
    )
    pairs = zip(_RESULTS, found, expected, strict=False)
    return {name: float(np.linalg.norm(a - b) / np.linalg.norm(b)) for name, a, b in pairs}


def _cases(backend: Backend, trial: Trial) -> Iterator[tuple[str, SegmentMask, bool]]:
    """Yields masks that have a full row, a padded one and an empty one."""
    if not trial.for_training:
        articles = packed_rows(256, [256], [200], [])
        yield "the encoder", SegmentMask(articles, articles, most_examples=1), trial.has_bias
        if not backend.reads_padding:
            beams = packed_rows(5, [5], [5], [])
            yield "cross-attention", SegmentMask(beams, articles, most_examples=1), False
        return
    sources = packed_rows(256, [150, 90, 16], [200], [])
    targets = packed_rows(56, [20, 26, 4], [56], [])
    mask = partial(SegmentMask, most_examples=backend.room_for_examples(3))
    yield "the encoder", mask(sources, sources), trial.has_bias
    yield "the decoder", mask(targets, targets, causal=True), trial.has_bias
    yield "cross-attention", mask(targets, sources), False
    if room := backend.room_for_examples(32):  # cuDNN attends across whole rows for these.
        short = packed_rows(256, [8] * 32, [5] * 20, [])
        yield "rows of many examples", SegmentMask(short, short, most_examples=room), trial.has_bias


def _disagreement(backend: Backend, trial: Trial, mask: SegmentMask) -> str | None:
    for name, error in errors(backend, trial, mask).items():
        if not error < MOST_ERROR:
            how = f"off by {error:.0%}" if np.isfinite(error) else "not finite"
            return f"its {name} is {how}"
    return None


def _dropout_fault(backend: Backend, trial: Trial, mask: SegmentMask) -> str | None:
    """Checks a built-in dropout, whose masks cannot be read, by its statistics.

    With equal scores and values of 1, a query's output is 1 + noise, of a known variance. With that
    noise as the cotangent, the values' gradient sums to sum(noise + noise**2), but only if the
    backward pass used the same mask.
    """
    (rows, length), random = mask.queries.shape, np.random.RandomState(0)
    queries = np.zeros((rows, _HEADS, length, trial.head_dim), np.float32)
    values = np.ones((rows, _HEADS, mask.keys.shape[1], trial.head_dim), np.float32)
    is_real = np.broadcast_to((mask.queries > 0)[:, None], queries.shape[:3])
    keys_seen = np.broadcast_to(np.asarray(mask.visible()).sum(-1)[:, None], is_real.shape)[is_real]
    program = _program(backend, trial._replace(rate=0.5), mask, lambda x: x - 1)
    before = np.zeros(0)
    for _ in range(2):
        heads = [queries, random.randn(*values.shape).astype(np.float32), values]
        output, _, _, d_values, *_ = program(heads, np.zeros((_HEADS, 2 * length - 1), np.float32))
        noise = output[..., 0][is_real] - 1
        scaled = noise * np.sqrt(keys_seen)  # At a rate of a half, this has a variance of 1.
        if not (abs(scaled.mean()) < 0.3 and 0.75 < scaled.std() < 1.25):
            return "it drops the wrong share of the weights"
        if not abs((d_values[..., 0].sum() - noise.sum()) / np.square(noise).sum() - 1) < 0.2:
            return "its gradient has another dropout mask than its result"
        if np.array_equal(noise, before):
            return "it drops the same weights at every step"
        before = noise
    return None


def _program(
    backend: Backend, trial: Trial, mask: SegmentMask, d_output_for: Callable[[Array], Any]
) -> Callable[[list[np.ndarray], np.ndarray], list[np.ndarray]]:
    """Returns a jitted function from Q, K, V and a bias to the output and its gradients."""

    def both(segments: tuple[Array, Array], *inputs: Any) -> list[Array]:
        run_mask = mask._replace(queries=segments[0], keys=segments[1])
        seeds = jnp.arange(len(run_mask.queries), dtype=jnp.uint32)
        drop = AttentionDropout(seeds, trial.rate, static_seed=0)

        def attend(heads: list[Array], line: BiasLine) -> Array:
            bias = (
                None if line is None else backend.position_bias(partial(read_line, line), run_mask)
            )
            output = backend.attention(heads[0], KeyValues(*heads[1:]), run_mask, drop, bias)
            return output * (run_mask.queries > 0)[:, None, :, None]

        if not trial.for_training:
            return [attend(*inputs)]
        output, backward = jax.vjp(attend, *inputs)
        return jax.tree.leaves((output, backward(d_output_for(output))))

    options = compiler_options(trial.deterministic, trial.builtin_dropout and trial.rate > 0)
    program = partial(jax.jit(both, compiler_options=options), mask[:2])
    return lambda heads, line: jax.device_get(program(heads, line if trial.has_bias else None))
