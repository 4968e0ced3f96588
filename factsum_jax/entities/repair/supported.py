"""Leaves of a model's text only what its source supports, for the guard and `repair` alike."""

from factsum_jax.entities.examiner import STRICT, Examiner
from factsum_jax.entities.filtering import Reference, filter_reference, read_references
from factsum_jax.entities.repair.references import repair_references


def supported_text(summary: str, source: str, examiner: Examiner, figures: bool = True) -> str:
    """Edits out each unsupported entity, or else leaves out its sentence, until the text passes.

    The result is empty if nothing is left. With `figures`, all figures count beside the types.
    """

    def read(text: str) -> Reference:
        return read_references([text], [source], examiner, STRICT, "split", figures)[0]

    text = repair_references([read(summary)], [source], examiner.recogniser, True)[0].text
    while (filtered := filter_reference(read(text))).dropped:
        text = filtered.text
    return text
