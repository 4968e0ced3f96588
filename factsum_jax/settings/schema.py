"""Every setting of a run is declared here, once. `declaration.py` says what the keywords mean.

A `Config` is what the user asked for, and may leave automatic settings as None. A `ResolvedConfig`
is what a run uses, and has a value for each of them.
"""

from dataclasses import dataclass, fields
from functools import partial
from typing import Generic, Literal, Self

from factsum_jax.settings.declaration import Auto, Resolved, setting, settings_of
from factsum_jax.settings.keys import flatten

_by_content = partial(setting, on_resume="by content")
_free = partial(setting, on_resume="free")
_not_in_train_step = partial(setting, on_resume="free", in_train_step=False)


@dataclass(frozen=True)
class DataConfig(Generic[Auto]):
    """These settings act when a corpus is prepared or filtered."""

    recipe: str | None = _by_content(None, "a corpus's cleaning", see="methods.md#recipes")
    ner: str | tuple[str, ...] = _by_content(
        "en_core_web_sm",
        "one or several recognisers",
        takes_list=True,
        see="tagger.md#use-your-own-types",
    )
    types: str | tuple[str, ...] | None = _by_content(
        None, "the entity types that count", auto="the recognisers' own", takes_list=True
    )
    figures: bool = _by_content(
        True,
        "under `strict`, count every figure besides the names, unless `data.types` chooses",
        in_train_step=False,
        earlier=False,
    )
    clean: bool | None = _by_content(
        None,
        "take a chat model's reasoning, lead-in and closing offer out of each reference",
        auto="on, except in `factsum filter`, which changes no summary that passes",
        see="corpora.md#chat-models-answers-as-references",
        in_train_step=False,
        earlier=False,
    )
    glossary: str | None = _by_content(
        None,
        "a file of aliases and of terms to ignore, for the `strict` matcher",
        see="scoring.md#a-glossary",
        in_train_step=False,
    )
    matcher: str = _by_content(
        "strict",
        "the matcher behind the filter, the token weights, the BIO labels and JAENS lists",
        see="methods.md#entities",
        in_train_step=False,
    )
    prefix: str | None = _by_content(
        None, "text put before each document; empty for none", auto="the model's own", verbatim=True
    )
    max_source_length: int | Auto = _by_content(
        None,
        "where documents are cut, in tokens, the prefix among them; past the model's limit, they "
        "are read in chunks",
        auto="what `data.coverage` asks for, up to 16,000",
        low=8,
    )
    coverage: float = _by_content(
        0.95,
        "the share of training documents that the automatic cut fits; at 0 it is 1,024, or the "
        "model's usual limit if that is lower",
        high=1,
        see="methods.md#long-documents",
        in_train_step=False,
        earlier=0.0,
    )
    chunk: int | None = setting(
        None,
        "the encoder reads a longer document in overlapping chunks of so many tokens",
        auto="the model's usual limit, if the cut is automatic and past that, or past its limit",
        low=8,
        see="methods.md#long-documents",
    )
    chunk_overlap: int | None = setting(
        None, "the tokens that neighbouring chunks share", auto="an eighth of a chunk"
    )
    digits: bool | None = _by_content(
        None,
        "the model reads in digits the numbers that a document spells out",
        auto="on if the references write them so",
        see="methods.md#numbers-in-digits",
        in_train_step=False,
        earlier=False,
    )
    max_summary_length: int | None = _by_content(
        None,
        "the most tokens of a reference that are trained on",
        auto="the model's limit, or 256 with `data.cut_at_sentence` off",
        low=1,
    )
    cut_at_sentence: bool = _by_content(
        True,
        "cut a longer reference at a sentence's end, and not just at that token",
        in_train_step=False,
        earlier=False,
    )
    add_characters: bool = _by_content(
        True,
        "give the vocabulary the corpus's characters that it lacks, line ends among them",
        see="formats.md#added-characters",
        in_train_step=False,
        earlier=False,
    )
    drop_overlap: bool = _by_content(
        True,
        "leave out of train the rows whose document is in the validation or test file too",
        in_train_step=False,
        earlier=False,
    )
    filter_within_cut: bool | None = _by_content(
        None,
        "count as support only the part of the source that the model sees",
        auto="on, except in `factsum filter`, which has no model",
    )
    gap_sentences: float | None = _by_content(
        None,
        "the share of a document's sentences that become its target, for pre-training",
        low=1e-6,
        high=1,
        see="corpora.md#pre-training",
    )
    holdout_fraction: float = _by_content(
        0.05,
        "the share of train's distinct documents that fill each missing split; 5,000 at most",
        low=1e-6,
        high=0.5,
    )
    holdout_seed: int = _by_content(
        0,
        "the seed of that choice; it is apart from `seed`, so that all seeds share their splits",
        high=2**31,
    )

    def summary_limit(self, model_limit: int) -> int:
        """Returns the most tokens of a reference that are trained on."""
        return self.max_summary_length or (model_limit if self.cut_at_sentence else 256)

    @property
    def counts_figures(self) -> bool:
        """Says whether all figures count besides the entities of the recognisers' own types."""
        return self.figures and self.types is None and self.matcher == "strict"


