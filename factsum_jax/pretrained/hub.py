"""Fetches a model's files from the Hugging Face hub. `NAME@REVISION` pins it to a revision."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors

from factsum_jax.console.errors import InputError, causes, disk_full_error, first_line
from factsum_jax.console.progress import Bar, log
from factsum_jax.storage.files import write_json
from factsum_jax.storage.json_files import read_json

_CONVERTER, _CONVERSION = "SFconvertbot", "Adding `safetensors` variant of this model"


def repository(name: str) -> str:
    """Returns the name without its revision."""
    return name.partition("@")[0]


def snapshot(name: str, patterns: list[str], commit: str | None = None) -> Path:
    """Fetches the files that match, and returns their folder, which is named after the commit."""
    try:
        return _download(repository(name), commit or name.partition("@")[2] or None, *patterns)
    except Exception as error:  # The hub's errors and its HTTP client's have no common base.
        if disk_full_error(error):
            raise
        raise InputError(_message(name, error)) from error


def conversion(name: str, commit: str) -> str | None:
    """Finds the commit at which the hub has converted a commit's pickled weights to safetensors.

    A bot puts conversions in pull requests. The answer is cached, for use with no network.
    """
    import platformdirs  # A bare accelerator image lacks it.

    note = platformdirs.user_cache_path("factsum") / "conversions" / f"{commit}.json"
    if note.is_file():
        return read_json(note, {"commit": str})["commit"]
    try:
        converted = _find_conversion(repository(name), commit)
    except Exception as error:  # As in `snapshot`.
        log.warning(f"Cannot ask the hub for safetensors of {name}: {first_line(error)}")
        return None
    if converted:
        write_json(note, {"commit": converted})
    return converted


def _find_conversion(repo: str, commit: str) -> str | None:
    """Looks through a model's pull requests for the conversion of this commit.

    As in transformers, only the hub's own converter is trusted, unless the model is private.
    """
    api = huggingface_hub.HfApi()
    is_private = api.model_info(repo).private
    for request in api.get_repo_discussions(repo, discussion_type="pull_request"):
        is_trusted = is_private or request.author == _CONVERTER
        if is_trusted and request.title == _CONVERSION and request.git_reference:
            history = api.list_repo_commits(repo, revision=request.git_reference)
            if [parent.commit_id for parent in history[1:2]] == [commit]:
                return history[0].commit_id
    return None


@cache
def _download(repo: str, revision: str | None, *patterns: str) -> Path:
    class ClosingBar(Bar):
        """Closes itself when the download ends, since the hub leaves its progress bars open."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"leave": False})
            bars.callback(self.close)

    with ExitStack() as bars:
        options: dict[str, Any] = {"allow_patterns": list(patterns), "tqdm_class": ClosingBar}
        return Path(huggingface_hub.snapshot_download(repo, revision=revision, **options))


def _message(name: str, error: Exception) -> str:
    if isinstance(error, errors.HFValidationError):
        return f"The model {name} is neither a folder nor a hub name. Check it."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The hub has no revision {name}. After the @, name a commit, a tag or a branch."
    answers = [
        e.response.status_code for e in causes(error) if isinstance(e, errors.HfHubHTTPError)
    ]
    cure = "Check the name, connect to the network once, or name a folder that holds the model."
    if {401, 403, 404}.intersection(answers):
        cure = (
            "Check the name. If the model is private or gated, get access to it on its page, and "
            "set HF_TOKEN to your token."
        )
    return (
        f"The model {name} is not a folder, is not cached, and could not be fetched from the "
        f"Hugging Face hub ({first_line(error.__cause__ or error)}). {cure}"
    )
