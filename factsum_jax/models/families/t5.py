"""T5 (Raffel et al. 2020) is a pre-norm encoder-decoder with relative positions and no biases.

Version 1.1 and Flan-T5 gate the feed-forward layers, and have an output layer of their own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.dropout import dropout
from factsum_jax.models.architecture import Architecture, StackSizes, dotted_name
from factsum_jax.models.attention import Attention, Context
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.layers import Embedding, FeedForward, RmsNorm, States, residual
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Stack
from factsum_jax.models.special_tokens import SpecialTokens

# Maps each part of our parameters' paths to transformers' name.
_WEIGHT_NAMES = {
    "embedding": "shared",
    "head": "lm_head",
    "relative": "block.0.layer.0.SelfAttention.relative_attention_bias",
    "layers": "block",
    "norm": "final_layer_norm",
    "attention": "layer.0.SelfAttention",
    "attention_norm": "layer.0.layer_norm",
    "cross": "layer.1.EncDecAttention",
    "cross_norm": "layer.1.layer_norm",
    "query": "q",
    "key": "k",
    "value": "v",
    "out": "o",
    "linear": "wi_1",
    "down": "wo",
}
_SENTINELS = tuple(f"<extra_id_{number}>" for number in reversed(range(100)))


@dataclass(frozen=True)
class T5Config(Architecture):
    """The default sizes are those of t5-small."""

    vocab: int = 32128
    width: int = 512
    encoder_layers: int = 6
    decoder_layers: int = 6
    decoder_start: int = 0
    heads: int = 8
    head_dim: int = 64
    mlp: int = 2048
    buckets: int = 32
    max_distance: int = 128
    usual_source: int = 512
    activation: str = "relu"
    gated: bool = False
    tied: bool = True
    epsilon: float = 1e-6

    title = "T5"
    example = "google/flan-t5-base"
    special_tokens = SpecialTokens(
        "Unigram",
        "T5Tokenizer",
        masks=("<mask>", "<extra_id_0>"),
        pattern=r"<(/?s|pad|unk|mask|extra_id_\d+)>",
        sentinels=_SENTINELS,
    )
    has_position_bias = True
    max_positions = 4096  # Our limit, to bound memory. Relative positions impose none.
    transformers_sizes: ClassVar = {
        "vocab": "vocab_size",
        "width": "d_model",
        "encoder_layers": "num_layers",
        "decoder_layers": "num_decoder_layers",
        "heads": "num_heads",
        "head_dim": "d_kv",
        "mlp": "d_ff",
        "buckets": "relative_attention_num_buckets",
        "max_distance": "relative_attention_max_distance",
        "usual_source": "n_positions",
    }

    @property
    def stacks(self) -> tuple[StackSizes, StackSizes]:
        each = self.heads, self.heads * self.head_dim, self.mlp, self.gated, True
        return StackSizes(self.encoder_layers, *each), StackSizes(self.decoder_layers, *each)

    @property
    def output_scale(self) -> float:
        return self.width**-0.5 if self.tied else 1.0

    def build(self, rngs: nnx.Rngs) -> "T5":
        return T5(self, rngs)

    @classmethod
    def read_config(cls, config: dict[str, Any]) -> Self:
        optional = ("buckets", "max_distance", "usual_source")
        defaults = {cls.transformers_sizes[size]: getattr(cls, size) for size in optional}
        defaults["num_decoder_layers"] = config.get("num_layers")
        kind = config.get("feed_forward_proj", "relu")
        activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
        return cls(
            **cls.sizes_in(defaults | config),
            activation=config.get("dense_act_fn", activation),
            gated=kind.startswith("gated-"),
            # Prefer `scale_decoder_outputs`, because transformers 5 saves every T5 as tied.
            tied=config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)),
            epsilon=config.get("layer_norm_epsilon", cls.epsilon),
            decoder_start=config.get("decoder_start_token_id", cls.decoder_start),
        )

    def config_extras(self) -> dict[str, Any]:
        is_v1_1 = self.gated and self.activation == "gelu_new"
        kind = "gated-gelu" if is_v1_1 else "gated-" * self.gated + self.activation
        return {
            "architectures": ["T5ForConditionalGeneration"],
            "feed_forward_proj": kind,
            "dense_act_fn": self.activation,
            "tie_word_embeddings": self.tied,
            "layer_norm_epsilon": self.epsilon,
        }

    def weight_name(self, path: Sequence[object]) -> str:
        last = "layer.2" if path[0] == "decoder" else "layer.1"
        feed_forward = {
            "mlp": f"{last}.DenseReluDense",
            "mlp_norm": f"{last}.layer_norm",
            "up": "wi_0" if self.gated else "wi",
        }
        return dotted_name(path, _WEIGHT_NAMES | feed_forward)


def bucket_of(distances: Array, buckets: int, max_distance: int, causal: bool) -> Array:
    """Maps each distance from a query to a key to its row in the table of position biases.

    Half of the buckets hold one distance each, and the others widen up to `max_distance`. An
    encoder has a set of buckets for the keys on each side of the query.
    """
    count = buckets if causal else buckets // 2
    exact, steps = count // 2, np.arange(max_distance + 1, dtype=np.float32)
    widening = np.log(np.maximum(steps / exact, 1)) / np.float32(math.log(max_distance / exact))
    table = np.minimum(steps, exact).astype(int) + (widening * (count - exact)).astype(int)
    bucket = jnp.take(np.minimum(table, count - 1), jnp.abs(distances), mode="clip")
    return jnp.where(distances > 0, 0 if causal else bucket + count, bucket)


def _attention(config: T5Config, rngs: nnx.Rngs) -> Attention:
    return Attention(config.width, config.heads, config.head_dim, rngs, bias=False, scaled=False)


class _T5Layer(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        self.attention_norm = RmsNorm(config.width, config.epsilon)
        self.attention = _attention(config, rngs)
        self.mlp_norm = RmsNorm(config.width, config.epsilon)
        self.mlp = FeedForward(
            config.width, config.mlp, config.activation, rngs, bias=False, gated=config.gated
        )


class T5EncoderLayer(_T5Layer):
    def __call__(self, x: States, context: Context, mode: Mode) -> States:
        modes = mode.split(4)
        x = residual(x, self.attention(self.attention_norm(x, mode), context, modes[0]), modes[1])
        return residual(x, self.mlp(self.mlp_norm(x, mode), modes[2]), modes[3])


class T5DecoderLayer(_T5Layer):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        self.cross_norm = RmsNorm(config.width, config.epsilon)
        self.cross = _attention(config, rngs)

    def __call__(
        self, x: States, self_context: Context, cross_context: Context, mode: Mode
    ) -> tuple[States, Any]:
        first, others = mode.split(2)
        modes = others.split(5)
        attended, cache = self.attention.attend(self.attention_norm(x, mode), self_context, first)
        x = residual(x, attended, modes[0])
        x = residual(x, self.cross(self.cross_norm(x, mode), cross_context, modes[1]), modes[2])
        return residual(x, self.mlp(self.mlp_norm(x, mode), modes[3]), modes[4]), cache


class T5Stack(Stack):
    def __init__(self, config: T5Config, layers: list[Any], causal: bool, rngs: nnx.Rngs) -> None:
        self.relative = Embedding(config.buckets, config.heads, ("buckets", "heads"), rngs)
        self.layers = nnx.List(layers)
        self.norm = RmsNorm(config.width, config.epsilon)
        self.max_distance, self.causal = config.max_distance, causal

    def before_layers(
        self, embedded: States, positions: Int[Array, "batch length"], mode: Mode
    ) -> States:
        return dropout(embedded, mode.seeds, mode.dropout)

    def after_layers(self, x: States, mode: Mode) -> States:
        return dropout(self.norm(x, mode), mode.seeds, mode.dropout)

    def position_bias(self, distances: Int[Array, "... n"]) -> Float[Array, "... heads n"]:
        buckets = len(self.relative.table[...])
        return self.relative(bucket_of(distances, buckets, self.max_distance, self.causal)).mT


class T5(EncoderDecoder):
    config: T5Config

    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        self.config = config
        sizes = config.padded_vocab, config.width, ("vocab", "embed")
        self.embedding = Embedding(*sizes, rngs)
        self.head = None if config.tied else Embedding(*sizes, rngs)
        encoder = [T5EncoderLayer(config, rngs) for _ in range(config.encoder_layers)]
        decoder = [T5DecoderLayer(config, rngs) for _ in range(config.decoder_layers)]
        self.encoder = T5Stack(config, encoder, False, rngs)
        self.decoder = T5Stack(config, decoder, True, rngs)

    def unembed(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        if self.head is None:
            return self.embedding.logits(x * self.config.output_scale, mode)
        return self.head.logits(x, mode)
