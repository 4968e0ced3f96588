"""Estimates a program's cost from the optimised HLO text that XLA's GPU compiler gives for it.

That text is a list of kernels. Each reads its operands from the device's memory and writes its
results there, so their sizes add up to the bytes that the program moves.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \(.*\{\n((?:  .*\n)+)", re.MULTILINE)
_INSTRUCTION = re.compile(r"  (?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\(([^)]*)\)(.*)")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_NAME = re.compile(r"%([\w.-]+)")
_NO_KERNEL = {
    *("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"),
    *("partition-id", "replica-id", "after-all", "add-dependency"),
}
_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")
_READS_A_PART = {"slice", "dynamic-slice", "gather"}
_WRITES_A_PART = {"dynamic-update-slice": 1, "scatter": 2}  # Which operand holds the new part.


class Kernel(NamedTuple):
    name: str
    runs: int  # In a loop, a kernel runs many times.
    bytes: int  # This and the FLOPs are for one run.
    flops: int  # Only a matmul that cuBLAS computes has any.
    collective: str | None = None  # For a collective, the bytes are those of the whole array.


class Speeds(NamedTuple):
    """Gives the best rates that a device is taken to reach."""

    flops: float
    bytes: float
    launch_seconds: float = 2e-6


class _Instruction(NamedTuple):
    name: str
    result: str
    operation: str
    operands: list[str]
    attributes: str

    @property
    def size(self) -> int:
        return sum(_array_bytes(self.result))

    def called(self, role: str) -> str:
        return re.findall(rf"\b{role}=%([\w.-]+)", self.attributes)[0]


_Computation = dict[str, _Instruction]


def kernels_of(program: str) -> list[Kernel]:
    """Lists the kernels that one device runs."""
    computations: dict[str, _Computation] = {}
    for is_entry, name, body in _COMPUTATION.findall(program):
        computations["" if is_entry else name] = {
            key: _Instruction(key, result, operation, _NAME.findall(operands), attributes)
            for key, result, operation, operands, attributes in _INSTRUCTION.findall(body)
        }
    return list(_kernels(computations, "", 1))


def bytes_moved(kernels: list[Kernel]) -> int:
    return sum(k.runs * k.bytes for k in kernels if not k.collective)


def collectives(kernels: list[Kernel]) -> dict[str, dict[str, int]]:
    """Counts the calls of each kind of collective, and the bytes in their arrays."""
    found: dict[str, Counter[str]] = {}
    for k in kernels:
        if k.collective:
            found.setdefault(k.collective, Counter()).update(calls=k.runs, bytes=k.runs * k.bytes)
    return {kind: dict(counts) for kind, counts in found.items()}


def least_seconds(kernels: list[Kernel], speeds: Speeds) -> float:
    """Returns a roofline lower bound on the time. Collectives are taken to overlap with compute."""
    return sum(
        k.runs * (speeds.launch_seconds + max(k.flops / speeds.flops, k.bytes / speeds.bytes))
        for k in kernels
        if not k.collective
    )


def _kernels(computations: dict[str, _Computation], name: str, runs: int) -> Iterator[Kernel]:
    instructions = computations[name]
    for step in instructions.values():
        operation = step.operation.removesuffix("-start")
        operands = [instructions[operand] for operand in step.operands]
        if operation in _NO_KERNEL or operation.endswith("-done"):
            continue
        if operation == "while":  # A loop whose length depends on its data counts once.
            trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', step.attributes)
            body_runs = runs * int(trips[1] if trips else 1)
            yield from _kernels(computations, step.called("body"), body_runs)
        elif operation in ("call", "async"):
            role = "to_apply" if operation == "call" else "calls"
            yield from _kernels(computations, step.called(role), runs)
        elif operation in _COLLECTIVES:
            yield Kernel(step.name, runs, _whole_array(step, operands), 0, operation)
        elif operation == "fusion":
            yield Kernel(step.name, runs, _fusion_bytes(computations[step.called("calls")]), 0)
        elif "__cublas" in step.attributes:
            yield Kernel(step.name, runs, *_matmul_costs(step, operands))
        else:
            yield Kernel(step.name, runs, step.size + sum(x.size for x in operands), 0)


def _whole_array(collective: _Instruction, operands: list[_Instruction]) -> int:
    """Returns the bytes of a collective's larger side. A `-start` op also returns its operands."""
    given = sum(x.size for x in operands)
    if collective.operation == "all-gather-start":
        return collective.size - given
    return collective.size if collective.operation == "all-gather" else given


def _matmul_costs(call: _Instruction, operands: list[_Instruction]) -> tuple[int, int]:
    """Returns a cuBLAS call's bytes and FLOPs. Its last result is a workspace, and not counted."""
    results = _array_bytes(call.result)
    axes = re.findall(r'"lhs_contracting_dimensions":\[(.*?)\]', call.attributes)[0]
    left = _shape(operands[0].result)
    summed = math.prod(left[int(axis)] for axis in re.findall(r"\d+", axes))
    moved = sum(results[:-1] or results) + sum(x.size for x in operands)
    return moved, 2 * summed * math.prod(_shape(call.result))


def _fusion_bytes(fused: _Computation) -> int:
    """Returns the bytes that a fusion reads and writes. Of a sliced array, the slice counts."""
    users: dict[str, list[_Instruction]] = {name: [] for name in fused}
    for step in fused.values():
        for operand in step.operands:
            users[operand].append(step)

    def read(array: _Instruction) -> int:
        total = 0
        for user in users[array.name]:
            is_first = user.operands[0] == array.name
            if user.operation == "bitcast" and users[user.name]:
                total += read(user)
            elif is_first and user.operation in _READS_A_PART:
                total += user.size
            elif not (is_first and user.operation in _WRITES_A_PART):
                return array.size
        return min(total, array.size)

    def written(step: _Instruction) -> int:
        if step.operation in ("tuple", "bitcast"):
            return sum(written(fused[operand]) for operand in step.operands)
        if step.operation in _WRITES_A_PART:
            return fused[step.operands[_WRITES_A_PART[step.operation]]].size
        return step.size

    *_, root = fused.values()
    return written(root) + sum(read(x) for x in fused.values() if x.operation == "parameter")


def _array_bytes(result: str) -> list[int]:
    return [
        int(bits or 8) * math.prod(map(int, re.findall(r"\d+", shape))) // 8
        for bits, shape in _ARRAY.findall(result)
    ]


def _shape(result: str) -> list[int]:
    """Returns the shape of a result's first array."""
    return [int(size) for size in re.findall(r"\d+", _ARRAY.findall(result)[0][1])]