@dataclass(frozen=True)
class OptimizerConfig(Generic[Auto]):
    learning_rate: float = setting(3e-5, "the peak learning rate", in_train_step=False)
    head_rate_factor: float = setting(
        10.0,
        "multiplies the rate of the BIO head's new weights, so that short runs train it; the "
        "paper's presets use 1",
    )
    warmup_steps: int | Auto = setting(
        None,
        "steps over which the rate rises linearly to its peak",
        auto="a tenth of the steps, 500 at most",
        in_train_step=False,
        sticky=True,
    )
    decay_steps: int | Auto = setting(
        None,
        "the rate falls linearly to 0 just after this step",
        auto="`steps`",
        low=1,
        in_train_step=False,
    )
    b1: float = setting(0.9, "Adam's decay of the first moment", high=1)
    b2: float = setting(0.999, "Adam's decay of the second moment", high=1)
    eps: float = setting(1e-8, "Adam's epsilon", low=1e-30)
    weight_decay: float = setting(0.01, "decoupled weight decay, as in AdamW")
    clip_norm: float = setting(0.1, "the gradient is clipped to this global norm", low=1e-30)
    max_norm: float | None = setting(
        None,
        "after each update, a unit's incoming weights are scaled back to at most this length",
        low=1e-30,
    )
    max_norm_layers: Literal["head", "encoder", "decoder", "all"] = setting(
        "head", "the layers that `max_norm` acts on"
    )


@dataclass(frozen=True)
class LoraConfig:
    rank: int = setting(
        0,
        "freeze the model, and train LoRA adapters of this rank; 0 trains all of the weights",
        high=4097,
        see="methods.md#lora",
    )
    alpha: float | None = setting(
        None,
        "an adapter's output is multiplied by this over the rank",
        auto="twice the rank",
        low=1e-6,
    )
    learning_rate: float | None = setting(
        None,
        "the peak learning rate of all that a LoRA run trains, the BIO head among it",
        auto="0.001, or `optimizer.learning_rate` if you or a preset set that",
        in_train_step=False,
        sticky=True,
    )


@dataclass(frozen=True)
class RegularizationConfig:
    label_smoothing: float = setting(0.1, "label smoothing of the token loss", high=1)
    dropout: float = setting(0.1, "dropout of embeddings, and of each sublayer's output", high=1)
    attention_dropout: float = setting(
        0.0, "dropout of attention weights, which most fused kernels lack", high=1
    )
    activation_dropout: float = setting(0.0, "dropout inside the feed-forward layers", high=1)


