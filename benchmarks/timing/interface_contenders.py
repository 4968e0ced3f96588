"""Holds the contenders of `benchmarks.interfaces`: our Python interfaces, and then the peers.

Each is a loader. It takes a folder, imports and loads what it needs, and returns a function of
rows. The spaCy peers find names and look them up by the `paper` matcher, so they do less than ours.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import loky

import factsum_jax
from benchmarks.harness import serve

MODEL = "google/flan-t5-small"
DECODING: dict[str, Any] = {"beams": 4, "min_length": 30, "max_length": 64}
DECODING |= {"length_penalty": 2.0, "no_repeat_ngram": 3}
EPOCHS = 3  # A tagger's.

Rows = list[dict[str, str]]
Call = Callable[[Rows], Any]


def _column(rows: Rows, name: str) -> list[str]:
    return [row[name] for row in rows]


def check(_: str) -> Call:
    return lambda rows: [factsum_jax.check(row["document"], row["hypothesis"]) for row in rows]


def score(_: str) -> Call:
    names = "document", "hypothesis", "reference"
    return lambda rows: factsum_jax.score(*(_column(rows, name) for name in names))


def summarizer(_: str) -> Call:
    summarize = factsum_jax.Summarizer(MODEL, **DECODING)
    return lambda rows: summarize(_column(rows, "document"))


def tagger(folder: str) -> Call:
    tag = factsum_jax.Tagger(folder)
    return lambda rows: list(tag.stream(_column(rows, "document")))


def _recogniser() -> Any:
    import spacy

    from benchmarks.scoring.score_peer import NOT_NER
    from factsum_jax.entities.recognisers.spacy_models import locate

    return spacy.load(locate("en_core_web_sm"), exclude=NOT_NER)


def _spacy() -> Callable[[list[str]], Iterator[list[str]]]:
    """Loads spaCy's recogniser alone. It takes many texts in batches, on every core."""
    nlp = _recogniser()

    def names(texts: list[str]) -> Iterator[list[str]]:
        processes = loky.cpu_count() if len(texts) > 100 else 1
        docs = nlp.pipe(texts, batch_size=64, n_process=processes)
        return ([span.text for span in doc.ents] for doc in docs)

    return names


def _supported(summary: str) -> Callable[[Rows], list[bool]]:
    from factsum_jax.entities.paper import paper

    names = _spacy()
    return lambda rows: [
        all(paper(name, row["document"]).supported for name in found)
        for row, found in zip(rows, names(_column(rows, summary)), strict=True)
    ]


def spacy_tag(_: str) -> Call:
    names = _spacy()
    return lambda rows: list(names(_column(rows, "document")))


def spacy_check(_: str) -> Call:
    supported = _supported("hypothesis")
    return lambda rows: [supported([row]) for row in rows]


def spacy_filter(_: str) -> Call:
    return _supported("reference")


def spacy_and_rouge(_: str) -> Call:
    from rouge_score.rouge_scorer import RougeScorer

    supported = _supported("summary")
    rouge = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True).score
    return lambda rows: (
        supported([row | {"summary": row[k]} for row in rows for k in ("hypothesis", "reference")]),
        [rouge(row["reference"], row["hypothesis"]) for row in rows],
    )


def _labelled(nlp: Any, folder: str) -> list[Any]:
    from spacy.training import Example
    from spacy.training.converters import conll_ner_to_docs

    docs = conll_ner_to_docs(Path(folder, "CONLL.conll").read_text("utf-8"), 1, no_print=True)
    return [Example(nlp.make_doc(doc.text), doc) for doc in docs]


def spacy_train(folder: str) -> Call:
    """Trains spaCy's default recogniser in batches of 32, and scores it after each epoch."""
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("ner")
    examples = _labelled(nlp, folder)

    def train(_: Rows) -> None:
        nlp.initialize(lambda: examples)
        for _epoch in range(EPOCHS):
            for batch in spacy.util.minibatch(examples, 32):
                nlp.update(batch)
            nlp.evaluate(examples)
        nlp.to_disk(Path(folder, "spacy"))

    return train


def spacy_evaluate(folder: str) -> Call:
    nlp = _recogniser()
    return lambda _: nlp.evaluate(_labelled(nlp, folder))


def _tokenised(tokenizer: Any, rows: Rows, **options: Any) -> Any:
    documents, references = _column(rows, "document"), _column(rows, "reference")
    return tokenizer(documents, text_target=references, **options)


def spacy_and_tokenizer(_: str) -> Call:
    from transformers import AutoTokenizer

    supported, tokenizer = _supported("reference"), AutoTokenizer.from_pretrained(MODEL)
    return lambda rows: (supported(rows), _tokenised(tokenizer, rows))


def _transformers() -> tuple[Any, Any]:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    return AutoModelForSeq2SeqLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)


def trainer(folder: str) -> Call:
    """Trains for an epoch with transformers, in batches of our size, and saves a checkpoint."""
    import transformers

    from factsum_jax.kernels.cpu.machine import has_bf16

    model, tokenizer = _transformers()
    arguments = transformers.TrainingArguments(
        str(Path(folder, "trainer")),
        per_device_train_batch_size=5,
        num_train_epochs=1,
        bf16=has_bf16(),
        use_cpu=True,
        report_to="none",
    )

    def train(rows: Rows) -> None:
        rows = rows[2:]  # `prepare` holds out one row for validation, and one for testing.
        columns = _tokenised(tokenizer, rows, truncation=True, max_length=512)
        each = [{name: column[at] for name, column in columns.items()} for at in range(len(rows))]
        transformers.Trainer(
            model, arguments, transformers.DataCollatorForSeq2Seq(tokenizer), each
        ).train()

    return train


def save_pretrained(folder: str) -> Call:
    parts = _transformers()
    return lambda _: [part.save_pretrained(Path(folder, "saved")) for part in parts]


def ct2(folder: str) -> Call:
    import ctranslate2
    from transformers import AutoTokenizer

    if not (converted := Path(folder, "ctranslate2")).exists():
        ctranslate2.converters.TransformersConverter(MODEL).convert(str(converted))
    tokenizer, translators = AutoTokenizer.from_pretrained(MODEL), {}

    def generate(rows: Rows) -> list[str]:
        cores = loky.cpu_count()
        workers = min(len(rows), cores)
        if workers not in translators:
            threads = {"inter_threads": workers, "intra_threads": cores // workers}
            translators[workers] = ctranslate2.Translator(str(converted), **threads)
        documents = [f"summarize: {document}" for document in _column(rows, "document")]
        sources = tokenizer(documents, truncation=True, max_length=512)["input_ids"]
        results = translators[workers].translate_batch(
            list(map(tokenizer.convert_ids_to_tokens, sources)),
            max_batch_size=8,
            beam_size=DECODING["beams"],
            length_penalty=DECODING["length_penalty"],
            no_repeat_ngram_size=DECODING["no_repeat_ngram"],
            min_decoding_length=DECODING["min_length"] - 1,
            max_decoding_length=DECODING["max_length"] - 2,
        )
        return [tokenizer.convert_tokens_to_string(result.hypotheses[0]) for result in results]

    return generate


def measure(loader: str, calls: list[Rows], folder: str) -> dict[str, Any]:
    call, seconds = globals()[loader](folder), []
    for rows in calls:
        start = time.perf_counter()
        call(rows)
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds}


if __name__ == "__main__":
    serve(measure)
