#!/usr/bin/env bash
# Installs the wheel with no pins, and runs the main job from outside the checkout.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv env
env/bin/python -m pip wheel --quiet --no-deps "$root"
env/bin/python -m pip install --quiet --no-compile factsum-*.whl
env/bin/python --version
env/bin/python -m pip list | grep -E '^(jax|flax|optax|orbax-checkpoint|spacy) '

env/bin/factsum run --config tiny --out run
env/bin/factsum export --model run --out export
env/bin/factsum generate run/outputs.jsonl --model export --guard --out guarded.jsonl
env/bin/factsum score run/outputs.jsonl guarded.jsonl --report report.html
