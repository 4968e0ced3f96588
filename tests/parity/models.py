"""Small random models, made and saved by transformers."""

from functools import partial

import torch
import transformers

from tests.helpers import write_spiece, write_t5_tokenizer, write_tokenizer

VOCAB = 600


def random_bart(folder, seed=0, kind="Bart", **changes):
    torch.manual_seed(seed)
    sizes = {"vocab_size": VOCAB, "d_model": 32, "max_position_embeddings": 256, "init_std": 0.2}
    sizes |= {"encoder_layers": 2, "encoder_attention_heads": 4, "encoder_ffn_dim": 160}
    sizes |= {"decoder_layers": 3, "decoder_attention_heads": 2, "decoder_ffn_dim": 48}
    theirs = _new_model(kind, sizes | changes)
    with torch.no_grad():
        for tensor in (*theirs.parameters(), theirs.final_logits_bias):
            if tensor.squeeze().ndim == 1:  # Zeros and ones would hide a swapped name.
                tensor += 0.1 * torch.randn_like(tensor)
        # So that beams end at many lengths.
        theirs.final_logits_bias[0, theirs.config.eos_token_id] += 2.5
    theirs.save_pretrained(folder)
    write_tokenizer(folder, VOCAB) if kind == "Bart" else write_spiece(folder, "pegasus")
    return theirs.eval()


def random_t5(folder, seed=0, kind="T5", **changes):
    torch.manual_seed(seed)
    sizes = {"vocab_size": VOCAB, "d_model": 32, "d_kv": 12, "d_ff": 48, "num_heads": 4}
    sizes |= {"num_layers": 2, "num_decoder_layers": 3, "decoder_start_token_id": 0}
    theirs = _new_model(kind, sizes | changes)
    if not changes.get("tie_word_embeddings", True):
        theirs.lm_head.weight = torch.nn.Parameter(torch.empty_like(theirs.lm_head.weight))
    with torch.no_grad():
        for name, tensor in theirs.named_parameters():
            spread = 1.0 if "relative" in name else 0.2
            tensor.copy_(spread * torch.randn_like(tensor) + (tensor.ndim == 1))
        theirs.lm_head.weight[1] *= 2.5  # So that beams end at many lengths.
    theirs.save_pretrained(folder)
    write_t5_tokenizer(folder) if kind == "T5" else write_spiece(folder, "mt5")
    return theirs.eval()


def _new_model(kind, sizes):
    config = getattr(transformers, f"{kind}Config")(**sizes)
    return getattr(transformers, f"{kind}ForConditionalGeneration")(config)


random_pegasus = partial(
    random_bart, kind="Pegasus", scale_embedding=True, activation_function="relu"
)
random_mt5 = partial(random_t5, kind="MT5", tie_word_embeddings=False)
random_distilbart = partial(random_bart, encoder_layers=4, decoder_layers=1)
