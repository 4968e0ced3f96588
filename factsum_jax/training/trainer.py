"""A `Trainer` holds a run's compiled programs, and feeds the train step its batches."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh

from factsum_jax.distributed import hosts
from factsum_jax.distributed.mesh import by_row, local_rows, replicated, shard_local_rows
from factsum_jax.distributed.sharding import shardings
from factsum_jax.kernels.choose import training_backend
from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.kernels.device import Devices
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.batch import Batch, StaticInt
from factsum_jax.models.build import abstract_model, random_params
from factsum_jax.models.lora import split_trained
from factsum_jax.models.mode import Mode
from factsum_jax.models.sled import Chunking
from factsum_jax.records.batches import TrainingExample, collate
from factsum_jax.records.packing import widened
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.schema import SETTINGS, Config, ResolvedConfig
from factsum_jax.training.loss import LossWeights, loss_weights
from factsum_jax.training.optimizer import learning_rate, optimizer
from factsum_jax.training.setup.layout import StepLayout, attention_in_words, shape_of
from factsum_jax.training.step import (
    StepInput,
    TrainState,
    dropout_seeds,
    train_step,
    validation_step,
)

PackedRows = Sequence[Sequence[TrainingExample]]


def compiled_settings(config: Config) -> dict[str, Any]:
    """Returns the settings that the train step depends on. Runs that agree in them can share it."""
    return {key: value for key, value in flatten(config).items() if SETTINGS[key].in_train_step}


class Trainer:
    def __init__(self, config: ResolvedConfig, architecture: Architecture, mesh: Mesh) -> None:
        self.config, self.architecture, self.mesh = config, architecture, mesh
        self.graph, params = abstract_model(architecture)
        params, frozen = split_trained(params, architecture.lora)
        self._abstract_state = jax.eval_shape(self._initial_state, params)
        self.shardings = shardings(self._abstract_state, mesh)
        self._freeze = jax.jit(
            partial(_kernels_in, config.precision), out_shardings=shardings(frozen, mesh)
        )
        # LoRA's frozen weights are only shapes, until `freeze` gets them.
        self.frozen: nnx.State = self._freeze.eval_shape(frozen)

        choice = training_backend(config, architecture.attention_needs, mesh)
        devices, self.shape = Devices(Devices.here().platform, mesh.size), shape_of(config.batch)
        self.layout = layout = StepLayout.of(config, architecture, devices, choice.holds_all_scores)
        self.attention_description = attention_in_words(choice, layout, architecture)
        self.attention_kernel = choice.kernel and choice.kernel.name
        self.local_rows = local_rows(mesh, layout.microbatches, layout.microbatch_rows)
        self._queues_steps = devices.tuning.queues_steps

        self._backend, rates = choice.backend, config.regularization
        options = partial(
            compiler_options, config.deterministic, no_dot_merging=choice.backend.no_dot_merging
        )
        validation_mode = Mode(
            choice.backend, rematerialise=layout.rematerialise, scan_layers=layout.scan_layers
        )
        training_mode = replace(
            validation_mode,
            dropout=rates.dropout,
            attention_dropout=rates.attention_dropout,
            activation_dropout=rates.activation_dropout,
            static_seed=0 if choice.builtin_dropout else None,
        )
        # The adapters are as new as the BIO head, so under LoRA both have the same rate.
        adam = replace(config.optimizer, head_rate_factor=1) if frozen else config.optimizer
        self._step = jax.jit(
            partial(train_step, self.graph, training_mode, rates.label_smoothing, adam),
            donate_argnums=0,
            out_shardings=(self.shardings, replicated(mesh)),
            compiler_options=options(choice.builtin_dropout),
        )
        self.validation_step = jax.jit(
            partial(validation_step, self.graph, validation_mode),
            out_shardings=replicated(mesh),  # So every host counts every row, and counts it once.
            compiler_options=options(),
        )
        self.random_params = jax.jit(
            partial(random_params, architecture),
            out_shardings=shardings(abstract_model(architecture)[1], mesh),
        )
        self._start = jax.jit(self._initial_state, donate_argnums=0, out_shardings=self.shardings)

    def start(self, params: nnx.State) -> TrainState:
        """Shards the weights over the mesh, and gives the trained ones a new optimiser state."""
        return self._start(self.freeze(params))

    def freeze(self, params: nnx.State) -> nnx.State:
        """Shards the weights, keeps those that LoRA freezes, and returns the others."""
        params = jax.tree.map(hosts.put, params, shardings(params, self.mesh))
        trained, frozen = split_trained(params, self.architecture.lora)
        self.frozen = self._freeze(frozen)
        return trained

    def weights(self, state: TrainState) -> nnx.State:
        """Returns all of the model's weights, whether they are trained or frozen."""
        return nnx.merge_state(self.frozen, state.params) if self.frozen else state.params

    def abstract_state(self) -> TrainState:
        """Returns the state's shapes and shardings, with no memory behind them."""
        return jax.tree.map(lambda x, s: x.update(sharding=s), self._abstract_state, self.shardings)

    @property
    def peak_rate(self) -> float:
        lora = self.config.lora
        if lora.rank and lora.learning_rate is not None:
            return lora.learning_rate
        return self.config.optimizer.learning_rate

    def learning_rate(self, step: int) -> float:
        schedule = self.config.optimizer
        return learning_rate(step, self.peak_rate, schedule.warmup_steps, schedule.decay_steps)

    def inputs(
        self,
        rows: PackedRows,
        step: int,
        longest_target: int = 0,
        name_tokens: np.ndarray | None = None,
        chunking: Chunking | None = None,
        most_examples: int = 0,
    ) -> StepInput:
        """Collates this host's packed rows, splits them into microbatches, and shards them.

        A row's `longest_target` and `most_examples` have to come from the whole batch's plan.
        Otherwise hosts would compile different programs.
        """
        cut, layout = self.config.data.max_source_length, self.layout
        if any(len(example.source) > cut for row in rows for example in row):
            raise ValueError(f"a source is longer than {cut} tokens")
        targets = (sum(len(example.labels) for example in row) for row in rows)
        shape = widened(
            self.shape._replace(rows=len(self.local_rows)), max([longest_target, *targets])
        )
        batch = collate(rows, shape, self.architecture.decoder_start, name_tokens, chunking)
        inputs = StepInput(
            self.with_room(batch, max([most_examples, *map(len, rows)])),
            dropout_seeds(self.config.seed, step, layout.all_rows)[self.local_rows],
        )
        return shard_local_rows(inputs, self.mesh, layout.microbatches, layout.microbatch_rows)

    def with_room(self, batch: Batch, most_examples: int) -> Batch:
        """Sets the batch's static bound on examples per row, if the attention kernel needs one."""
        room = self._backend.room_for_examples(most_examples)
        return batch._replace(most_examples=None if room is None else StaticInt(room))

    def step(
        self, state: TrainState, inputs: StepInput, step: int
    ) -> tuple[TrainState, dict[str, Array]]:
        """Starts update number `step`, and returns without waiting for it. `state` is donated."""
        if not self._queues_steps:
            jax.block_until_ready(state)
        rate = self.learning_rate(step)
        return self._step(state, inputs, loss_weights(self.config), rate, self.frozen)

    def update(
        self, state: TrainState, rows: PackedRows, step: int
    ) -> tuple[TrainState, dict[str, Array]]:
        """Takes a `step` on rows that are all in this host's memory."""
        return self.step(state, self.inputs(rows, step), step)

    def compiled(self) -> jax.stages.Compiled:
        """Compiles the step for a batch of the usual shape, for inspection. It needs no weights."""
        return self._step.lower(*self._usual_arguments()).compile()

    def exported(self, platform: str) -> jax.export.Exported:
        """Lowers that step for a kind of device that need not be here."""
        return jax.export.export(self._step, platforms=[platform])(*self._usual_arguments())

    def _usual_arguments(self) -> tuple[TrainState, StepInput, LossWeights, float, nnx.State]:
        def abstract(x: np.ndarray) -> jax.ShapeDtypeStruct:
            shape = self.layout.microbatches, self.layout.microbatch_rows, *x.shape[1:]
            return jax.ShapeDtypeStruct(shape, x.dtype, sharding=by_row(self.mesh, None))

        bits = np.zeros(self.architecture.padded_vocab // 8, np.uint8)
        chunking = Chunking(self.layout.chunk) if self.layout.chunk else None
        batch = collate([], self.shape, 0, bits if self.config.unlikelihood else None, chunking)
        empty = StepInput(self.with_room(batch, 1), dropout_seeds(0, 0, 1))
        inputs = jax.tree.map(abstract, empty)
        return self.abstract_state(), inputs, loss_weights(self.config), 0.0, self.frozen

    def _initial_state(self, params: nnx.State) -> TrainState:
        return TrainState(params, optimizer(self.config.optimizer, 0.0, 0.0).init(params))


def _kernels_in(precision: str, frozen: nnx.State) -> nnx.State:
    """Casts frozen kernels once, as each matmul would. That halves their memory in bf16."""
    is_kernel = jax.tree_util.DictKey("kernel")
    return jax.tree.map_with_path(
        lambda path, x: x.astype(precision) if is_kernel in path else x, frozen
    )


class TrainerCache:
    """Makes a trainer for each run of a sweep, reusing the last compiled step if it is the same."""

    def __init__(self) -> None:
        self._last: tuple[Any, Trainer] | None = None

    def __call__(self, config: ResolvedConfig, architecture: Architecture, mesh: Mesh) -> Trainer:
        needs = compiled_settings(config), architecture, mesh
        if self._last is None or self._last[0] != needs:
            self._last = needs, Trainer(config, architecture, mesh)
        trainer = copy(self._last[1])
        trainer.config = config
        return trainer
