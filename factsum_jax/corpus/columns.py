"""Decides which column of a file holds what: one that the user names, or one with a usual name."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from factsum_jax.console.errors import InputError

Role = Literal["id", "document", "reference", "hypothesis"]

_USUAL: dict[Role, str] = {
    "id": "id ids guid uid doc_id document_id article_id example_id",
    "document": "document documents doc article articles source sources src text source_text "
    "article_text input input_text content body dialogue",
    "reference": "reference references ref refs summary summaries highlights target targets tgt "
    "gold gold_summary reference_summary target_text abstract ground_truth ground_truths "
    "expected_output expectedoutput referenceresponse",
    "hypothesis": "hypothesis hypotheses hyp hypo prediction predictions pred output outputs "
    "candidate generated generated_summary generated_text predicted_summary model_output "
    "system_output actual_output actualoutput",
}
USUAL = {role: frozenset(names.split()) for role, names in _USUAL.items()}
_NUMBERED_REFERENCE = re.compile(r"(reference|ref|target)_?\d+")
NUMBERED_SUMMARY = re.compile(r"summary_?\d+")
# These match the `squashed` names of columns that hold a model's input or output.
PASSAGES = re.compile(
    r"(?:retrieved|retrieval|rag|source|relevant|input|top(?:k|\d+)?)?(?:context|passage|chunk|snippet)s?\d*"
    r"|(?:retrieved|source|relevant|input|context)(?:doc|document|node)s|docs|ctxs|knowledge"
    r"|retrieved|(?:doc|document|article)\d+"
    r"|(?:(?:web)?search|web|retrieval|retrieved|tool|function)(?:result|output|response|text)s?"
)
QUESTION = re.compile(r"(?:user)?(?:question|query)")
PROMPT = re.compile(r"(?:user)?(?:input|prompt)|inputtext|usermessage")
SYSTEM_PROMPT = re.compile(r"system(?:prompt|message)?|(?:system)?instructions?")
CHAT = re.compile(r"messages|conversations?|contents|turns|chathistory")
ANSWER = re.compile(
    r"(?:generated|model|llm|pred|predicted|rag|ai|bot|assistant|system|final|actual)?"
    r"(?:response|answer|completion)|generations?|responses|completions"
)
_OTHERS = PASSAGES, QUESTION, PROMPT, SYSTEM_PROMPT, CHAT, ANSWER


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """Normalises a column's name: "Gold Summary" and "gold-summary" give "gold_summary"."""
    return "_".join(name.lower().replace("-", " ").split())


@lru_cache(maxsize=1024)
def squashed(name: str) -> str:
    """Normalises a name further: "finish_reason" and "finishReason" give "finishreason"."""
    return plain(name).replace("_", "")


def lists_sentences(name: str) -> bool:
    """Says whether a column's name shows that a list in it is the sentences of one reference."""
    return plain(name) in ("highlights", "abstract")


class Columns:
    """Tracks which columns of one file play each role.

    A role is *named* by the user, or else *settled* by the first row that has a column for it.
    Until then it is *open*.
    """

    def __init__(self, named: Mapping[Role, Sequence[str]]) -> None:
        self._named = dict(named)
        self._taken = {plain(name) for names in named.values() for name in names}
        self._last_fields: list[str] = []
        self._settled: dict[Role, Sequence[str]] = {}

    def is_named(self, role: Role) -> bool:
        return bool(self._named.get(role))

    def paths_of(self, role: Role) -> Sequence[str]:
        """Lists a role's named columns, or else its settled ones."""
        return self._named.get(role) or self._settled.get(role, ())

    def is_taken(self, name: str) -> bool:
        return plain(name) in self._taken

    def is_known(self, name: str) -> bool:
        name = plain(name)
        is_on_a_path = any(taken.startswith((f"{name}.", f"{name}[")) for taken in self._taken)
        is_usual = any(name in each for each in USUAL.values())
        is_usual = is_usual or any(kind.fullmatch(squashed(name)) for kind in _OTHERS)
        return name in self._taken or is_on_a_path or is_usual

    def is_open(self, role: Role) -> bool:
        return role not in self._named and role not in self._settled

    def is_new_layout(self, fields: Collection[str]) -> bool:
        """Says whether a row's field names differ from those in the previous call."""
        self._last_fields, before = list(fields), self._last_fields
        return self._last_fields != before

    def name(self, role: Role, names: Sequence[str]) -> None:
        """Fixes a role's columns for a file whose own format says which they are."""
        self._named[role] = names
        self._taken.update(map(plain, names))

    def narrow(self, role: Role, names: Sequence[str]) -> None:
        """Keeps only the first of a role's named columns. With none, the role is open again."""
        del self._named[role]
        self._named |= {role: names[:1]} if names else {}

    def settle(self, role: Role, names: Sequence[str]) -> None:
        self._settled[role] = names
        self._taken.update(map(plain, names))

    def names(
        self, role: Role, fields: Mapping[str, Any], preferred: Sequence[str]
    ) -> Sequence[str]:
        """Returns the role's columns. A name in `preferred` wins over other usual ones."""
        if role in self._named:
            return self._named[role]
        if role not in self._settled and (found := self._choose(role, fields, preferred)):
            self._settled[role] = found
        settled = self._settled.get(role, ())
        return [*settled, *self._numbered(fields, settled)] if role == "reference" else settled

    def _numbered(self, fields: Mapping[str, Any], settled: Sequence[str]) -> list[str]:
        """Lists a row's numbered references, such as "ref_2". Rows may have different numbers.

        Columns such as "summary_2" count too, unless there is another reference or one of them is
        scored.
        """
        free = list(dict.fromkeys(name for name in map(plain, fields) if name not in self._taken))
        found = list(filter(_NUMBERED_REFERENCE.fullmatch, free))
        if found or settled or any(map(NUMBERED_SUMMARY.fullmatch, self._taken)):
            return found
        texts = {plain(key) for key, value in fields.items() if not isinstance(value, int | float)}
        found = [name for name in free if NUMBERED_SUMMARY.fullmatch(name) and name in texts]
        return sorted(found, key=lambda name: (len(name), name))

    def _choose(self, role: Role, fields: Collection[str], preferred: Sequence[str]) -> list[str]:
        free = [name for name in map(plain, fields) if name not in self._taken]
        found = [name for name in preferred if name in free][:1]
        found = found or list(dict.fromkeys(name for name in free if name in USUAL[role]))
        if len(found) > 1:
            several = ", or repeat it to score each" if role == "hypothesis" else ""
            shown = " and ".join(f'"{key}"' for key in fields if plain(key) in found)
            raise InputError(
                f"{shown} could each be the {role}. Name one with --{role}-column{several}."
            )
        return found


def find_field(name: str, fields: Collection[str]) -> str | None:
    """Finds the field that is called `name`, in any letter case."""
    found = [key for key in fields if plain(key) == plain(name)]
    if len(found) > 1:
        raise InputError(f"{found[0]!r} and {found[1]!r} are one field twice. Remove one.")
    return found[0] if found else None
