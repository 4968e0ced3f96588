"""An `Architecture` holds a model's sizes. Each model family has a subclass."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.kernels.needs import AttentionNeeds
from factsum_jax.models.special_tokens import SpecialTokens
from factsum_jax.settings.registry import FAMILIES
from factsum_jax.settings.schema import LoraConfig

if TYPE_CHECKING:
    from flax import nnx

Tensors = dict[str, np.ndarray]  # Keyed by transformers' weight names.


class StackSizes(NamedTuple):
    """Gives the sizes of an encoder or a decoder, in any family."""

    layers: int
    heads: int
    inner: int  # heads * head_dim
    mlp: int
    gated: bool = False
    pre_norm: bool = False  # If True, the residual stream is kept in f32.


class CacheShape(NamedTuple):
    """Gives the sizes of one token's keys, or values, in the KV cache."""

    layers: int
    heads: int
    head_dim: int


class Lora(NamedTuple):
    rank: int
    alpha: float
    new_tokens: tuple[int, ...] = ()  # Ids whose embeddings are trained too.


@dataclass(frozen=True)
class Architecture:
    vocab: int
    width: int
    encoder_layers: int
    decoder_layers: int
    decoder_start: int  # The id that the decoder reads first.
    bio_head: bool = False
    diagonal_head: bool = False
    # Set only in training. For export and decoding, the adapters are merged into the weights.
    lora: Lora | None = field(default=None, repr=False, kw_only=True)

    # A family sets these, and overrides whatever raises NotImplementedError below.
    title: ClassVar[str]  # The family's name in messages.
    example: ClassVar[str]  # A hub model, whose tokenizer the family's random models use.
    special_tokens: ClassVar[SpecialTokens]
    transformers_sizes: ClassVar[Mapping[str, str]]  # Each size's key in a config.json.
    has_position_bias: ClassVar[bool] = False
    # If True, the weights decide `tied`, since transformers 5 saves even untied models as tied.
    may_be_untied: ClassVar[bool] = False

    @property
    def family(self) -> str:
        return next(name for name, kind in FAMILIES.items() if type(self) is kind)

    @property
    def stacks(self) -> tuple[StackSizes, StackSizes]:
        """Returns the encoder's sizes and the decoder's."""
        raise NotImplementedError

    @property
    def cache_shape(self) -> CacheShape:
        decoder = self.stacks[-1]
        return CacheShape(decoder.layers, decoder.heads, decoder.inner // decoder.heads)

    @property
    def attention_needs(self) -> AttentionNeeds:
        head_dims = frozenset(stack.inner // stack.heads for stack in self.stacks)
        return AttentionNeeds(head_dims, self.has_position_bias)

    @property
    def activation(self) -> str:
        """Names the feed-forward layers' activation, as transformers does."""
        raise NotImplementedError

    @property
    def max_positions(self) -> int:
        """Returns the most tokens that a source or a target may have."""
        raise NotImplementedError

    @property
    def usual_source(self) -> int:
        """Returns the length that the model was trained to read."""
        return self.max_positions

    @property
    def tied(self) -> bool:
        """Says whether the embedding table is also the output layer."""
        return True

    def build(self, rngs: "nnx.Rngs") -> "nnx.Module":
        """Builds the family's `Model` with random weights."""
        raise NotImplementedError

    @classmethod
    def read_config(cls, config: dict[str, Any]) -> Self:
        """Reads transformers' config.json. Raises ValueError for a model that we cannot run."""
        raise NotImplementedError

    def config_extras(self) -> dict[str, Any]:
        """Returns what a config.json needs besides the sizes."""
        raise NotImplementedError

    def weight_name(self, path: Sequence[object]) -> str:
        """Returns transformers' name for the parameter at this path."""
        raise NotImplementedError

    def after_reading(self, tensors: Tensors) -> Tensors:
        """Converts a checkpoint's tensors to our shapes, and to the names from `weight_name`."""
        return {name.removeprefix("model."): tensor for name, tensor in tensors.items()}

    def before_writing(self, tensors: Tensors) -> Tensors:
        """Undoes `after_reading`, for an export."""
        return tensors

    @classmethod
    def random_models(cls) -> Mapping[str, Self]:
        """Lists the named sizes that the `model` setting accepts, to train from random weights."""
        return {}

    @classmethod
    def known_sizes(cls) -> Mapping[str, Self]:
        """Lists the hub models that `factsum plan` can size offline, with `example`'s tokenizer."""
        return {}

    @property
    def padded_vocab(self) -> int:
        """Rounds `vocab` up to a multiple of 128, so that the embedding table shards evenly."""
        return -(-self.vocab // 128) * 128

    def with_head(self, kind: str) -> Self:
        """Returns the architecture with a BIO head, which is "dense" or "diagonal"."""
        return replace(self, bio_head=True, diagonal_head=kind == "diagonal")

    def with_lora(self, config: LoraConfig, new_tokens: Sequence[int] = ()) -> Self:
        lora = Lora(config.rank, config.alpha or 2.0 * config.rank, tuple(new_tokens))
        return replace(self, lora=lora if config.rank else None)

    @classmethod
    def sizes_in(cls, config: dict[str, Any]) -> dict[str, Any]:
        names = cls.transformers_sizes
        if missing := [key for key in names.values() if not isinstance(config.get(key), int)]:
            raise ValueError(f"gives no {missing[0]} in its config.json")
        return {ours: config[theirs] for ours, theirs in names.items()}


def dotted_name(path: Sequence[object], parts: Mapping[str, str]) -> str:
    """Joins a parameter's path with dots, translating it by `parts`. An empty part is left out."""
    leaves = dict.fromkeys(("table", "kernel", "scale"), "weight")
    return ".".join(filter(None, ({**leaves, **parts}.get(str(p), str(p)) for p in path)))


def to_stored(architecture: Architecture) -> dict[str, Any]:
    sizes = {name: value for name, value in asdict(architecture).items() if name != "lora"}
    return {"family": architecture.family, **sizes}


def stored_shape(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns the keys that a stored run must have, with their types. No default is safe."""
    types: dict[str, Any] = {each.name: each.type for each in fields(_family_of(stored))}
    return {name: kind for name, kind in types.items() if name not in ("diagonal_head", "lora")}


def from_stored(stored: dict[str, Any]) -> Architecture:
    family = _family_of(stored)
    return family(**{f.name: stored[f.name] for f in fields(family) if f.name in stored})


def _family_of(stored: dict[str, Any]) -> type[Architecture]:
    """Looks up a run's family. If none is stored, it is the first in `FAMILIES`."""
    if (family := stored.get("family", next(iter(FAMILIES)))) not in FAMILIES:
        raise InputError(f"The run's model is of an unknown family, {family!r}. Upgrade factsum.")
    return FAMILIES[family]
