"""Files and models that several tests build."""

import html
import json
import re
import socket
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np
import tokenizers

from factsum_jax.models.build import abstract_model

ROOT = Path(__file__).parent.parent
SAMPLE = {
    s: ROOT / "factsum_jax" / "sample" / f"{s}.jsonl" for s in ("train", "validation", "test")
}

# Small models take far longer to compile than to run. XLA aborts on a flag that it has dropped.
QUICK_XLA = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    QUICK_XLA += " --xla_cpu_use_fusion_emitters=false"


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


# These have characters that T5's vocabulary lacks, or that its normaliser changes.
ODD_PAIRS = [
    ("Begoña Núñez has left the council of Logroño.", "Begoña Núñez has left."),
    ("The dose is 25 µg, in 2¼ cups of water.", "Take 25 µg in 2¼ cups."),
    ("Fog came. Fares of <¥300 were refunded.", "Today:\n\n- Fog\n  - Fares of <¥300"),
    ("Bjørn runs the ferry.", '{"person": "Bjørn"}'),
    ("The plot has 10³ m² of land.", "It has 10³ m²…"),
]


def odd_corpus(folder):
    """Writes `ODD_PAIRS` as three splits, each with characters of its own."""
    rows = [{"document": document, "summary": summary} for document, summary in ODD_PAIRS]
    splits = {"train": rows[:3], "validation": rows[3:4], "test": rows[4:]}
    return {split: write_rows(folder / f"{split}.jsonl", own) for split, own in splits.items()}


def flagged(document, marked):
    """Checks a summary less its «guillemets», and puts them around what is flagged."""
    import factsum_jax

    summary = marked.replace("«", "").replace("»", "")
    for entity in reversed(factsum_jax.check(document, summary).unsupported):
        summary = f"{summary[: entity.start]}«{entity.text}»{summary[entity.end :]}"
    return summary


def write_tokenizer(folder, size=600):
    texts = [text for row in read_rows(SAMPLE["train"]) for text in row.values()]
    bpe = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    bpe.train_from_iterator(texts, size, special_tokens=specials, show_progress=False)
    bpe.save(str(folder / "tokenizer.json"))


def published_tensors(vocab, width=16, layers=2, positions=128):
    """Random weights, named and shaped as in transformers' BartModel."""
    shapes = {"shared.weight": (vocab, width)}
    for stack in "encoder", "decoder":
        shapes[f"{stack}.embed_positions.weight"] = (positions + 2, width)
        modules = {f"{stack}.layernorm_embedding": (width,)}
        for layer in (f"{stack}.layers.{index}" for index in range(layers)):
            for attention in ["self_attn", "encoder_attn"][: 1 + (stack == "decoder")]:
                for part in "q", "k", "v", "out":
                    modules[f"{layer}.{attention}.{part}_proj"] = (width, width)
                modules[f"{layer}.{attention}_layer_norm"] = (width,)
            modules[f"{layer}.fc1"] = (2 * width, width)
            modules[f"{layer}.fc2"] = (width, 2 * width)
            modules[f"{layer}.final_layer_norm"] = (width,)
        for name, shape in modules.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.RandomState(0)
    return {
        name: (0.1 * random.randn(*shape) + name.endswith(("norm.weight", "embedding.weight")))
        .astype(np.float16)  # Values that survive any format.
        .astype(np.float32)
        for name, shape in shapes.items()
    }


def write_model(folder, vocab=600, weights=True, layers=2, **changes):
    from safetensors.numpy import save_file

    folder.mkdir(exist_ok=True)
    write_tokenizer(folder, vocab)
    config = {"model_type": "bart", "vocab_size": vocab, "d_model": 16}
    config |= {"max_position_embeddings": 128, "decoder_start_token_id": 2}
    for stack in "encoder", "decoder":
        config |= {f"{stack}_layers": layers, f"{stack}_attention_heads": 2}
        config |= {f"{stack}_ffn_dim": 32}
    (folder / "config.json").write_text(json.dumps(config | changes))
    if weights:
        save_file(published_tensors(vocab, layers=layers), folder / "model.safetensors")
    return folder


def write_t5_tokenizer(folder):
    """Every character of the sample, and its commonest words."""
    text = " ".join(text for row in read_rows(SAMPLE["train"]) for text in row.values())
    words = [f"▁{word}" for word, _ in Counter(re.findall(r"\w+", text)).most_common(400)]
    pieces = ["<pad>", "</s>", "<unk>", "▁", *sorted({*text, "|", ":"} - {" "}), *words]
    pieces += [f"<extra_id_{number}>" for number in reversed(range(100))]
    model = tokenizers.models.Unigram([(piece, -1.0) for piece in pieces], 2)
    tokenizers.Tokenizer(model).save(str(folder / "tokenizer.json"))


