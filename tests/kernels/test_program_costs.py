"""Costs that are read from a compiled program, against a small one that is counted here."""

import pytest

from factsum_jax.kernels.planning.program_costs import (
    Speeds,
    bytes_moved,
    collectives,
    kernels_of,
    least_seconds,
)

PROGRAM = """HloModule step

%one_row (all: bf16[4,8,16], at: s32[]) -> f32[1,8,16] {
  %all = bf16[4,8,16]{2,1,0} parameter(0)
  %at = s32[] parameter(1)
  %row = bf16[1,8,16]{2,1,0} dynamic-slice(%all, %at, %at, %at), dynamic_slice_sizes={1,8,16}
  ROOT %wide = f32[1,8,16]{2,1,0} convert(%row)
}

%body (carried: (bf16[4,8,16], s32[])) -> (bf16[4,8,16], s32[]) {
  %carried = (bf16[4,8,16]{2,1,0}, s32[]) parameter(0)
  %stack = bf16[4,8,16]{2,1,0} get-tuple-element(%carried), index=0
  %index = s32[] get-tuple-element(%carried), index=1
  %sliced = f32[1,8,16]{2,1,0} fusion(%stack, %index), kind=kLoop, calls=%one_row
  %start = f32[1,8,16]{2,1,0} all-reduce-start(%sliced), to_apply=%add
  %done = f32[1,8,16]{2,1,0} all-reduce-done(%start)
  ROOT %same = (bf16[4,8,16]{2,1,0}, s32[]) tuple(%stack, %index)
}

ENTRY %main (x: bf16[8,16], w: bf16[16,32], both: (bf16[4,8,16], s32[])) -> f32[8,32] {
  %x = bf16[8,16]{1,0} parameter(0)
  %w = bf16[16,32]{1,0} parameter(1)
  %both = (bf16[4,8,16]{2,1,0}, s32[]) parameter(2)
  %loop = (bf16[4,8,16]{2,1,0}, s32[]) while(%both), condition=%more, body=%body, \
backend_config={"known_trip_count":{"n":"4"}}
  %gather = (bf16[8,16]{1,0}, bf16[32,16]{1,0}) all-gather-start(%x), dimensions={0}
  %dot = (f32[8,32]{1,0}, s8[4096]{0}) custom-call(%x, /*index=1*/%w), \
custom_call_target="__cublas$lt$matmul", backend_config={"lhs_contracting_dimensions":["1"]}
  ROOT %out = f32[8,32]{1,0} get-tuple-element(%dot), index=0
}
"""
SLICE = 8 * 16 * 2 + 4 + 8 * 16 * 4
MATMUL = 8 * 16 * 2 + 16 * 32 * 2 + 8 * 32 * 4


def test_a_loop_counts_each_turn_and_a_slice_only_its_part():
    assert bytes_moved(kernels_of(PROGRAM)) == 4 * SLICE + MATMUL


def test_a_collective_counts_once_with_its_whole_array():
    assert collectives(kernels_of(PROGRAM)) == {
        "all-reduce": {"calls": 4, "bytes": 4 * 8 * 16 * 4},
        "all-gather": {"calls": 1, "bytes": 32 * 16 * 2},
    }


def test_each_kernel_takes_the_longer_of_its_arithmetic_and_its_traffic():
    seconds = least_seconds(kernels_of(PROGRAM), Speeds(flops=1, bytes=10, launch_seconds=3))
    assert seconds == pytest.approx(5 * 3 + 4 * SLICE / 10 + 2 * 8 * 16 * 32)