@dataclass(frozen=True)
class BatchConfig(Generic[Auto]):
    tokens: int | Auto = setting(
        None,
        "source positions in an update, rounded down to whole rows",
        auto="2,048 on a CPU, else 8,192 a device",
        low=8,
        sticky=True,
    )
    source_row: int | Auto = setting(
        None,
        "positions in a packed row of sources",
        auto="about 2,048 on a CPU, else 1,024",
        low=8,
        sticky=True,
    )
    target_row: int | Auto = setting(
        None,
        "positions in a packed row of targets; a batch with a longer target runs at twice the "
        "length, or four times, which compiles once more",
        auto="what packs the data most cheaply",
        low=4,
        sticky=True,
    )
    microbatch_tokens: int | Auto = _free(
        None,
        "source positions on one device at a time, with gradient accumulation beyond it. It is "
        "at least one row, so if memory runs out, lower this and then `batch.source_row`",
        auto="2,048 on a CPU, up to 8,192 on a TPU, and on a GPU as many as fit",
        low=8,
    )


@dataclass(frozen=True)
class MeshConfig:
    """These settings lay a step out on the devices. None of them changes what is computed."""

    data: int | None = _free(
        None,
        "devices for data parallelism",
        auto="the devices that the other two leave",
        low=1,
        see="scaling.md#the-mesh",
    )
    fsdp: int = _free(1, "devices that the weights are sharded among, by FSDP", low=1)
    tensor: int = _free(1, "devices for tensor parallelism", low=1)
    rematerialise: bool | None = _free(
        None,
        "run each layer again for its gradient, to save memory (gradient checkpointing)",
        auto="on with `mesh.fsdp`, or if a row of long documents would not fit without it",
    )
    scan_layers: bool | None = _free(
        None,
        "compile one layer, and scan it over the stack",
        auto="on with `mesh.fsdp` or `mesh.rematerialise`",
    )

    # FSDP needs rematerialisation and a scan, or it holds all layers' gathered weights at once.
    # Rematerialisation needs the scan, or XLA may recompute early and save nothing.

    @property
    def rematerialises(self) -> bool:
        return self.fsdp > 1 if self.rematerialise is None else self.rematerialise

    @property
    def scans_layers(self) -> bool:
        is_needed = self.rematerialises or self.fsdp > 1
        return is_needed if self.scan_layers is None else self.scan_layers


@dataclass(frozen=True)
class EvaluationConfig(Generic[Auto]):
    every: int | Auto = _not_in_train_step(
        None,
        "steps between validations; one also runs before the first step and after the last",
        auto="a quarter of the steps, from 25 to 1,000",
        low=1,
    )
    examples: int | Auto = _not_in_train_step(
        None,
        "the size of a fixed sample of the validation split",
        auto="16 to 2,000, by the run's size",
        low=1,
        sticky=True,
    )
    samples: int = _not_in_train_step(
        0,
        "how many summaries each validation writes to TensorBoard, with their unsupported names, "
        "their references and the start of their documents",
        high=101,
        see="scaling.md#watching-a-run",
    )
    filter: bool = _not_in_train_step(False, "filter validation and test too, as the paper does")
    best: Literal[
        "validation_loss",
        "bio_f1",
        "precision_source",
        "recall_target",
        "entity_f1",
        "rouge1",
        "last",  # This ends a resumed run's earlier choice, which None would keep.
        None,
    ] = _not_in_train_step(
        None,
        "the metric that chooses the best checkpoint",
        auto="`last`",
        see="scaling.md#the-best-checkpoint",
        sticky=True,
    )


