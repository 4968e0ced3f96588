"""Where a CPU's training step spends its time, from the profiler's trace of each operation."""

import re
import tempfile
from collections import Counter
from pathlib import Path

import jax

from benchmarks.harness import parser, report
from benchmarks.training.train import corpus_lengths
from benchmarks.training.train_ours import warmed_up

_STEPS = 3
# For an operation's line in the compiled program. The first that matches names its part.
_PARTS = {
    "matmuls with weights": r"^(ynn_fusion|dot)\S* = \w+\[\d+,\d+\]",
    "attention's matmuls": r"^(ynn_fusion|dot)",
    "the rest of the encoder's attention": r"jit\(_(forward|backward)\)",
    "copies and transposes": r"^\S*(copy|transpose)",
    "the optimiser": r'op_name="jit\(train_step\)/(?!jvp|transpose)',
    "norms, activations, dropout and the loss": "",
}


def parts_by_name(program: str) -> dict[str, str]:
    """Loops and branches are left out: their time is that of the operations in them."""
    lines = re.findall(r"^ +(?:ROOT )?%(\S+ = .*)", program, re.MULTILINE)
    return {
        line.split()[0]: next(part for part, rule in _PARTS.items() if re.search(rule, line))
        for line in lines
        if not re.search(r" (while|conditional|call)\(", line)
    }


def seconds_by_part(trace: Path, parts: dict[str, str]) -> dict[str, float]:
    """Operations that are under way together share that time equally."""
    host = jax.profiler.ProfileData.from_file(str(trace)).find_plane_with_name("/host:CPU")
    assert host is not None
    events = sorted((e.start_ns, e.name) for line in host.lines for e in line.events)
    running: set[str] = set()
    seconds, before = dict.fromkeys(_PARTS, 0.0), 0.0
    for now, name in events:
        for part, count in Counter(map(parts.__getitem__, running)).items():
            seconds[part] += (now - before) / 1e9 * count / len(running)
        running, before = (running | {name} & parts.keys()) - {name.partition("end: ")[2]}, now
    return seconds


def main() -> None:
    given, model = parser(__doc__).parse_args(), "facebook/bart-base"
    trainer, state, batches = warmed_up(
        model, corpus_lengths(given.data / "xsum", model)[0], _STEPS, {}
    )
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            for step, rows in enumerate(batches, 2):
                state, _ = jax.block_until_ready(trainer.update(state, rows, step))
        parts = parts_by_name(trainer.compiled().as_text() or "")
        seconds = seconds_by_part(next(Path(folder).rglob("*.xplane.pb")), parts)
    total = sum(seconds.values())
    shares = {part: spent / total for part, spent in seconds.items()}
    report({"seconds_per_step": total / _STEPS, "shares": shares}, given.json)


if __name__ == "__main__":
    main()
