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
_no_recompile = partial(setting, in_train_step=False)
_on_host = partial(_free, in_train_step=False)
_later_data = partial(_by_content, in_train_step=False, earlier=False)  # Off in older folders.


@dataclass(frozen=True)
class DataConfig(Generic[Auto]):
    """These settings act when a corpus is prepared or filtered."""

    recipe: str | None = _by_content(None, "a corpus's cleaning rules", see="methods.md#recipes")
    ner: str | tuple[str, ...] = _by_content(
        "en_core_web_sm",
        "one or more entity recognisers",
        takes_list=True,
        see="tagger.md#use-your-own-types",
    )
    types: str | tuple[str, ...] | None = _by_content(
        None, "the entity types that count", auto="the recognisers' defaults", takes_list=True
    )
    figures: bool = _later_data(
        True, "under `strict`, also count every figure, unless `data.types` is set"
    )
    clean: bool | None = _later_data(
        None,
        "strip a chat model's reasoning, lead-in and closing offer from references",
        auto="on, except in `factsum filter`",
        see="corpora.md#chat-models-answers-as-references",
    )
    glossary: str | None = _by_content(
        None,
        "a file of aliases and ignored terms, for `strict`",
        see="scoring.md#a-glossary",
        in_train_step=False,
    )
    matcher: str = _by_content(
        "strict",
        "the matcher for filtering, token weights, BIO labels and JAENS",
        see="methods.md#entities",
        in_train_step=False,
    )
    prefix: str | None = _by_content(
        None, "text before each document; empty for none", auto="the model's", verbatim=True
    )
    max_source_length: int | Auto = _by_content(
        None,
        "where documents are cut, in tokens, prefix included; past the model's limit they are "
        "chunked",
        auto="by `data.coverage`, up to 16,000",
        low=8,
    )
    coverage: float = _by_content(
        0.95,
        "the share of training documents that the automatic cut fits; 0 cuts at the model's usual "
        "limit, 1,024 at most",
        high=1,
        see="methods.md#long-documents",
        in_train_step=False,
        earlier=0.0,
    )
    chunk: int | None = setting(
        None,
        "the tokens per overlapping chunk of a long document",
        auto="the model's usual limit, if the cut is automatic and exceeds that, or exceeds the "
        "model's hard limit; otherwise none",
        low=8,
        see="methods.md#long-documents",
    )
    chunk_overlap: int | None = setting(
        None, "the tokens that neighbouring chunks share", auto="`data.chunk` / 8"
    )
    digits: bool | None = _later_data(
        None,
        "read spelled-out numbers as digits",
        auto="on if 5% of references have in digits a number that the document spells out",
        see="methods.md#numbers-in-digits",
    )
    max_summary_length: int | None = _by_content(
        None,
        "where references are cut, in tokens",
        auto="the model's limit; 256 without `data.cut_at_sentence`",
        low=1,
    )
    cut_at_sentence: bool = _later_data(True, "cut references at a sentence's end")
    add_characters: bool = _later_data(
        True,
        "add the corpus's missing characters and line ends to the vocabulary",
        see="formats.md#added-characters",
    )
    drop_overlap: bool = _later_data(
        True, "drop training documents that are also in validation or test"
    )
    filter_within_cut: bool | None = _by_content(
        None, "only text before the cut counts as support", auto="on, except in `factsum filter`"
    )
    gap_sentences: float | None = _by_content(
        None,
        "the share of sentences that become a pre-training target",
        low=1e-6,
        high=1,
        see="corpora.md#pre-training",
    )
    holdout_fraction: float = _by_content(
        0.05,
        "the share of distinct training documents for each missing split; 5,000 at most",
        low=1e-6,
        high=0.5,
    )
    holdout_seed: int = _by_content(
        0, "the seed of those splits, so that every `seed` shares them", high=2**31
    )

    def summary_limit(self, model_limit: int) -> int:
        """Returns the most tokens of a reference that are trained on."""
        return self.max_summary_length or (model_limit if self.cut_at_sentence else 256)

    @property
    def counts_figures(self) -> bool:
        """Says whether all figures count besides the entities of the recognisers' types."""
        return self.figures and self.types is None and self.matcher == "strict"


@dataclass(frozen=True)
class OptimizerConfig(Generic[Auto]):
    learning_rate: float = _no_recompile(3e-5, "the peak learning rate")
    head_rate_factor: float = setting(
        10.0, "multiplies the BIO head's learning rate, for short runs; the paper's presets use 1"
    )
    warmup_steps: int | Auto = _no_recompile(
        None, "steps of linear warm-up", auto="`steps` / 10, up to 500", sticky=True
    )
    decay_steps: int | Auto = _no_recompile(
        None, "the rate decays linearly to 0 just after this step", auto="`steps`", low=1
    )
    b1: float = setting(0.9, "Adam's first-moment decay", high=1)
    b2: float = setting(0.999, "Adam's second-moment decay", high=1)
    eps: float = setting(1e-8, "Adam's epsilon", low=1e-30)
    weight_decay: float = setting(0.01, "AdamW's weight decay")
    clip_norm: float = setting(0.1, "clips the gradient's global norm", low=1e-30)
    max_norm: float | None = setting(
        None, "bounds the norm of each unit's incoming weights", low=1e-30
    )
    max_norm_layers: Literal["head", "encoder", "decoder", "all"] = setting(
        "head", "where `max_norm` acts"
    )