@dataclass(frozen=True)
class SearchConfig(Generic[Auto]):
    """These settings steer beam search. Lengths count special tokens, as in transformers.

    Flags, a run and a pretrained model may each give some, and `resolve_search` combines them.
    """

    beams: int | Auto = _not_in_train_step(
        None,
        "the beam size; 1 is greedy search",
        auto="4",
        low=1,
        high=65,
        transformers="num_beams",
        fallback=1,
    )
    min_length: int | Auto = _not_in_train_step(
        None,
        "the shortest summary, in tokens, with the start token and other special ones",
        auto="none",
        sticky=True,
        transformers="min_length",
        fallback=0,
    )
    max_length: int | Auto = _not_in_train_step(
        None,
        "the longest summary, in tokens, with the start token and other special ones",
        auto="1.2 times the training summaries' 99th percentile",
        low=4,
        transformers="max_length",
        fallback=128,
    )
    length_penalty: float | Auto = _not_in_train_step(
        None,
        "higher favours longer summaries",
        auto="1",
        low=-10,
        high=10,
        transformers="length_penalty",
        fallback=1.0,
    )
    no_repeat_ngram: int | Auto = _not_in_train_step(
        None,
        "the size of n-gram that may not repeat; 0 turns blocking off",
        auto="3",
        transformers="no_repeat_ngram_size",
        fallback=0,
    )
    early_stopping: Literal[True, False, "never", None] = _not_in_train_step(
        None,
        "true stops as soon as there are as many finished summaries as beams, as in transformers",
        auto="false, or true with a `decoding.min_length`",
        transformers="early_stopping",
        fallback=False,
    )
    forced_first: int | None = _not_in_train_step(
        None,
        "the id of the first token, or -1 to force none",
        auto="`<s>`, if the model has one",
        low=-1,
        transformers="forced_bos_token_id",
    )
    forced_last: int | None = _not_in_train_step(
        None,
        "the id of the token that ends a summary at its limit, or -1 to force none",
        auto="`</s>`",
        low=-1,
        transformers="forced_eos_token_id",
    )
    entity_budget: int | Auto = _not_in_train_step(
        None,
        "the most tokens in a JAENS entity list",
        auto="the training lists' 99th percentile",
        fallback=0,
        only_for="jaens",
    )


@dataclass(frozen=True)
class DecodingConfig(SearchConfig):
    """Each of these is also a flag of `generate`, and a keyword of `Summarizer`."""

    batch_size: int | None = _not_in_train_step(
        None,
        "articles decoded at once",
        auto="on a CPU 32 / beams, from 4 to 16; else 32 a device, and up to 128 as a GPU's memory "
        "allows; fewer past 4,096 source tokens",
        low=1,
    )
    guard: bool | None = _not_in_train_step(
        None,
        "keep out names and figures that the document lacks",
        auto="off",
        see="generating.md#the-guard",
    )


