"""Names a spaCy pipeline for each language. For most, conda-forge has only the medium size."""

import re

_WITH_MEDIUM = "ca da el es fi fr hr it ja ko lt mk nb nl pl pt ro sl sv"
BY_LANGUAGE = {code: f"{code}_core_news_md" for code in _WITH_MEDIUM.split()}
BY_LANGUAGE |= {"en": "en_core_web_sm", "de": "de_core_news_sm", "zh": "zh_core_web_sm"}
MULTILINGUAL = "xx_ent_wiki_sm"


def is_fetchable(name: str) -> bool:
    """Says whether a name has the form of an official spaCy pipeline's."""
    return re.fullmatch(r"[a-z]{2}_(?:core|ent)_(?:web|news|wiki)_(?:sm|md|lg)", name) is not None
