"""CNN/DailyMail: news stories with bulleted highlights (Hermann et al. 2015; See et al. 2017).

From huggingface.co/datasets/abisee/cnn_dailymail or `tfds:cnn_dailymail`, with the fields `id`,
`article` and `highlights`. A highlight ends in a newline, a free-standing " ." or both. Cleaning
puts each on its own line.
"""

import re

from factsum_jax.corpus.recipe import Recipe

HIGHLIGHT_END = re.compile(r"\n|(?<= \.)\s(?!\.(?:\s|$))")  # Not inside a spaced ". . .".
LINKS = ("READ", "CLICK HERE")
END_PUNCTUATION = re.compile(r"""[.!?…][\s'"’”)]*$""")


class CnnDailyMail(Recipe):
    document_fields = ("document", "article")
    summary_fields = ("summary", "highlights")
    sentences = "lines"

    def clean_summary(self, summary: str) -> str:
        highlights = [highlight.strip() for highlight in HIGHLIGHT_END.split(summary)]
        return "\n".join(
            highlight if END_PUNCTUATION.search(highlight) else f"{highlight}."
            for highlight in highlights
            if highlight and not highlight.startswith(LINKS)
        )


RECIPE = CnnDailyMail()
