"""Each kind of thing that can be added to factsum is listed here, once. See docs/extending.md.

An entry is "module:name", within this package. It is imported on first use, so that listing the
choices loads neither JAX nor spaCy.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any


class Registry(Mapping[str, Any]):
    """Maps names to objects, in the order in which they are listed."""

    def __init__(self, **entries: str) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> Any:
        return _imported(self._entries[name])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


@cache
def _imported(entry: str) -> Any:
    return pkgutil.resolve_name(f"factsum_jax.{entry}")


# Each model family is an `Architecture`, listed by its `model_type` in transformers' config.json.
FAMILIES = Registry(
    bart="models.families.bart:BartConfig",
    t5="models.families.t5:T5Config",
    mt5="models.families.mt5:Mt5Config",
    pegasus="models.families.pegasus:PegasusConfig",
)

# Each term is added to the token loss, and is listed by the setting that holds its weight.
LOSS_TERMS = Registry(
    alpha="models.losses.bio_head:bio_loss",
    unlikelihood="models.losses.unlikelihood:unlikelihood_loss",
)

# Each is a `TargetFormat`, listed by the setting that turns it on. With none on, the target is the
# summary alone.
TARGET_FORMATS = Registry(
    jaens="records.jaens:Jaens",
)

# Each rule changes the next token's scores. A forced token overrides the rules listed before it.
DECODING_RULES = Registry(
    no_repeat_ngram="decoding.search.rules:block_repeated_ngrams",
    constraint="decoding.search.rules:apply_constraint",
    min_length="decoding.search.rules:bar_early_end",
    barred="decoding.search.rules:bar_unwanted_tokens",
    target_format="decoding.search.rules:follow_target_format",
    forced="decoding.search.rules:force_first_and_last",
)

# Each picks the next tokens: it maps the settings, a `SearchState` and the next token's
# log-probabilities to a new state. `SearchSettings.strategy` names one.
STRATEGIES = Registry(
    beam_search="decoding.search.beam_search:beam_search",
)

# Each is a `Finder`. What `--ner` names is loaded by the first one that accepts it.
FINDERS = Registry(
    tagger="tagger.finder:TaggerFinder",
    rules="entities.recognisers.rule_files:RuleFinder",
    spacy="entities.recognisers.spacy_finder:SpacyFinder",
)

# Scoring reports every matcher.
MATCHERS = Registry(
    strict="entities.strict.rules:strict",
    paper="entities.paper:paper",
)
