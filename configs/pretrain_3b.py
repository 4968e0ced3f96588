"""`pretrain_large` with 2.9 billion weights, which are split over eight devices."""

import runpy

from ml_collections import ConfigDict

from factsum_jax.storage.paths import bundled


def get_config() -> ConfigDict:
    config = runpy.run_path(str(bundled("configs")["pretrain_large"]))["get_config"]()
    config.model = "scratch-3b"
    config.mesh.fsdp = 8
    config.optimizer.learning_rate = 1e-4
    return config
