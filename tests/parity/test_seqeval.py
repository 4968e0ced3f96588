"""A tagger's exact scores against seqeval, on tags that need not be well formed."""

import random

import pytest
from seqeval.metrics import classification_report

from factsum_jax.corpus.source import Source
from factsum_jax.tagger.labelled.reader import read_labelled
from factsum_jax.tagger.metrics import scores


@pytest.mark.parametrize("roles", ["BI", "BIES"])
def test_exact_scores_equal_seqevals(tmp_path, roles):
    choose = random.Random(0).choice
    tags = ["O", "O", *(f"{role}-{kind}" for role in roles for kind in ("PER", "WORK-OF-ART"))]
    labelled = [[choose(tags) for _ in range(choose(range(1, 12)))] for _ in range(300)]
    predicted = [[choose([tag, tag, choose(tags)]) for tag in row] for row in labelled]

    def entities(rows):
        (path := tmp_path / "a").write_text("\n".join("".join(f"w {t}\n" for t in r) for r in rows))
        return [sample.entities for sample in read_labelled(Source(path))[0]]

    ours = scores(zip(entities(labelled), entities(predicted), strict=True))
    theirs = classification_report(labelled, predicted, output_dict=True)
    for name, found in [("micro avg", ours), *ours["by_type"].items()]:
        figures = [found[key] for key in ("precision", "recall", "f1", "labelled")]
        assert figures == pytest.approx(list(theirs[name].values()))