@dataclass(frozen=True)
class Config(Generic[Auto]):
    """Holds the settings as the user asked for them."""

    model: str = _by_content(
        "facebook/bart-base",
        "a hub name with any `@REVISION`, a folder, or random weights: `tiny`, `scratch-small`, "
        "`scratch-base`, `scratch-large` or `scratch-3b`",
    )
    alpha: float = setting(
        0.0, "the BIO loss's weight; 0 is the same as no head", in_train_step=False
    )
    bio_head: Literal["dense", "diagonal"] = setting(
        "dense",
        "the BIO head's hidden layer: the paper's, or the tagger's recurrence",
        see="tagger.md#the-network",
    )
    filter: bool = setting(False, "train on the filtered references", in_train_step=False)
    repair: bool = setting(
        False,
        "train on repaired references: an unsupported name is shortened, or its phrase taken out, "
        "before any filtering",
        in_train_step=False,
        see="methods.md#repair",
    )
    mask: bool = setting(
        True,
        "take no loss on the tokens of the unsupported entities that are left, with `filter` off",
        earlier=False,
        in_train_step=False,
        see="methods.md#token-weights",
    )
    entity_weight: float = setting(
        2.5,
        "multiplies the loss on the tokens of supported entities",
        earlier=1.0,
        low=1e-6,
        in_train_step=False,
        see="methods.md#token-weights",
    )
    unlikelihood: float | Auto = setting(
        None,
        "the weight of the loss that pushes against names and figures which the source lacks",
        auto="8, or down to 1 if under a tenth of the references' entities are unsupported",
        sticky=True,
        earlier=0.0,
        in_train_step=False,
        see="methods.md#unlikelihood",
    )
    jaens: bool = setting(False, "write the entities before the summary")
    jaens_form: Literal["words", "paper", None] = setting(
        None,
        "`words` marks the list and the summary with plain words; `paper` has only a separator",
        auto="`words`, unless the prepared folder is of version 1",
        see="methods.md#jaens",
        sticky=True,
        earlier="paper",
    )
    seed: int = setting(
        0, "the seed of new weights, the shuffle and dropout", high=2**31, in_train_step=False
    )
    steps: int | Auto = _not_in_train_step(
        None, "the number of updates", auto="`epochs` of the data", low=1
    )
    epochs: float = _not_in_train_step(
        4.0, "used only if `steps` is not set, and ended early by `optimizer.decay_steps`", low=1e-6
    )
    precision: Literal["auto", "bfloat16", "float32", "int8"] = _free(
        "auto",
        "`bfloat16` is mixed precision: matmuls take bf16 operands, an accelerator keeps its "
        "activations in bf16, and weights and sums stay in f32. `auto` takes it, except on a CPU "
        "with no bf16 instructions, where `float32` is faster. `int8` is only for generating on "
        "a CPU",
    )
    log_every: int | Auto = _not_in_train_step(
        None, "steps between lines of the log", auto="1 on a CPU, else 10", low=1
    )
    checkpoint_every: int | Auto = _not_in_train_step(
        None, "steps between checkpoints", auto="100 on a CPU, else 1,000", low=1
    )
    keep_checkpoints: int = _not_in_train_step(
        2,
        "how many of the newest checkpoints are kept, besides the best",
        low=1,
        see="scaling.md#the-best-checkpoint",
    )
    profile: bool = _not_in_train_step(
        False,
        "trace three steps after the first two of this start, on host 0, into the run's "
        "`tensorboard/` folder",
    )
    wandb: str | None = _not_in_train_step(
        None,
        "send the log and the config to this Weights & Biases `PROJECT` or `ENTITY/PROJECT`",
        see="scaling.md#watching-a-run",
    )
    data: DataConfig[Auto] = DataConfig()
    optimizer: OptimizerConfig[Auto] = OptimizerConfig()
    lora: LoraConfig = LoraConfig()
    regularization: RegularizationConfig = RegularizationConfig()
    batch: BatchConfig[Auto] = BatchConfig()
    mesh: MeshConfig = MeshConfig()
    evaluation: EvaluationConfig[Auto] = EvaluationConfig()
    decoding: DecodingConfig = DecodingConfig()
    attention: Literal["auto", "plain", "cudnn", "whole_row_cudnn", "pallas"] = _free(
        "auto",
        "`auto` takes the fastest attention kernel that computes what the other settings ask for. "
        "A GPU's kernel that is named here is tried first",
        see="performance.md#attention",
    )
    deterministic: bool = _free(
        False,
        "on a GPU, train with XLA's `xla_gpu_deterministic_ops`, so that a run repeats bit for "
        "bit; it may be slower",
        see="scaling.md#stopping-and-resuming",
    )


SETTINGS = settings_of(Config)
# A prepared folder notes these data settings, but its records do not depend on them.
CHUNKING = ("chunk", "chunk_overlap")
# These settings can also be given when generating, by the last part of their keys.
GENERATION_FLAGS = {
    SETTINGS[key].name: key
    for key in (
        *settings_of(DecodingConfig, "decoding"),
        *("data.types", "data.glossary", "data.prefix", "data.max_source_length", "precision"),
        *(f"data.{name}" for name in CHUNKING),
    )
}
# Whatever was stored before these settings existed has these values for them.
EARLIER = {key: each.earlier for key, each in SETTINGS.items() if each.earlier is not None}
EARLIER_DATA = {SETTINGS[key].name: v for key, v in EARLIER.items() if key.startswith("data.")}


@dataclass(frozen=True)
class ResolvedConfig(Config[Resolved]):
    """Holds the settings that a run uses. Only the decoding settings may still be open."""

    @classmethod
    def of(cls, config: Config) -> Self:
        """Takes a config whose automatic settings have all been chosen, or raises ValueError."""
        for key, value in flatten(config).items():
            if value is None and SETTINGS[key].is_automatic and SETTINGS[key].group != "decoding":
                raise ValueError(f"it has no value for {key}")
        return cls(**{each.name: getattr(config, each.name) for each in fields(config)})
