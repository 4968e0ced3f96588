"""Turns the records of evaluation tools into plain rows: promptfoo's, deepeval's and Bedrock's."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.chats.prompts import is_request
from factsum_jax.corpus.chats.replies import NO_REPLY
from factsum_jax.corpus.columns import PASSAGES, USUAL, Columns, plain, squashed
from factsum_jax.corpus.source import Fields, Records, Source
from factsum_jax.corpus.texts import as_json

_SYSTEM_COLUMN = re.compile(r"\[[^\]\n]+\] .*", re.S)
_GRADED = re.compile(
    r"\[(?P<status>PASS|FAIL|ERROR)\] ?(?:\([\d.]+[^)\n]*\) )?(?P<output>.*?)"
    r"(?:\n\n(?:Pass|Fail) Reason: .*)?",
    re.S,
)
_FILE_OF_A_PROMPT = re.compile(r"\S+\.\w{1,5}(?=:)")
_LONGEST_NAME = 30  # Characters of a prompt in a system's name.


def rows_of_a_run(whole: Fields) -> list[Any] | None:
    """Returns the rows of one object that holds a whole run of promptfoo or deepeval."""
    run = whole.get("testRunData", whole)
    if isinstance(run, dict) and isinstance(run.get("testCases"), list):
        return [*run["testCases"], *(run.get("conversationalTestCases") or [])]
    results = whole.get("results")
    results = results.get("results") if isinstance(results, dict) else results
    is_a_run = isinstance(results, list) and results and all(map(_is_promptfoos, results))
    return results if is_a_run else None


def as_plain_rows(records: Records, source: Source, columns: Columns) -> Records:
    """Flattens an evaluation tool's records, unless the user has named columns in them."""
    if (first := next(records, None)) is None:
        return
    fields, records = first[1], chain([first], records)
    named = [*columns.paths_of("document"), *columns.paths_of("hypothesis")]
    is_named = any(re.split(r"[.\[]", path)[0] in fields or path in fields for path in named)
    try:
        if rows := None if is_named else _of_a_tool(fields, records, source, columns):
            yield from rows
            return
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{source} starts as an evaluation tool's file does, but a record is not of that form "
            f"({error!r}). Name its parts with --document-column and --hypothesis-column."
        ) from error
    yield from records


def _of_a_tool(first: Fields, records: Records, source: Source, columns: Columns) -> Records | None:
    if _is_promptfoos(first):
        return _tests([result for _, result in records], source, columns)
    if _is_promptfoos_table(first):
        return _tests([r for at, row in records for r in _cells(at, row)], source, columns)
    if "conversationTurns" in first:
        return ((at, _rag(turn)) for at, row in records for turn in row["conversationTurns"])
    if "modelResponses" in first:
        return ((at, _of_models(row, columns)) for at, row in records)
    if {"sessionId", "output", "citations"} <= first.keys():
        return ((at, row | {"retrieved_passages": _passages(row)}) for at, row in records)
    return None


def _is_promptfoos(result: Any) -> bool:
    is_object = isinstance(result, dict) and isinstance(result.get("vars"), dict)
    return is_object and isinstance(result.get("prompt"), dict)


def _is_promptfoos_table(row: Fields) -> bool:
    cells = [str(cell) for name, cell in row.items() if _SYSTEM_COLUMN.fullmatch(name)]
    return bool(cells) and ("Status" in row or all(map(_GRADED.fullmatch, cells)))


def _cells(test: int, row: Fields) -> Iterator[Fields]:
    """Yields a result for each answer in a row of promptfoo's CSV, where variables come first."""
    names = list(row)
    systems = [at for at, name in enumerate(names) if _SYSTEM_COLUMN.fullmatch(name)]
    variables = {name: row[name] for name in names[: systems[0]] if name != "Description"}
    for at in systems:
        provider, label = names[at][1:].split("] ", 1)
        status, output = row[names[min(at + 1, len(names) - 1)]], row[names[at]]
        if graded := _GRADED.fullmatch(output):
            status, output = graded["status"], graded["output"]
        response = {"error": status} if status == "ERROR" else {"output": output}
        raw = re.sub(r"\{\{\s*(\w+)[^{}]*\}\}", lambda slot: variables.get(slot[1], ""), label)
        prompt = {"label": label, "raw": raw if raw != label else ""}
        place = {"testIdx": test, "promptIdx": at, "provider": {"id": provider}}
        yield place | {"prompt": prompt, "vars": variables, "response": response}


def _tests(results: Sequence[Fields], source: Source, columns: Columns) -> Records:
    """Yields a row for each of promptfoo's tests, with a column for each provider and prompt."""
    systems, seen = [_system(result) for result in results], Counter[Any]()
    tests: dict[Any, dict[Any, Fields]] = {}
    for result, system in zip(results, systems, strict=True):
        test = result.get("testIdx", as_json(result["vars"]))
        seen[test, system] += 1
        tests.setdefault((test, seen[test, system]), {})[system] = result
    in_order = [tests[key] for key in (sorted(tests) if "testIdx" in results[0] else tests)]
    firsts = [next(iter(test.values())) for test in in_order]
    given, names = _given_variables(results, firsts), _names(sorted(set(systems)))
    if columns.is_open("document") and given:
        columns.name("document", given)
        source.notes.say(
            f"the source is read from promptfoo's {' and '.join(given)}. --document-column names "
            "another."
        )
    if columns.is_open("hypothesis") and len(names) > 1:
        columns.settle("hypothesis", list(names.values()))
    for number, (test, first) in enumerate(zip(in_order, firsts, strict=True), 1):
        # Any other variable may be what an assertion expects.
        kept = {k: v for k, v in first["vars"].items() if not given or _is_kept(k, given)}
        row = dict.fromkeys(given) | {"prompt": first["prompt"].get("raw")}
        row |= {key: str(v) if isinstance(v, int | float) else v for key, v in kept.items()}
        answers = {names[s]: _response(test[s]) if s in test else NO_REPLY for s in names}
        yield number, row | answers


