"""What each CPU optimisation gains: the time of a step without it, over the time with it.

Training runs on a sixth of bart-base, with one layer a stack and a sixth of the vocabulary. That
keeps each part's share of a step, and allows many rounds.
"""

import sys
from functools import partial
from itertools import islice
from typing import Any

import jax

from benchmarks.harness import parser, report
from benchmarks.turns import Contender, in_turns
from factsum_jax.corpus.reader import read_rows
from factsum_jax.decoding import beam_search
from factsum_jax.kernels import compiler, cpu_blocks, device, matmul, reductions, startup
from factsum_jax.kernels.attention import plain_attention
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.cpu_backends import CpuBackend, CpuDecodingBackend
from factsum_jax.models.layers import ACTIVATIONS

_MODEL = "facebook/bart-base"
_SIXTH = {"vocab": 50265 // 6, "encoder_layers": 1, "decoder_layers": 1}


def _plain_encoder_attention(self: Backend, queries: Any, kv: Any, mask: Any, bias: Any) -> Any:
    return plain_attention(queries, kv, mask, self.dtype, bias=bias)


def _without_option(word: str) -> list[tuple[Any, str, Any]]:
    kept = {name: value for name, value in compiler._CPU_OPTIONS.items() if word not in name}
    return [(compiler, "_CPU_OPTIONS", kept)]


def _without_tuning(name: str) -> list[tuple[Any, str, Any]]:
    changes: dict[str, Any] = {name: False}
    return [(device, "CPU_TUNING", device.CPU_TUNING._replace(**changes))]


def _plain_methods(cls: type, *names: str) -> list[tuple[Any, str, Any]]:
    return [(cls, name, getattr(Backend, name)) for name in names]


# Each optimisation has the workload that it serves, and the attributes to replace to take it out.
_OPTIMISATIONS: dict[str, tuple[str, list[tuple[Any, str, Any]]]] = {
    "blockwise attention": ("training", _plain_methods(CpuBackend, "attention", "position_bias")),
    "gradient norm by slices": ("training", _plain_methods(CpuBackend, "global_norm")),
    "a branch to skip an update": ("training", _plain_methods(CpuBackend, "update_if")),
    "unfused transposes": ("training", [(matmul, "_unfused_transpose", lambda x: x.mT)]),
    "the kernel library for matmuls alone": ("training", _without_option("ynn")),
    "keeping freed memory": ("training", [(startup, "keep_freed_memory", lambda: None)]),
    "short examples share a block": ("short", [(cpu_blocks, "_groups", lambda _, own: own)]),
    "transposed weights": (
        "decoding_step",
        _plain_methods(CpuDecodingBackend, "prepare_weight", "matmul", "unembed"),
    ),
    "streaming the KV cache": ("decoding_step", _plain_methods(CpuDecodingBackend, "attention")),
    "reductions by slices": (
        "decoding_step",
        [(reductions, "_slices", lambda x: [x]), (beam_search, "top_k", jax.lax.top_k)],
    ),
    "attention head by head": (
        "encoding",
        [(CpuDecodingBackend, "_head_by_head", _plain_encoder_attention)],
    ),
    "GELU by erf": ("encoding", [(ACTIVATIONS, "gelu", partial(jax.nn.gelu, approximate=False))]),
    "512-bit vectors": ("encoding", _without_option("vector_width")),
    "shrinking the batch": ("job", _without_tuning("shrinks_the_batch")),
    "encoding ahead": ("job", _without_tuning("encodes_ahead")),
}


def take_out(optimisation: str) -> None:
    for owner, name, plain in _OPTIMISATIONS[optimisation][1]:
        if isinstance(owner, dict):
            owner[name] = plain
        else:
            getattr(owner, name)  # This fails if the name has changed.
            setattr(owner, name, plain)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--only", nargs="+", choices=_OPTIMISATIONS, default=list(_OPTIMISATIONS))
    given, result = flags.parse_args(), dict[str, Any]()
    rows = islice(read_rows(given.data / "cnndm" / "validation.jsonl.gz"), 10)
    job = {"documents": [row.fields["document"] for row in rows], "flags": {"max_length": 30}}
    workloads: dict[str, tuple[int, dict[str, Any]]] = {  # Each has its rounds, and its options.
        "training": (21, {"workload": "training", "sizes": _SIXTH}),
        "short": (6, {"workload": "training", "sizes": _SIXTH, "longest": 100}),
        "decoding_step": (30, {"workload": "decoding_step"}),
        "encoding": (40, {"workload": "encoding"}),
        "job": (4, {"workload": "generation", **job}),
    }
    for workload, (rounds, options) in workloads.items():
        if names := [name for name in given.only if _OPTIMISATIONS[name][0] == workload]:
            each = {name: {"model": _MODEL, "without": name} | options for name in ("", *names)}
            timed = in_turns({name: Contender(own) for name, own in each.items()}, rounds)
            result |= {name: {k: timed[name][k] for k in ("ratio", "error")} for name in names}
            print(f"{workload}: {timed}", file=sys.stderr)
    report(result, given.json)


if __name__ == "__main__":
    main()
