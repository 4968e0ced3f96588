"""Nan et al. 2021 on Newsroom: bart-large with the filter and the BIO head."""

from ml_collections import ConfigDict

from factsum_jax import default_config


def get_config() -> ConfigDict:
    config = default_config("paper")
    config.model = "facebook/bart-large"
    config.alpha = 0.3
    config.epochs = 4
    config.data.recipe = "newsroom"
    config.batch.tokens = 32_768
    config.optimizer.head_rate_factor = 1
    config.optimizer.warmup_steps = 500
    config.decoding.beams = 1
    config.decoding.min_length = 10
    config.decoding.max_length = 140
    config.decoding.length_penalty = 1.0
    config.decoding.no_repeat_ngram = 0
    return config
