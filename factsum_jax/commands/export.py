"""`factsum export`: a run as a Hugging Face folder."""

from dataclasses import asdict
from itertools import chain, count
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from factsum_jax.commands.model_card import CARD, digest, is_edited, one_pass_length, render_card
from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.decoding.generation_config import generation_config
from factsum_jax.decoding.loading import OpenedModel, open_run
from factsum_jax.decoding.search.settings import SEARCH_SETTINGS, SearchSettings, resolve_search
from factsum_jax.entities.glossary import KEPT_GLOSSARY
from factsum_jax.kernels.startup import without_accelerators
from factsum_jax.models.architecture import Tensors
from factsum_jax.pretrained.config_json import to_transformers
from factsum_jax.pretrained.custom_files import without_paths
from factsum_jax.pretrained.model import ADAPTER, EXPORTED, FORMAT, VERSION
from factsum_jax.pretrained.peft_adapter import adapter_config, adapter_tensors
from factsum_jax.pretrained.weights import transformers_tensors
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.kept_glossary import kept_terms
from factsum_jax.runs.weights import base_model, weights_at
from factsum_jax.settings.registry import TARGET_FORMATS
from factsum_jax.settings.schema import CHUNKING
from factsum_jax.storage.files import is_half_moved, is_vacant, sha256, staged_folder, write_json
from factsum_jax.storage.json_files import read_json
from factsum_jax.storage.paths import AnyPath, as_path, local_path


@without_accelerators()
def export(model: AnyPath, *, out: AnyPath, adapter: bool = False) -> dict[str, Any]:
    """Writes a run's best checkpoint, or else its last, to a new or empty folder or an export.

    LoRA's adapters are merged into the weights. With `adapter` they are written alone, for PEFT.
    """
    folder, out = RunFolder(as_path(model)), local_path(out)
    if not folder.exists():
        raise InputError(
            f"{model} is not a run: it has no run.json. Name one that factsum trained."
        )
    if not (is_vacant(out) or (out / EXPORTED).is_file() or is_half_moved(out, EXPORTED)):
        raise InputError(f"{out} holds something else. Choose a new or empty folder.")
    if folder.base and out.resolve() == folder.base:
        raise InputError(f"{out} is the base model that {model} needs. Choose another folder.")
    if (out / ("config.json" if adapter else ADAPTER)).exists():
        kind = "a whole model" if adapter else "an adapter"
        raise InputError(f"{out} holds {kind}, which would be loaded instead. Choose a new folder.")
    _check_glossary_is_unedited(folder, out)
    run, step = open_run(folder), folder.chosen_step()
    search = resolve_search(run.defaults, run.architecture, run.config.decoding)
    target_format = search.target_format
    descriptions = _descriptions(run, search)
    if adapter:
        del descriptions["config.json"]
        tensors, descriptions[ADAPTER] = _adapter(folder, step)
    else:
        tensors = transformers_tensors(run.architecture, run.read_params())
    with staged_folder(out, EXPORTED) as staging:
        weights = staging / ("adapter_model.safetensors" if adapter else "model.safetensors")
        save_file(tensors, weights, metadata={"format": "pt"})
        run.tokenizer.save(
            staging / "tokenizer.json", with_separator=bool(target_format.new_tokens)
        )
        weights.chmod((staging / "tokenizer.json").stat().st_mode)  # safetensors makes it private.
        result: dict[str, Any] = {"step": step, "sha256": sha256(weights)}
        text = target_format.card_text(search)
        card = render_card(run, text, folder.description(), adapter, **result)
        (staging / _card_name(out, card)).write_bytes(card)
        exported = descriptions.pop(EXPORTED) | {"card_sha256": digest(card)}
        exported |= _carry_glossary(folder, out, staging)
        for name, content in *descriptions.items(), (EXPORTED, exported):
            write_json(staging / name, content)
    return result


def _adapter(folder: RunFolder, step: int) -> tuple[Tensors, dict[str, Any]]:
    """Returns an adapter's weights and its config."""
    if not folder.config().lora.rank:
        raise InputError(f"{folder.path} was trained without lora.rank, so it has no adapter.")
    if (base := base_model(folder)).is_random:
        raise InputError(f"PEFT could not load the random model {base.name}. Leave out --adapter.")
    architecture, params = weights_at(folder, step)
    tensors = adapter_tensors(architecture, params)
    return tensors, adapter_config(architecture, tensors, base)


