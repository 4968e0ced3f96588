"""Every setting, with its default and its range. None means "chosen from the data and machine"."""

from dataclasses import dataclass, field
from typing import Any, Literal


def setting(default: Any, low: float, high: float = float("inf")) -> Any:
    """A number in [low, high)."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class DataConfig:
    """What `prepare` and `filter` do."""

    recipe: str | None = None
    ner: str | tuple[str, ...] = field(default="en_core_web_sm", metadata={"several": True})
    types: str | tuple[str, ...] | None = field(default=None, metadata={"several": True})
    matcher: str = "paper"
    prefix: str | None = field(default=None, metadata={"verbatim": True})
    max_source_length: int | None = setting(None, 8)
    max_summary_length: int = setting(256, 1)
    filter_within_cut: bool = False
    gap_sentences: float | None = setting(None, 1e-6, 1)
    holdout_fraction: float = setting(0.05, 1e-6, 0.5)
    holdout_seed: int = setting(0, 0, 2**31)


@dataclass(frozen=True)
class OptimizerConfig:
    learning_rate: float = setting(3e-5, 0)
    head_rate_factor: float = setting(10.0, 0)
    warmup_steps: int | None = setting(None, 0)
    decay_steps: int | None = setting(None, 1)
    b1: float = setting(0.9, 0, 1)
    b2: float = setting(0.999, 0, 1)
    eps: float = setting(1e-8, 1e-30)
    weight_decay: float = setting(0.01, 0)
    clip_norm: float = setting(0.1, 1e-30)
    max_norm: float | None = setting(None, 1e-30)
    max_norm_layers: Literal["head", "encoder", "decoder", "all"] = "head"


@dataclass(frozen=True)
class RegularizationConfig:
    label_smoothing: float = setting(0.1, 0, 1)
    dropout: float = setting(0.1, 0, 1)
    attention_dropout: float = setting(0.1, 0, 1)
    activation_dropout: float = setting(0.0, 0, 1)


@dataclass(frozen=True)
class BatchConfig:
    tokens: int | None = setting(None, 8)
    source_row: int | None = setting(None, 8)
    target_row: int | None = setting(None, 4)
    microbatch_tokens: int | None = setting(None, 8)


@dataclass(frozen=True)
class MeshConfig:
    """How a step is laid out on the devices. None of it changes what is computed."""

    data: int | None = setting(None, 1)
    fsdp: int = setting(1, 1)
    tensor: int = setting(1, 1)
    rematerialise: bool | None = None
    scan_layers: bool | None = None


@dataclass(frozen=True)
class EvaluationConfig:
    every: int | None = setting(None, 1)
    examples: int | None = setting(None, 1)
    filter: bool = False
    best: Literal[
        "validation_loss",
        "bio_f1",
        "precision_source",
        "recall_target",
        "entity_f1",
        "rouge1",
        "last",  # Ends a resumed run's earlier choice, which None would keep.
        None,
    ] = None


@dataclass(frozen=True)
class DecodingConfig:
    """Lengths count as in transformers: the start token, BART's `<s>` and `</s>` are among them."""

    beams: int | None = setting(None, 1, 65)
    min_length: int | None = setting(None, 0)
    max_length: int | None = setting(None, 4)
    length_penalty: float | None = setting(None, -10, 10)
    no_repeat_ngram: int | None = setting(None, 0)
    early_stopping: Literal[True, False, "never", None] = None
    forced_first: int | None = setting(None, -1)  # A token's id, or -1 to force none.
    forced_last: int | None = setting(None, -1)
    entity_budget: int | None = setting(None, 0)
    batch_size: int | None = setting(None, 1)
    guard: bool | None = None


@dataclass(frozen=True)
class Config:
    model: str = "facebook/bart-base"
    alpha: float = setting(0.15, 0)
    bio_head: Literal["dense", "diagonal"] = "dense"
    filter: bool = True
    jaens: bool = False
    seed: int = setting(0, 0, 2**31)
    steps: int | None = setting(None, 1)
    epochs: float = setting(4.0, 1e-6)
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    log_every: int | None = setting(None, 1)
    checkpoint_every: int | None = setting(None, 1)
    keep_checkpoints: int = setting(2, 1)
    profile: bool = False
    data: DataConfig = DataConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    regularization: RegularizationConfig = RegularizationConfig()
    batch: BatchConfig = BatchConfig()
    mesh: MeshConfig = MeshConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    decoding: DecodingConfig = DecodingConfig()
    attention: Literal["auto", "plain"] = "auto"
    deterministic: bool = False