@dataclass(frozen=True)
class LoraConfig:
    rank: int = setting(
        0, "the rank of LoRA's adapters; 0 trains all weights", high=4097, see="methods.md#lora"
    )
    alpha: float | None = setting(
        None, "adapters are scaled by this over the rank", auto="twice the rank", low=1e-6
    )
    learning_rate: float | None = _no_recompile(
        None,
        "the peak rate under LoRA, BIO head included",
        auto="0.001, or a given `optimizer.learning_rate`",
        sticky=True,
    )


@dataclass(frozen=True)
class RegularizationConfig:
    label_smoothing: float = setting(0.1, "label smoothing", high=1)
    dropout: float = setting(0.1, "dropout of embeddings and sublayer outputs", high=1)
    attention_dropout: float = setting(
        0.0, "dropout of attention weights, which most fused kernels lack", high=1
    )
    activation_dropout: float = setting(0.0, "dropout inside feed-forward layers", high=1)


@dataclass(frozen=True)
class BatchConfig(Generic[Auto]):
    tokens: int | Auto = setting(
        None,
        "source positions per update, rounded down to whole rows",
        auto="2,048 on CPU, else 8,192 per device",
        low=8,
        sticky=True,
    )
    source_row: int | Auto = setting(
        None,
        "source positions per packed row",
        auto="about 2,048 on CPU, else 1,024",
        low=8,
        sticky=True,
    )
    target_row: int | Auto = setting(
        None,
        "target positions per packed row; a longer target recompiles at two or four times that",
        auto="the cheapest packing",
        low=4,
        sticky=True,
    )
    microbatch_tokens: int | Auto = _free(
        None,
        "source positions per device per gradient accumulation step, at least one row; to save "
        "memory, lower this, then `batch.source_row`",
        auto="2,048 on CPU, up to 8,192 on TPU, what fits on GPU",
        low=8,
    )