def _is_kept(variable: str, given: Sequence[str]) -> bool:
    return variable in given or plain(variable) not in USUAL["hypothesis"] | USUAL["id"]


def _given_variables(results: Sequence[Fields], tests: Sequence[Fields]) -> list[str]:
    """Lists the variables that a model was given: passages, and others that vary in the prompts.

    If those only ask, or a constant variable is longer, it returns ["prompt"].
    """
    used = dict.fromkeys(
        name
        for result in results
        for name, value in result["vars"].items()
        if _is_in_prompt(value, str(result["prompt"].get("raw") or ""))
    )
    if not used:
        return []
    every = dict.fromkeys(name for test in tests for name in test["vars"])
    values = {name: {str(test["vars"].get(name, "")) for test in tests} for name in every | used}
    passages = [name for name in every if PASSAGES.fullmatch(squashed(name))]

    def only_ask(names: Iterable[str]) -> bool:
        return all(is_request(value) for name in names for value in values[name])

    # If the prompt only asks, the provider fetched the passages, and a variable may record them.
    given = [name for name in every if name in used or (name in passages and only_ask(used))]
    sources = [name for name in given if name in passages or plain(name) in USUAL["document"]]
    varied = [name for name in given if name in sources or len(values[name]) > 1 or len(tests) == 1]
    longest = max(given, key=lambda name: max(map(len, values[name])), default=None)
    return ["prompt"] if only_ask(varied) or not (sources or longest in varied) else varied


def _is_in_prompt(value: Any, prompt: str) -> bool:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return any(_is_in_prompt(item, prompt) for item in items)
    text = str(value).strip()
    return bool(text) and (text in prompt or as_json(text)[1:-1] in prompt)


def _system(result: Fields) -> tuple[int, str, str]:
    provider, prompt = result.get("provider") or {}, result["prompt"]
    name = provider if isinstance(provider, str) else provider.get("label") or provider.get("id")
    template = str(prompt.get("raw") or "")
    for value in result["vars"].values():
        template = template.replace(str(value), "")
    label = prompt.get("label") or prompt.get("display") or template
    return result.get("promptIdx") or 0, str(name or ""), str(label)


def _names(systems: Sequence[tuple[int, str, str]]) -> dict[tuple[int, str, str], str]:
    """Names each system by its provider, its prompt or both, as they differ."""
    if len(systems) == 1:
        return {systems[0]: "response"}
    providers, prompts = ({system[at] for system in systems} for at in (1, 2))
    names, seen = {}, Counter[str]()
    for system in systems:
        _, provider, prompt = system
        file = _FILE_OF_A_PROMPT.match(prompt)
        short = file[0] if file else " ".join(prompt.split())[:_LONGEST_NAME].strip()
        parts = [provider] * (len(providers) > 1 or len(prompts) < 2) + [short] * (len(prompts) > 1)
        seen[plain(name := " / ".join(parts))] += 1
        names[system] = name if seen[plain(name)] == 1 else f"{name} ({seen[plain(name)]})"
    return names


def _response(result: Fields) -> Fields:
    """Returns an answer with how it ended. A result's own `error` may be a failed assertion's."""
    response = result.get("response") or {"error": result.get("error")}
    output = response.get("output")
    calls = isinstance(output, list) and any(
        isinstance(o, dict) and "function" in o for o in output
    )
    about = {key: response.get(key) for key in ("error", "finishReason")}
    about["refusal"] = response.get("isRefusal") or calls
    text = output if isinstance(output, str | None) else as_json(output)
    return about | {"role": "assistant", "content": None if about["refusal"] else text}


def _rag(turn: Fields) -> Fields:
    """Flattens one turn of the evaluation of a Bedrock knowledge base."""
    asked, output = turn.get("inputRecord", turn), turn.get("output") or {}
    references = [_text_of(each) for each in asked.get("referenceResponses") or ()]
    return {
        "question": _text_of(asked.get("prompt") or {}),
        "retrieved_passages": _passages(output),
        "output": output.get("text"),
        **{f"reference_{number}": text for number, text in enumerate(references, 1)},
    }


def _passages(output: Fields) -> list[Any]:
    """Lists what a knowledge base retrieved or, if that is not given, what its answer cites."""
    retrieved = (output.get("retrievedPassages") or {}).get("retrievalResults")
    cited = (p for c in output.get("citations") or () for p in c.get("retrievedReferences") or ())
    return [passage["content"] for passage in retrieved or cited]


def _text_of(message: Mapping[str, Iterable[Fields]]) -> str:
    return "\n".join(part["text"] for part in message.get("content", ()))


def _of_models(row: Fields, columns: Columns) -> Fields:
    """Flattens a record of Bedrock's model evaluation, with a column for each of several models."""
    answers = {each.get("modelIdentifier"): each.get("response") for each in row["modelResponses"]}
    asked = {
        key: value for key, value in row.get("inputRecord", row).items() if key != "modelResponses"
    }
    if len(answers) == 1 and not columns.paths_of("hypothesis")[1:]:
        ((model, answer),) = answers.items()
        return asked | {"model": model, "response": answer}
    if columns.is_open("hypothesis"):
        columns.settle("hypothesis", list(answers))
    return asked | dict.fromkeys(columns.paths_of("hypothesis"), NO_REPLY) | answers
