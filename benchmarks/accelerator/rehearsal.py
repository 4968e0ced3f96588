"""Runs a module on the CPU, with every choice made as on an H100: `python -m THIS MODULE ...`.

So the step, the trials and decoding take a GPU's path, in bf16. Pallas interprets its kernels, and
`cudnn_on_cpu.py` stands in for cuDNN.
"""

import runpy
import sys
from functools import partial
from typing import Any
from unittest.mock import patch

from benchmarks.accelerator.cudnn_on_cpu import cudnn_on_cpu
from factsum_jax.kernels import device
from factsum_jax.kernels.gpu import pallas_attention
from factsum_jax.kernels.planning.accelerators import devices_of, limits


def main() -> None:
    interpreted = partial(pallas_attention.pallas_attention, interpret=True)
    memory, real_rate = int(limits("h100", "bfloat16")[1]), device.matmul_rate
    answers: dict[str, Any] = {
        "device_memory": lambda: memory,
        "matmul_rate": partial(real_rate, size=256),
    }
    del sys.argv[0]
    with (  # The modules that import these names have not been imported yet.
        cudnn_on_cpu(),
        patch.object(device.Devices, "here", lambda: devices_of("h100", 1)),
        patch.multiple(device, **answers),
        patch.object(pallas_attention, "pallas_attention", interpreted),
    ):
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