def write_spiece(folder, family, byte_fallback=False):
    """Trains a SentencePiece model on the sample, with the pieces that the family publishes."""
    import sentencepiece

    texts = [text for row in read_rows(SAMPLE["train"]) for text in row.values()]
    own = {"pegasus": ["<n>"], "mt5": [f"▁<extra_id_{n}>" for n in (2, 1, 0)]}[family]
    with open(folder / "spiece.model", "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*texts, "Entities: | Summary"]), model_writer=file,
            vocab_size=490, byte_fallback=byte_fallback,
            user_defined_symbols=own, character_coverage=1.0, num_threads=1,
            pad_id=0, eos_id=1, unk_id=2, bos_id=-1, minloglevel=2,
        )  # fmt: skip


def write_random_weights(folder, config):
    """Writes a config.json and weights. The parity tests hold their names to transformers'."""
    import jax
    from safetensors.numpy import save_file

    from factsum_jax.pretrained import weights
    from factsum_jax.pretrained.config_json import from_transformers

    (folder / "config.json").write_text(json.dumps(config))
    architecture, random = from_transformers(config, "model"), np.random.RandomState(0)
    params = jax.tree.map(
        lambda x: (0.2 * random.randn(*x.shape) + (x.ndim == 1)).astype(np.float32),
        abstract_model(architecture)[1],
    )
    save_file(weights.transformers_tensors(architecture, params), folder / "model.safetensors")
    return folder


def write_t5(folder, **changes):
    """A small Flan-T5 with random weights."""
    folder.mkdir(exist_ok=True)
    write_t5_tokenizer(folder)
    config = {"model_type": "t5", "vocab_size": 600, "d_model": 16, "d_kv": 12, "d_ff": 32}
    config |= {"num_layers": 2, "num_heads": 2, "n_positions": 128}
    config |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    config |= {"task_specific_params": {"summarization": {"prefix": "sum up: "}}} | changes
    return write_random_weights(folder, config)


def write_family(folder, family, byte_fallback=False, **changes):
    """A small PEGASUS or mT5 with random weights, and a `spiece.model` as its only tokenizer."""
    folder.mkdir(exist_ok=True)
    write_spiece(folder, family, byte_fallback)
    config = {"model_type": family, "vocab_size": 600, "d_model": 16}
    if family == "mt5":
        config |= {"d_kv": 12, "d_ff": 32, "num_layers": 1, "num_heads": 2, "n_positions": 128}
    else:
        config |= {"max_position_embeddings": 128, "scale_embedding": True}
        for stack in "encoder", "decoder":
            config |= {f"{stack}_layers": 1, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 32}
    return write_random_weights(folder, config | changes)


def random_examples(sizes, vocab, seed=0):
    from factsum_jax.records.batches import TrainingExample

    random = np.random.RandomState(seed)
    return [
        TrainingExample(
            random.randint(4, vocab, source).tolist(),
            [-1, *random.randint(0, 3, source - 2).tolist(), -1],
            random.randint(4, vocab, target).tolist(),
            1,
        )
        for source, target in sizes
    ]


# Goes before a command that must stay on this machine, and ends it at its first try to leave.
STAY_LOCAL = """
import os, sys
def stay_local(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        if isinstance(address, tuple) and address[0] not in ALLOWED:
            print("tried to reach", address, file=sys.stderr, flush=True)
            os._exit(99)
sys.addaudithook(stay_local)
"""


def command(*words, allowed=("127.0.0.1",), first=""):
    """`factsum` in a process of its own, which may connect only to the `allowed` addresses."""
    main = "import factsum_jax.cli.main as m; sys.exit(m.main())"
    program = f"ALLOWED = {allowed!r}\n{STAY_LOCAL}\n{first}\n{main}"
    return [sys.executable, "-c", program, *map(str, words)]


NO_TIMINGS = dict.fromkeys(["tokens_per_second", "flops_per_second", "utilisation"], 0)


def outcome(folder):
    """All of a run's log but its timings, and every bit of its weights."""
    import jax

    from factsum_jax.decoding.loading import open_model

    lines = [line | NO_TIMINGS for line in read_rows(folder / "metrics.jsonl")]
    weights = jax.tree.leaves(open_model(str(folder)).read_params())
    return lines, [np.asarray(x).tobytes() for x in weights]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def text_of(path):
    """The words of a page, without its style, its script and its tags."""
    body = re.sub(r"(?s)<(script|style).*?</\1>", "", path.read_text())
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())
