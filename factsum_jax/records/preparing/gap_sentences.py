"""Makes a pair from a text with no summary, by gap-sentence generation (Zhang et al. 2020).

Each sentence is scored by itself, as ROUGE-1 F1 against the rest of the text ("Ind-Orig"). The best
become the target, in their order, and each leaves a mask in the source.
"""

from collections import Counter
from collections.abc import Sequence

from factsum_jax.corpus.examples import Pair
from factsum_jax.corpus.sentence_ends import sentences_of
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.scoring.rouge import words


def centrality(sentences: Sequence[str]) -> list[float]:
    """Returns each sentence's ROUGE-1 F1 against all the others."""
    each = [Counter(words(sentence)) for sentence in sentences]
    whole = Counter(word for counts in each for word in counts.elements())
    shared = (sum(min(n, whole[word] - n) for word, n in counts.items()) for counts in each)
    length = max(whole.total(), 1)  # F1's denominator is the same for every sentence.
    return [2 * overlap / length for overlap in shared]


def with_gaps(pair: Pair, share: float, tokenizer: Tokenizer, seen: int, room: int) -> Pair:
    """Moves a document's most central sentences into its target.

    Gaps lie in the first `seen` characters, and the target has at most `room` tokens.
    """
    spans = sentences_of(pair.document)
    within = spans[: max(sum(end <= seen for _, end in spans), 2)]
    sentences = [pair.document[start:end].strip() for start, end in within]
    scores, wanted = centrality(sentences), max(round(share * len(within)), 1)
    ranked = sorted(range(len(within)), key=lambda at: -scores[at])
    chosen: list[int] = []
    for at in ranked:
        size = len(tokenizer.encode(f"{sentences[at]}\n", room + 1).ids)
        if size <= room:
            chosen, room = [*chosen, at], room - size
        if len(chosen) == min(wanted, len(within) - 1):
            break
    chosen = sorted(chosen or ranked[:1])

    source, gaps, copied = "", [], 0
    for start, end in (within[at] for at in chosen):
        source, copied = source + pair.document[copied:start], end
        gaps.append(len(source))
    target = "\n".join(sentences[at] for at in chosen)
    return Pair(pair.id, source + pair.document[copied:], target, gaps)
