"""The whole command for one article, from start to exit, beside the same job in transformers."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import parser, report
from factsum_jax.corpus.reader import read_rows

_TRANSFORMERS = """
import json, sys, transformers
name, document = sys.argv[1], json.load(open(sys.argv[2]))["document"]
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, use_safetensors=True)
cut = model.config.max_position_embeddings
source = tokenizer([document], truncation=True, max_length=cut, return_tensors="pt")
print(tokenizer.decode(model.generate(**source)[0], skip_special_tokens=True))
"""


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="facebook/bart-large-cnn", help="a BART")
    flags.add_argument("--rounds", type=int, default=3, help="after the first, which is cold")
    given = flags.parse_args()
    document = next(iter(read_rows(given.data / "cnndm" / "test.jsonl.gz"))).fields["document"]
    with tempfile.TemporaryDirectory() as scratch:
        rows, out = Path(scratch, "article.jsonl"), Path(scratch, "summary.jsonl")
        rows.write_text(json.dumps({"document": document}), "utf-8")
        ours = "-m", "factsum_jax", "generate", rows, "--model", given.model, "--out", out
        commands = {"factsum": ours, "transformers": ("-c", _TRANSFORMERS, given.model, rows)}
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(scratch, "compiled"))}
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(1 + given.rounds):
            out.unlink(missing_ok=True)
            for name, words in commands.items():
                start, command = time.perf_counter(), [sys.executable, *map(str, words)]
                subprocess.run(command, env=environment, check=True, capture_output=True)
                seconds[name].append(time.perf_counter() - start)
    ratio = min(seconds["transformers"][1:]) / min(seconds["factsum"][1:])
    report({"ratio": ratio, "seconds": seconds}, given.json)


if __name__ == "__main__":
    main()
