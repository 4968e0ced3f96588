"""The sizes of a BART or a T5, and their names in a Hugging Face `config.json`."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

from factsum_jax.console.errors import InputError

_ACTIVATIONS = ("gelu", "gelu_new", "relu")
_CURE = "Choose a checkpoint such as facebook/bart-base or google/flan-t5-base."


class StackSizes(NamedTuple):
    """An encoder's or a decoder's, in terms that hold for both families."""

    layers: int
    heads: int
    inner: int  # The width of all heads together.
    mlp: int
    gated: bool = False


@dataclass(frozen=True)
class _Shared:
    vocab: int
    width: int
    encoder_layers: int
    decoder_layers: int
    decoder_start: int  # The id that the decoder reads first.
    bio_head: bool = False
    diagonal_head: bool = False

    @property
    def padded_vocab(self) -> int:
        """Rows in the embedding table: a multiple of 128, which divides over any usual mesh."""
        return -(-self.vocab // 128) * 128

    def with_head(self, kind: str) -> Self:
        """As it is trained: with a BIO head, which is dense or diagonal."""
        return replace(self, bio_head=True, diagonal_head=kind == "diagonal")


@dataclass(frozen=True)
class BartConfig(_Shared):
    """The defaults are those of bart-base."""

    vocab: int = 50265
    width: int = 768
    encoder_layers: int = 6
    decoder_layers: int = 6
    decoder_start: int = 2
    encoder_heads: int = 12
    decoder_heads: int = 12
    encoder_mlp: int = 3072
    decoder_mlp: int = 3072
    max_positions: int = 1024
    activation: str = "gelu"
    scale_embedding: bool = False

    family: ClassVar = "bart"
    sizes: ClassVar = {
        "vocab": "vocab_size",
        "width": "d_model",
        "encoder_layers": "encoder_layers",
        "decoder_layers": "decoder_layers",
        "encoder_heads": "encoder_attention_heads",
        "decoder_heads": "decoder_attention_heads",
        "encoder_mlp": "encoder_ffn_dim",
        "decoder_mlp": "decoder_ffn_dim",
        "max_positions": "max_position_embeddings",
    }

    @property
    def usual_source(self) -> int:
        """Where a source is cut unless the user says otherwise."""
        return self.max_positions

    @property
    def stacks(self) -> tuple[StackSizes, StackSizes]:
        return (
            StackSizes(self.encoder_layers, self.encoder_heads, self.width, self.encoder_mlp),
            StackSizes(self.decoder_layers, self.decoder_heads, self.width, self.decoder_mlp),
        )

    @classmethod
    def read(cls, published: dict[str, Any], name: str) -> "BartConfig":
        if not published.get("tie_word_embeddings", True):
            raise InputError(f"{name} has an untied output layer, which is not supported. {_CURE}")
        return cls(
            **_sizes(cls.sizes, published, name),
            activation=_activation(published.get("activation_function", "gelu"), name),
            scale_embedding=published.get("scale_embedding", False),
            decoder_start=published.get("decoder_start_token_id", cls.decoder_start),
        )

    def published(self) -> dict[str, Any]:
        return {
            "architectures": ["BartForConditionalGeneration"],
            "activation_function": self.activation,
            "scale_embedding": self.scale_embedding,
        }


@dataclass(frozen=True)
class T5Config(_Shared):
    """The defaults are those of t5-small."""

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
    tied: bool = True  # Whether the embedding, scaled down, is also the output layer.
    epsilon: float = 1e-6

    family: ClassVar = "t5"
    max_positions: ClassVar = 4096  # Our limit, for memory's sake. Relative positions have none.
    sizes: ClassVar = {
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
        each = self.heads, self.heads * self.head_dim, self.mlp, self.gated
        return StackSizes(self.encoder_layers, *each), StackSizes(self.decoder_layers, *each)

    @classmethod
    def read(cls, published: dict[str, Any], name: str) -> "T5Config":
        optional = {cls.sizes[key]: getattr(cls, key) for key in ("buckets", "max_distance")}
        optional |= {"num_decoder_layers": published.get("num_layers"), "n_positions": 512}
        kind = published.get("feed_forward_proj", "relu")
        activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
        return cls(
            **_sizes(cls.sizes, optional | published, name),
            activation=_activation(published.get("dense_act_fn", activation), name),
            gated=kind.startswith("gated-"),
            # transformers 5 saves every T5 as tied, and tells the two kinds apart by the scale.
            tied=published.get("scale_decoder_outputs", published.get("tie_word_embeddings", True)),
            epsilon=published.get("layer_norm_epsilon", cls.epsilon),
            decoder_start=published.get("decoder_start_token_id", cls.decoder_start),
        )

    def published(self) -> dict[str, Any]:
        is_v1_1 = self.gated and self.activation == "gelu_new"
        kind = "gated-gelu" if is_v1_1 else "gated-" * self.gated + self.activation
        return {
            "architectures": ["T5ForConditionalGeneration"],
            "feed_forward_proj": kind,
            "dense_act_fn": self.activation,
            "tie_word_embeddings": self.tied,
            "layer_norm_epsilon": self.epsilon,
        }


Architecture = BartConfig | T5Config
_FAMILIES: dict[Any, type[Architecture]] = {"bart": BartConfig, "t5": T5Config}


def from_published(published: dict[str, Any], name: str) -> Architecture:
    """Reads a `config.json`, and refuses whatever our models would compute wrongly."""
    if (kind := published.get("model_type")) not in list(_FAMILIES):
        raise InputError(
            f"{name} is a model of type {kind!r}, and only BART and T5 are supported. {_CURE}"
        )
    return _FAMILIES[kind].read({k: v for k, v in published.items() if v is not None}, name)


def to_published(architecture: Architecture) -> dict[str, Any]:
    return {
        "model_type": architecture.family,
        "is_encoder_decoder": True,
        "decoder_start_token_id": architecture.decoder_start,
        **{theirs: getattr(architecture, ours) for ours, theirs in architecture.sizes.items()},
        **architecture.published(),
    }


def to_stored(architecture: Architecture) -> dict[str, Any]:
    return {"family": architecture.family, **asdict(architecture)}


def stored_shape(stored: dict[str, Any]) -> dict[str, Any]:
    """Gives the keys and types that `from_stored` needs. A default would make another model."""
    types: dict[str, Any] = {field.name: field.type for field in fields(_family_of(stored))}
    return {name: kind for name, kind in types.items() if name != "diagonal_head"}


def from_stored(stored: dict[str, Any]) -> Architecture:
    family = _family_of(stored)
    return family(**{f.name: stored[f.name] for f in fields(family) if f.name in stored})


def _family_of(stored: dict[str, Any]) -> type[Architecture]:
    """A run that names no family is a BART."""
    if (family := stored.get("family", "bart")) not in list(_FAMILIES):
        raise InputError(f"The run's model is of an unknown family, {family!r}. Upgrade factsum.")
    return _FAMILIES[family]


def _sizes(names: dict[str, str], published: dict[str, Any], name: str) -> dict[str, Any]:
    if missing := [key for key in names.values() if not isinstance(published.get(key), int)]:
        raise InputError(f"{name}: config.json gives no {missing[0]}. {_CURE}")
    return {ours: published[theirs] for ours, theirs in names.items()}


def _activation(activation: str, name: str) -> str:
    if activation not in _ACTIVATIONS:
        raise InputError(f"{name} uses the unsupported activation {activation!r}. {_CURE}")
    return activation
