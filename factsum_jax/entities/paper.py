"""The `paper` matcher: that of Nan et al. 2021."""

from factsum_jax.entities.match import Match
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.substrings import occurrences, occurs


def paper(entity: str, text: str, label: str | None = None) -> Match:
    """The longest runs of the entity's words that occur in the text, as substrings in any case.

    It is lenient by design ("Iran" matches "Tirana"), so that figures compare with published ones.
    """
    words = entity.split()
    for size in range(len(words), 0, -1):
        runs = (" ".join(words[i : i + size]) for i in range(len(words) - size + 1))
        fragments = tuple(
            run for run in runs if (size > 1 or not is_stop_word(run)) and occurs(run, text)
        )
        if fragments:
            spans = {span for fragment in set(fragments) for span in occurrences(fragment, text)}
            return Match(fragments, tuple(sorted(spans)))
    return Match(missing=entity)
