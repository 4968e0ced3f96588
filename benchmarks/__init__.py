"""Speed, memory and accuracy, measured beside a peer in the same run. See docs/benchmarks.md."""

from pathlib import Path

# This lets `python -m benchmarks.NAME` find NAME in any of these folders.
_GROUPS = "training", "generation", "scoring", "tagging", "methods", "timing"
__path__ += [str(Path(__file__).with_name(group)) for group in _GROUPS]
