"""bart-base's sizes from random weights, on gap sentences made from text with no summaries."""

from ml_collections import ConfigDict

from factsum_jax import default_config


def get_config() -> ConfigDict:
    config = default_config("paper")
    config.model = "scratch-base"
    config.steps = 500_000
    config.data.gap_sentences = 0.3
    config.data.max_source_length = 512
    config.data.filter_within_cut = True  # A name beyond the cut is one that the model must invent.
    config.batch.tokens = 131_072
    config.optimizer.learning_rate = 4e-4
    config.optimizer.head_rate_factor = 1
    config.optimizer.warmup_steps = 10_000
    config.optimizer.b2 = 0.98
    config.optimizer.eps = 1e-6
    config.regularization.label_smoothing = 0
    return config
