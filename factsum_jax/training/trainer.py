"""The jitted programs for a config and a mesh. The loop and the benchmark both run these."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array
from jax.sharding import Mesh

from factsum_jax.distributed import hosts
from factsum_jax.distributed.mesh import own_rows, replicated, row_shards, shard_rows
from factsum_jax.kernels.machine import compiler_options, on_cpu
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.mode import Mode
from factsum_jax.pretrained.weights import abstract_model, random_params
from factsum_jax.records.batches import TrainingExample, collate
from factsum_jax.records.packing import widened
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.schema import Config
from factsum_jax.training.attention_path import checked_path
from factsum_jax.training.automatic import shape_of
from factsum_jax.training.optimizer import learning_rate, norm_by_slices, optimizer
from factsum_jax.training.sharding import OnMesh, layer_handling, microbatch_layout, shardings
from factsum_jax.training.step import TrainState, Update, dropout_seeds, train_step
from factsum_jax.training.validation import validation_step

# These are arguments of the compiled programs, or act outside them.
_NOT_COMPILED = (
    "alpha",
    "seed",
    "optimizer.learning_rate",
    "optimizer.warmup_steps",
    "optimizer.decay_steps",
    "steps",
    "epochs",
    "filter",
    "data.matcher",
    "evaluation.",
    "decoding.",
)


def compiled_settings(config: Config) -> dict[str, Any]:
    """Runs that agree in these can share their programs."""
    return {key: v for key, v in flatten(config).items() if not key.startswith(_NOT_COMPILED)}


class Trainer:
    def __init__(self, config: Config, architecture: Architecture, mesh: Mesh) -> None:
        """`config` has every automatic value chosen."""
        self.config, self.architecture, self.mesh = config, architecture, mesh
        self.graph, params = abstract_model(architecture)
        self._abstract_state = jax.eval_shape(self._state, params)
        self.shardings = shardings(self._abstract_state, mesh)
        again, scan = layer_handling(config.mesh)
        self.attention = checked_path(config, architecture)
        self.mode = Mode(
            jnp.dtype(config.precision),
            blockwise=self.attention.blockwise,
            fused=self.attention.fused,
            rematerialise=again,
            scan_layers=scan,
            placement=OnMesh(mesh),
            longest_source=config.data.max_source_length,
        )
        self.shape = shape_of(config.batch)
        self.microbatches, self.microbatch_rows = microbatch_layout(config.batch, row_shards(mesh))
        self.own_rows = own_rows(mesh, self.microbatch_rows, self.microbatches)
        rates = config.regularization
        mode = replace(
            self.mode,
            dropout=rates.dropout,
            attention_dropout=rates.attention_dropout,
            activation_dropout=rates.activation_dropout,
        )
        is_whole = config.mesh.fsdp == config.mesh.tensor == 1
        norm = norm_by_slices if on_cpu() and is_whole else optax.tree.norm
        self._step = jax.jit(
            train_step(self.graph, mode, rates.label_smoothing, config.optimizer, norm),
            donate_argnums=0,
            out_shardings=(self.shardings, replicated(mesh)),
            compiler_options=compiler_options(config.deterministic),
        )
        self.validation_step = jax.jit(
            partial(validation_step, self.graph, self.mode),
            out_shardings=replicated(mesh),  # So every host counts every row, and counts it once.
            compiler_options=compiler_options(config.deterministic),
        )
        self.random_params = jax.jit(
            partial(random_params, architecture), out_shardings=self.shardings.params
        )
        self._start = jax.jit(self._state, donate_argnums=0, out_shardings=self.shardings)

    def start(self, params: nnx.State) -> TrainState:
        return self._start(jax.tree.map(hosts.put, params, self.shardings.params))

    def abstract_state(self) -> TrainState:
        """Shapes, with their shardings."""
        return jax.tree.map(lambda x, s: x.update(sharding=s), self._abstract_state, self.shardings)

    def rate(self, step: int) -> float:
        schedule = self.config.optimizer
        assert schedule.warmup_steps is not None
        assert schedule.decay_steps is not None
        return learning_rate(
            step, schedule.learning_rate, schedule.warmup_steps, schedule.decay_steps
        )

    def update(
        self,
        state: TrainState,
        rows: Sequence[Sequence[TrainingExample]],
        step: int,
        target: int = 0,
    ) -> tuple[TrainState, dict[str, Array]]:
        """Starts update number `step`, and returns without waiting for it. `state` is used up.

        `target` is the longest row's, if the `rows` of other hosts are left empty.
        """
        update = self._input(rows, step, target)
        if on_cpu():  # Each step that is queued there takes scratch memory of its own.
            jax.block_until_ready(state)
        return self._step(state, update, self.config.alpha, self.rate(step))

    def compiled(self) -> jax.stages.Compiled:
        """The step for a batch of the usual shape, to be inspected. It needs no weights."""
        return self._step.lower(*self._usual_arguments()).compile()

    def exported(self, platform: str) -> jax.export.Exported:
        """That step, lowered for a kind of device that need not be here."""
        # JAX does not promise that a later release could load this kernel.
        unstable = [jax.export.DisabledSafetyCheck.custom_call("__gpu$xla.gpu.triton")]
        export = jax.export.export(self._step, platforms=[platform], disabled_checks=unstable)
        return export(*self._usual_arguments())

    def _usual_arguments(self) -> tuple[TrainState, Update, float, float]:
        return self.abstract_state(), self._input([], 1, 0), 0.0, 0.0

    def _input(self, rows: Sequence[Sequence[TrainingExample]], step: int, target: int) -> Update:
        longest = self.mode.longest_source or self.shape.source
        if any(len(example.source) > longest for row in rows for example in row):
            raise ValueError(f"a source is longer than {longest} tokens")
        shape = self.shape._replace(rows=self.microbatches * self.microbatch_rows)
        shape = widened(shape, max([target, *(sum(len(e.labels) for e in row) for row in rows)]))
        update = Update(
            collate(rows, shape, self.architecture.decoder_start),
            dropout_seeds(self.config.seed, step, shape.rows),
        )
        return shard_rows(update, self.mesh, self.microbatches)

    def _state(self, params: nnx.State) -> TrainState:
        return TrainState(params, optimizer(self.config.optimizer, 0.0).init(params))


class Trainers:
    """Makes a trainer for each run of a series, with the last one's programs if they will do."""

    def __init__(self) -> None:
        self._last: tuple[Any, Trainer] | None = None

    def __call__(self, config: Config, architecture: Architecture, mesh: Mesh) -> Trainer:
        needs = compiled_settings(config), architecture, mesh
        if self._last is None or self._last[0] != needs:
            self._last = needs, Trainer(config, architecture, mesh)
        trainer = copy(self._last[1])
        trainer.config = config
        return trainer
