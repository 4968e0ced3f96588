"""Private. Pretrained models come in and go out here: the hub, tokenizers and weights."""
