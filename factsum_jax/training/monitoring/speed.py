"""Measures how fast a run goes, for its log."""

import time

import numpy as np

from factsum_jax.kernels.device import matmul_rate
from factsum_jax.models.flops import attention_flops, weight_flops
from factsum_jax.records.packing import Lengths
from factsum_jax.training.trainer import Trainer


class Speedometer:
    """Counts tokens and model FLOPs, without padding, chunk overlap or rematerialisation."""

    def __init__(self, trainer: Trainer) -> None:
        self._model, self._chunk = trainer.architecture, trainer.layout.chunk
        self._ceiling = trainer.mesh.size * matmul_rate(trainer.config.precision)
        self.restart()

    def restart(self) -> None:
        self._tokens, self._flops, self._since = 0, 0.0, time.perf_counter()

    def count(self, lengths: Lengths) -> None:
        """Adds a step's tokens and FLOPs, from the lengths of its examples."""
        source, target = lengths.sum(0).tolist()
        self._tokens += source + target
        self._flops += weight_flops(self._model, source, target)
        sources, targets = lengths.T.astype(np.int64)
        self._flops += attention_flops(self._model, sources, targets, self._chunk).sum().item()

    def rates(self) -> dict[str, float]:
        seconds = time.perf_counter() - self._since
        return {
            "tokens_per_second": self._tokens / seconds,
            "flops_per_second": self._flops / seconds,
            "utilisation": self._flops / seconds / self._ceiling,
        }
