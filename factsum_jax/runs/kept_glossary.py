"""A run keeps the terms of its glossary, since a path may later lead to another file, or none."""

from contextlib import suppress
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.entities.glossary import KEPT_GLOSSARY, load_glossary, terms_of
from factsum_jax.runs.folder import RunFolder
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config
from factsum_jax.storage.files import staged


def keep_glossary(prepared: Path, run: RunFolder) -> None:
    """Copies a prepared folder's glossary, if it has one, into the run."""
    if (prepared / KEPT_GLOSSARY).exists():
        with staged(run.path / KEPT_GLOSSARY) as path:
            path.write_bytes((prepared / KEPT_GLOSSARY).read_bytes())
    else:
        (run.path / KEPT_GLOSSARY).unlink(missing_ok=True)


def config_with_glossary(run: RunFolder) -> Config:
    """Returns a run's config, with `data.glossary` pointing at the run's copy.

    An older run has no copy, and uses the original path if that file is unchanged.
    """
    config, kept = run.config(), run.path / KEPT_GLOSSARY
    if config.data.glossary is None or (not kept.exists() and _is_unchanged(run)):
        return config
    return updated(config, {"data.glossary": str(kept)})


def kept_terms(run: RunFolder) -> bytes | None:
    """Returns the terms of a run's glossary, or None if it has none or they cannot be found."""
    with suppress(InputError):
        if glossary := config_with_glossary(run).data.glossary:
            load_glossary(glossary)
            return terms_of(glossary)
    return None


def _is_unchanged(run: RunFolder) -> bool:
    try:
        version = load_glossary(run.config().data.glossary).version
    except InputError:
        return False
    return run.description()["inputs"]["recogniser"]["version"].endswith(version)
