"""Tells the user what was chosen for a run, and how long it should take."""

import jax
from tqdm import tqdm

from factsum_jax.console.progress import log
from factsum_jax.kernels.device import matmul_rate
from factsum_jax.records.batches import TrainingSplit
from factsum_jax.records.packing import batches_per_epoch
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.presets import treatments
from factsum_jax.settings.schema import SETTINGS, Config
from factsum_jax.training.setup.layout import USUAL_UTILISATION
from factsum_jax.training.setup.memory import parameters, trained_parameters
from factsum_jax.training.trainer import Trainer


def announce(trainer: Trainer, examples: TrainingSplit, done: int) -> None:
    config, shape, steps = trainer.config, trainer.shape, trainer.config.steps
    per_epoch = batches_per_epoch(examples.lengths, shape)
    source, target = examples.lengths.sum(0) / per_epoch
    rate = matmul_rate(config.precision)
    seconds = (steps - done) * trainer.layout.seconds(trainer.architecture, rate, USUAL_UTILISATION)
    method = ["filter"] * config.filter + [f"alpha {config.alpha:g}"] * bool(config.alpha)
    method += ["JAENS"] * config.jaens + treatments(config)
    treated = ", ".join(method) or "plain fine-tuning"
    if config.lora.rank:
        trained, total = trained_parameters(trainer.architecture), parameters(trainer.architecture)
        treated += f", LoRA of rank {config.lora.rank} ({trained / total:.1%} of the weights)"
    in_chunks = ""
    if chunking := examples.chunking:
        in_chunks = (
            f"  Sources of up to {examples.tokens[:, 0].max():,} tokens are read in chunks of "
            f"{chunking.size:,}, which overlap by {chunking.overlap:,}. That takes "
            f"{examples.lengths[:, 0].sum() / examples.tokens[:, 0].sum():.1f} positions a token.\n"
        )
    log.info(
        f"Training {config.model} on {len(examples):,} pairs: {treated}.\n"
        f"  {steps:,} steps ({steps / per_epoch:.2f} epochs), {config.optimizer.warmup_steps} of "
        f"them warm-up, learning rate {trainer.peak_rate:g}.\n"
        f"  A step has {shape.rows} x {shape.source} source positions "
        f"({source / shape.rows / shape.source:.0%} full) and {shape.rows} x {shape.target} target "
        f"positions ({target / shape.rows / shape.target:.0%} full).\n"
        f"{in_chunks}  Attention is {trainer.attention_description}.\n"
        f"  Matmuls in {config.precision} on {trainer.mesh.size} x {jax.devices()[0].device_kind}"
        f", {trainer.layout.microbatches} microbatch(es) a step. "
        f"Roughly {tqdm.format_interval(seconds)} to go, after compiling."
    )
    for key, need in _idle_settings(config).items():
        log.warning(f"{key} has no effect {need}.")
    if done:
        log.info(f"Resuming from step {done}.")
    if shape.rows % (shards := trainer.layout.data * trainer.layout.fsdp):
        log.warning(
            f"A step's {shape.rows} row(s) do not divide among {shards} devices, so some work on "
            f"padding. Make batch.tokens a multiple of {shards * shape.source}."
        )
    if config.batch.microbatch_tokens < shape.source:
        log.warning(
            f"A microbatch holds at least one row, of {shape.source} positions. To use less "
            "memory than that, start a run with a lower batch.source_row."
        )
    if steps > (decay_steps := config.optimizer.decay_steps):
        log.warning(
            f"The learning rate is 0 after step {decay_steps}: raise optimizer.decay_steps."
        )


def _idle_settings(config: Config) -> dict[str, str]:
    """Returns the settings that were given but have no effect, each with the reason."""
    idle = {} if config.data.chunk else {"data.chunk_overlap": "without data.chunk"}
    if not config.lora.rank:
        idle |= dict.fromkeys(["lora.alpha", "lora.learning_rate"], "without lora.rank")
    elif config.optimizer.head_rate_factor != 1:
        idle["optimizer.head_rate_factor"] = "under LoRA"
    values = flatten(config)
    return {key: why for key, why in idle.items() if values[key] != SETTINGS[key].default}