@dataclass(frozen=True)
class MeshConfig:
    """These settings lay a step out on the devices. None of them changes what is computed."""

    data: int | None = _free(
        None,
        "devices for data parallelism",
        auto="all that FSDP and tensor parallelism leave",
        low=1,
        see="scaling.md#the-mesh",
    )
    fsdp: int = _free(1, "devices for FSDP", low=1)
    tensor: int = _free(1, "devices for tensor parallelism", low=1)
    rematerialise: bool | None = _free(
        None, "gradient checkpointing", auto="on with `mesh.fsdp`, or if a long row needs it"
    )
    scan_layers: bool | None = _free(
        None, "compile one layer and scan it", auto="on with `mesh.fsdp` or `mesh.rematerialise`"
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
    every: int | Auto = _on_host(
        None,
        "steps between validations; one also runs at the start and at the end",
        auto="`steps` / 4, from 25 to 1,000",
        low=1,
    )
    examples: int | Auto = _on_host(
        None,
        "the size of the fixed validation sample",
        auto="16 to 2,000, by run size",
        low=1,
        sticky=True,
    )
    samples: int = _on_host(
        0,
        "how many summaries each validation shows in TensorBoard",
        high=101,
        see="scaling.md#watching-a-run",
    )
    filter: bool = _on_host(False, "filter validation and test too, as the paper does")
    best: Literal[
        "validation_loss",
        "bio_f1",
        "precision_source",
        "recall_target",
        "entity_f1",
        "rouge1",
        "last",  # This ends a resumed run's earlier choice, which None would keep.
        None,
    ] = _on_host(
        None,
        "the metric that picks the best checkpoint",
        auto="`last`",
        see="scaling.md#the-best-checkpoint",
        sticky=True,
    )


@dataclass(frozen=True)
class SearchConfig(Generic[Auto]):
    """These settings steer beam search. Lengths count special tokens, as in transformers.

    Flags, a run and a pretrained model may each give some, and `resolve_search` combines them.
    """

    beams: int | Auto = _on_host(
        None,
        "the beam size; 1 is greedy search",
        auto="4",
        low=1,
        high=65,
        transformers="num_beams",
        fallback=1,
    )
    min_length: int | Auto = _on_host(
        None,
        "the shortest summary, in tokens, special ones included",
        auto="none",
        sticky=True,
        transformers="min_length",
        fallback=0,
    )
    max_length: int | Auto = _on_host(
        None,
        "the longest summary, in tokens, special ones included",
        auto="1.2 times the references' 99th percentile",
        low=4,
        transformers="max_length",
        fallback=128,
    )
    length_penalty: float | Auto = _on_host(
        None,
        "higher favours longer summaries",
        auto="1",
        low=-10,
        high=10,
        transformers="length_penalty",
        fallback=1.0,
    )
    no_repeat_ngram: int | Auto = _on_host(
        None,
        "blocks repeated n-grams of this size; 0 is off",
        auto="3",
        transformers="no_repeat_ngram_size",
        fallback=0,
    )
    early_stopping: Literal[True, False, "never", None] = _on_host(
        None,
        "as in transformers: true stops once `beams` summaries are finished",
        auto="true only with `decoding.min_length`",
        transformers="early_stopping",
        fallback=False,
    )
    forced_first: int | None = _on_host(
        None,
        "the first token's id; -1 forces none",
        auto="`<s>`, if any",
        low=-1,
        transformers="forced_bos_token_id",
    )
    forced_last: int | None = _on_host(
        None,
        "the token id forced at the length limit; -1 forces none",
        auto="`</s>`",
        low=-1,
        transformers="forced_eos_token_id",
    )
    entity_budget: int | Auto = _on_host(
        None,
        "the most tokens in a JAENS entity list",
        auto="the training lists' 99th percentile",
        fallback=0,
        only_for="jaens",
    )


@dataclass(frozen=True)
class DecodingConfig(SearchConfig):
    """Each of these is also a flag of `generate`, and a keyword of `Summarizer`."""

    batch_size: int | None = _on_host(
        None,
        "articles decoded at once, by all of a host's workers",
        auto="for each worker, on CPU 32 / beams, from 4 to 16; else 32, or up to 128 if GPU "
        "memory allows; fewer past 4,096 source tokens",
        low=1,
    )
    guard: bool | None = _on_host(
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
    alpha: float = _no_recompile(0.0, "the BIO loss's weight; 0 turns it off")
    bio_head: Literal["dense", "diagonal"] = setting(
        "dense",
        "the BIO head's hidden layer: the paper's, or the tagger's recurrence",
        see="tagger.md#the-network",
    )
    filter: bool = _no_recompile(False, "train on filtered references")
    repair: bool = _no_recompile(
        False,
        "shorten or remove the references' unsupported names, before any filtering",
        see="methods.md#repair",
    )
    mask: bool = _no_recompile(
        True,
        "take no loss on the tokens of unsupported entities, which remain with `filter` off",
        earlier=False,
        see="methods.md#token-weights",
    )
    entity_weight: float = _no_recompile(
        2.5,
        "multiplies the loss on supported entities' tokens",
        earlier=1.0,
        low=1e-6,
        see="methods.md#token-weights",
    )
    unlikelihood: float | Auto = _no_recompile(
        None,
        "the weight of the loss against names and figures that the source lacks",
        auto="8; down to 1 if under 10% of reference entities are unsupported",
        sticky=True,
        earlier=0.0,
        see="methods.md#unlikelihood",
    )
    jaens: bool = setting(False, "write the entities before the summary")
    jaens_form: Literal["words", "paper", None] = setting(
        None,
        "what marks the list: plain words, or the paper's separator",
        auto="`words`; `paper` on version 1 data",
        see="methods.md#jaens",
        sticky=True,
        earlier="paper",
    )
    seed: int = _no_recompile(0, "seeds new weights, shuffling and dropout", high=2**31)
    steps: int | Auto = _on_host(None, "the number of updates", auto="by `epochs`", low=1)
    epochs: float = _on_host(
        4.0, "used if `steps` is not set; capped by `optimizer.decay_steps`", low=1e-6
    )
    precision: Literal["auto", "bfloat16", "float32", "int8"] = _free(
        "auto",
        "`bfloat16` is for matmuls and an accelerator's activations, with f32 weights and sums. "
        "`auto` takes it unless a CPU lacks bf16. `int8` is only for generating on a CPU",
    )
    log_every: int | Auto = _on_host(
        None, "steps between log lines", auto="1 on CPU, else 10", low=1
    )
    checkpoint_every: int | Auto = _on_host(
        None, "steps between checkpoints", auto="100 on CPU, else 1,000", low=1
    )
    keep_checkpoints: int = _on_host(
        2,
        "how many recent checkpoints to keep, besides the best",
        low=1,
        see="scaling.md#the-best-checkpoint",
    )
    profile: bool = _on_host(
        False, "trace the third to fifth steps after starting or resuming, on host 0"
    )
    wandb: str | None = _on_host(
        None,
        "log to this Weights & Biases `PROJECT` or `ENTITY/PROJECT`",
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
        "the attention kernel to try first; `auto` takes the fastest that suits the settings",
        see="performance.md#attention",
    )
    deterministic: bool = _free(
        False,
        "bit-for-bit GPU training by `xla_gpu_deterministic_ops`; may be slower",
        see="scaling.md#stopping-and-resuming",
    )


SETTINGS = settings_of(Config)
# A prepared folder notes these data settings, but its records do not depend on them.
CHUNKING = ("chunk", "chunk_overlap")
# `generate` takes these settings as flags, named by the last part of their keys.
GENERATION_FLAGS = {
    SETTINGS[key].name: key
    for key in (
        *settings_of(DecodingConfig, "decoding"),
        *("data.types", "data.glossary", "data.prefix", "data.max_source_length", "precision"),
        *(f"data.{name}" for name in CHUNKING),
    )
}
# A folder that predates one of these settings has this value for it.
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
