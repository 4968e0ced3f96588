"""Private. The networks live here as Flax NNX modules: a file for each family, and shared layers.

Annotations use these axis names: `batch` (packed rows), `length`, `source` and `target` (positions
in a row), `queries`, `keys`, `beams`, `embed`, `heads`, `head_dim`, `mlp` and `vocab`.
"""
