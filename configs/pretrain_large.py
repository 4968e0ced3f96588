"""`pretrain_base` at bart-large's sizes."""

import runpy

from ml_collections import ConfigDict

from factsum_jax.storage.paths import bundled


def get_config() -> ConfigDict:
    config = runpy.run_path(str(bundled("configs")["pretrain_base"]))["get_config"]()
    config.model = "scratch-large"
    config.batch.tokens = 1_048_576
    config.optimizer.learning_rate = 3e-4
    return config
