"""mT5 (Xue et al. 2021) is T5 version 1.1 with a vocabulary for 101 languages."""

from dataclasses import dataclass
from typing import Any, Self

from factsum_jax.models.families.t5 import T5Config
from factsum_jax.models.special_tokens import SpecialTokens


@dataclass(frozen=True)
class Mt5Config(T5Config):
    """Describes the mT5 family. A published one has an output layer of its own."""

    usual_source: int = 1024

    title = "mT5"
    example = "google/mt5-small"
    # Its sentinels are pieces of the `spiece.model`, and begin with a space.
    special_tokens = SpecialTokens(
        "Unigram",
        "T5Tokenizer",
        masks=("▁<extra_id_0>", "<extra_id_0>"),
        pattern=r"<(/?s|pad|unk)>|▁?<extra_id_\d+>",
        transformers_options=(("extra_ids", 0),),
    )
    output_scale = 1.0
    may_be_untied = True

    @classmethod
    def read_config(cls, config: dict[str, Any]) -> Self:
        defaults = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
        return super().read_config(defaults | config)

    def config_extras(self) -> dict[str, Any]:
        return super().config_extras() | {"architectures": ["MT5ForConditionalGeneration"]}