def _check_glossary_is_unedited(folder: RunFolder, out: Path) -> None:
    if not (kept := out / KEPT_GLOSSARY).is_file() or (terms := kept_terms(folder)) is None:
        return
    if sha256(kept) not in (_recorded_hash(out, "glossary_sha256"), digest(terms)):
        raise InputError(
            f"{kept} has been edited, and the run's glossary would replace it. Move it away, or "
            "choose another folder."
        )


def _carry_glossary(folder: RunFolder, out: Path, staging: Path) -> dict[str, str]:
    """Stages the terms of a run's glossary, and returns what `factsum.json` notes of them."""
    kept = out / KEPT_GLOSSARY
    if kept.is_file() and sha256(kept) == _recorded_hash(out, "glossary_sha256"):
        kept.unlink()  # It is an earlier export's, and may be of another run.
    if (terms := kept_terms(folder)) is None:
        if name := folder.config().data.glossary:
            log.warning(
                f"The run's glossary, {name}, is missing here or has changed. The guard will "
                f"refuse this export until you save that file as {kept}, or pass --glossary."
            )
        return {}
    (staging / KEPT_GLOSSARY).write_bytes(terms)
    log.info(f"{kept} holds your glossary's terms, for the guard. Delete it if they are private.")
    return {"glossary_sha256": digest(terms)}


def _recorded_hash(out: Path, key: str) -> str | None:
    """Returns a hash that an earlier export into this folder recorded."""
    return read_json(out / EXPORTED).get(key) if (out / EXPORTED).is_file() else None


def _card_name(out: Path, card: bytes) -> str:
    """Chooses the first name that holds no edited card, and removes unedited earlier cards."""
    written = _recorded_hash(out, "card_sha256")
    names = chain([CARD, "README.new.md"], (f"README.new-{number}.md" for number in count(2)))
    name = next(name for name in names if not is_edited(out / name, written, card))
    for earlier in out.glob("README.new*.md"):
        if not is_edited(earlier, written, card):
            earlier.unlink()
    if name != CARD:
        log.warning(f"{out / CARD} has been edited, so it stays. These weights' card is {name}.")
    return name


def _descriptions(run: OpenedModel, search: SearchSettings) -> dict[str, Any]:
    """Returns the export's JSON files by their names."""
    tokenizer, config = run.tokenizer, run.config
    ids = {"bos_token_id": tokenizer.bos, "eos_token_id": tokenizer.eos}
    ids |= {"pad_token_id": tokenizer.pad, "decoder_start_token_id": search.start}
    generation = generation_config(search)
    # factsum.json keeps the settings that generation_config.json cannot give back.
    lost = [name for name, s in SEARCH_SETTINGS.items() if not (s.transformers or s.only_for)]
    decoding = asdict(config.decoding)
    if not search.target_format.has_preamble:
        decoding = {name: decoding[name] for name in ("guard", *lost)}
    if search.min_length and not run.forces_min_length:  # transformers would pad short sources.
        decoding["min_length"], generation["min_length"] = search.min_length, 0
    if search.beams == 1:  # transformers refuses to save these again with greedy search.
        decoding |= {name: generation.pop(name) for name in ("early_stopping", "length_penalty")}
    model = to_transformers(run.architecture) | ids | {"forced_eos_token_id": None}
    if config.data.prefix:
        model["task_specific_params"] = {"summarization": {"prefix": config.data.prefix}}
    data = {k: getattr(config.data, k) for k in ("recipe", "ner", "types", "max_source_length")}
    data |= {k: v for k in ("glossary", *CHUNKING) if (v := getattr(config.data, k)) is not None}
    data |= {"digits": True} if config.data.digits else {}
    formats = {name: getattr(config, name) for name in TARGET_FORMATS}
    formats |= {"jaens_form": config.jaens_form} if config.jaens else {}
    return {
        "config.json": model,
        "generation_config.json": {k: v for k, v in (ids | generation).items() if v is not None},
        "tokenizer_config.json": {
            "model_max_length": one_pass_length(config.data),
            "clean_up_tokenization_spaces": False,
            **tokenizer.transformers_config,
        },
        EXPORTED: {
            "format": FORMAT,
            "version": VERSION,
            "config": {**formats, "data": without_paths(data), "decoding": decoding},
            "forces_min_length": run.forces_min_length,
        },
    }
