"""`factsum export`: a run as a Hugging Face folder."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
from safetensors.numpy import save_file

from factsum_jax.decoding.loading import Opened, open_run
from factsum_jax.decoding.settings import NAMES
from factsum_jax.errors import InputError
from factsum_jax.files import is_vacant, sha256, staged_folder, write_json
from factsum_jax.models.architecture import to_published
from factsum_jax.models.published import EXPORTED, FORMAT, VERSION
from factsum_jax.models.tokenizer import SEPARATOR
from factsum_jax.models.weights import published_tensors
from factsum_jax.paths import AnyPath, as_path, local_path
from factsum_jax.runs.folder import RunFolder

_CARD = Path(__file__).with_name("model_card.md")


def export(model: AnyPath, *, out: AnyPath) -> dict[str, Any]:
    """Writes a run's best checkpoint, or else its last, to a new or empty folder or an export."""
    folder, out = RunFolder(as_path(model)), local_path(out)
    if not folder.exists():
        raise InputError(
            f"{model} is not a run: it has no run.json. Name one that factsum trained."
        )
    if not is_vacant(out) and not (out / EXPORTED).is_file():
        raise InputError(f"{out} holds something else. Choose a new or empty folder.")
    run, step = open_run(folder), folder.chosen_step()
    tensors = published_tensors(run.architecture, run.read_params())
    with staged_folder(out, EXPORTED) as staging:
        weights = staging / "model.safetensors"
        save_file(tensors, weights, metadata={"format": "pt"})
        run.tokenizer.save(staging / "tokenizer.json", with_separator=run.config.jaens)
        for name, content in _descriptions(run).items():
            write_json(staging / name, content)
        weights.chmod((staging / EXPORTED).stat().st_mode)  # The library makes it private.
        result = {"step": step, "sha256": sha256(weights)}
        card = jinja2.Template(
            _CARD.read_text(),
            trim_blocks=True,
            keep_trailing_newline=True,
            undefined=jinja2.StrictUndefined,
        ).render(
            **result,
            config=run.config,
            base=folder.description()["inputs"]["model"],
            prefix=json.dumps(run.config.data.prefix) if run.config.data.prefix else "",
            separator=SEPARATOR,
        )
        (staging / "README.md").write_text(card, "utf-8")
    return result


def _descriptions(run: Opened) -> dict[str, Any]:
    tokenizer, search, config = run.tokenizer, run.search, run.config
    ids = {"bos_token_id": tokenizer.bos, "eos_token_id": tokenizer.eos}
    ids |= {"pad_token_id": tokenizer.pad, "decoder_start_token_id": search.start}
    generation = {theirs: getattr(search, ours) for ours, theirs in NAMES.items()}
    generation["bad_words_ids"] = [[token] for token in search.barred] or None
    if config.jaens:  # Its limits would count the list, and its blocking would ban the names in it.
        generation |= {"max_length": search.room, "no_repeat_ngram_size": 0}
    decoding = asdict(config.decoding) if config.jaens else {"guard": config.decoding.guard}
    if search.beams == 1:  # transformers refuses to save these again with greedy search.
        decoding |= {name: generation.pop(name) for name in ("early_stopping", "length_penalty")}
    model = to_published(run.architecture) | ids | {"forced_eos_token_id": None}
    if config.data.prefix:
        model["task_specific_params"] = {"summarization": {"prefix": config.data.prefix}}
    data = {k: getattr(config.data, k) for k in ("recipe", "ner", "types", "max_source_length")}
    return {
        "config.json": model,
        "generation_config.json": {k: v for k, v in (ids | generation).items() if v is not None},
        "tokenizer_config.json": {
            "tokenizer_class": "T5Tokenizer" if tokenizer.bos is None else "BartTokenizer",
            "model_max_length": config.data.max_source_length,
            "clean_up_tokenization_spaces": False,
        },
        EXPORTED: {
            "format": FORMAT,
            "version": VERSION,
            "config": {"jaens": config.jaens, "data": data, "decoding": decoding},
        },
    }
