"""Finds the model that a LoRA run began from, whose frozen weights no checkpoint holds."""

from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.pretrained.hub import repository
from factsum_jax.pretrained.model import PretrainedModel, find_model
from factsum_jax.runs.folder import RunFolder
from factsum_jax.storage import offline


def base_model(folder: RunFolder) -> PretrainedModel:
    """Returns the base model with the same weights as in training, or raises an InputError.

    A folder is looked for at its recorded path, and then at the path that the config gives.
    """
    saved, faults = folder.description(), []
    identity, commit, name = saved["inputs"]["model"], saved.get("commit"), folder.config().model
    for place in dict.fromkeys([str(folder.base or name), name]):
        try:
            if folder.base and not Path(offline.own(place)).is_dir():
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
