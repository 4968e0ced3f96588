"""Gives a run's weights: those that it starts from, and those of a checkpoint.

Under LoRA a checkpoint has only what was trained, and the rest are the first weights.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
from flax import nnx

from factsum_jax.console.errors import InputError
from factsum_jax.distributed.mesh import data_mesh, replicated
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.build import abstract_model, random_params
from factsum_jax.models.lora import split_trained, start_from
from factsum_jax.pretrained.hub import repository
from factsum_jax.pretrained.model import PretrainedModel, find_model
from factsum_jax.pretrained.tokenizer import load_tokenizer
from factsum_jax.pretrained.weights import initial_params, start_characters, start_new_tokens
from factsum_jax.records.target_format import format_of
from factsum_jax.runs import checkpoints
from factsum_jax.runs.folder import RunFolder
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config
from factsum_jax.storage import offline


def first_weights(model: PretrainedModel, architecture: Architecture, config: Config) -> nnx.State:
    """Reads the model's weights, and adds the BIO head, any new tokens and any adapters."""
    files, vocab, special = model.weight_files(), model.architecture.vocab, model.tokenizer.special
    params = initial_params(replace(architecture, lora=None), files, config.seed, vocab)
    if files:
        target_format, characters = format_of(config, special), special.new_characters
        if format_of(updated(Config(), model.exported()), special) != target_format:
            start_new_tokens(params, vocab, target_format.new_tokens, target_format.new_tokens_like)
        elif characters:  # They push the trained separator to a higher id, so copy its row.
            for token in target_format.new_tokens:
                start_new_tokens(params, token, [token], token - len(characters))
        start_characters(params, vocab, {c: model.tokenizer.relatives(c) for c in characters})
    if architecture.lora is None:
        return params
    new = _trained_params(architecture, jax.random.key(config.seed))
    return start_from(params, new, architecture.lora)


def weights_at(folder: RunFolder, step: int) -> tuple[Architecture, nnx.State]:
    """Reads all of a run's weights at a step, on this host, with any adapters not yet merged."""
    config, architecture = folder.config(), folder.architecture()
    frozen: nnx.State = nnx.State({})
    if config.lora.rank:
        tokenizer = load_tokenizer(folder.path, architecture.special_tokens)
        base = replace(base_model(folder), characters=tokenizer.characters)
        new_tokens = format_of(config, base.tokenizer.special).new_rows
        architecture = architecture.with_lora(config.lora, new_tokens)
        frozen = split_trained(first_weights(base, architecture, config), architecture.lora)[1]
    like = split_trained(abstract_model(architecture)[1], architecture.lora)[0]
    device = replicated(data_mesh(jax.local_devices()[:1]))
    like = jax.tree.map(lambda x: x.update(sharding=device), like)
    return architecture, nnx.merge_state(frozen, checkpoints.restore_params(folder, step, like))


def base_model(folder: RunFolder) -> PretrainedModel:
    """Returns the base model with the same weights as in training, or raises an InputError.

    A folder is looked for at its recorded path, and then at the path that the config gives.
    """
    saved, faults = folder.description(), []
    identity, commit, name = saved["inputs"]["model"], saved.get("commit"), folder.config().model
    for place in dict.fromkeys([str(folder.base or name), name]):
        try:
            if folder.base and not Path(offline.local_path(place)).is_dir():
                raise InputError(f"{place} is missing.")  # The hub must not be asked for it.
            model = at_commit(find_model(place), commit)
            model.weight_files()
            if commit or model.identity() == identity:
                return model
            faults.append(f"{place} has changed: it was {identity}, and is {model.identity()}.")
        except InputError as error:
            faults.append(str(error))
    raise InputError(
        f"{folder.path} holds only LoRA adapters, and needs its base model, {name}. {faults[0]} "
        "Put that model back. If it has moved, repeat the run's training command with "
        "--config.model at its new place."
    )


def at_commit(model: PretrainedModel, commit: str | None) -> PretrainedModel:
    """Goes back to the hub's commit that a run began from, if the model's branch has moved on."""
    if commit is None or model.commit == commit:
        return model
    return find_model(f"{repository(model.name)}@{commit}")


@partial(jax.jit, static_argnums=0)
def _trained_params(architecture: Architecture, key: jax.Array) -> nnx.State:
    """Initialises the trained weights. Under jit, the frozen ones are never computed."""
    return split_trained(random_params(architecture, key), architecture.lora)[0]
