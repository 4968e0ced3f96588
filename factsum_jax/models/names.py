"""The name that transformers gives each of our parameters."""

from collections.abc import Sequence

from factsum_jax.models.architecture import Architecture, T5Config

_LEAVES = {"table": "weight", "kernel": "weight", "scale": "weight"}
_BART = _LEAVES | {
    "embedding": "shared",
    "positions": "embed_positions",
    "norm": "layernorm_embedding",
    "attention": "self_attn",
    "attention_norm": "self_attn_layer_norm",
    "cross": "encoder_attn",
    "cross_norm": "encoder_attn_layer_norm",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "out": "out_proj",
    "mlp": "",
    "up": "fc1",
    "down": "fc2",
    "mlp_norm": "final_layer_norm",
    "logit_bias": "final_logits_bias",
}
_T5 = _LEAVES | {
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


def published_name(config: Architecture, path: Sequence[object]) -> str:
    """Without the "model." that BART's names start with in some files."""
    parts = _BART
    if isinstance(config, T5Config):
        last = "layer.2" if path[0] == "decoder" else "layer.1"
        parts = _T5 | {
            "mlp": f"{last}.DenseReluDense",
            "mlp_norm": f"{last}.layer_norm",
            "up": "wi_0" if config.gated else "wi",
        }
    return ".".join(filter(None, (parts.get(str(part), str(part)) for part in path)))
