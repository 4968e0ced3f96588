"""Runs all the steps that turn a source or a summary into plain text."""

from factsum_jax.distributed.process_pool import CHUNK
from factsum_jax.entities.reading import html, latex, markdown, marks, rows
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.json_strings import json_strings
from factsum_jax.entities.reading.lines import wrapped_lines
from factsum_jax.entities.text_cache import per_text

# The outer forms come first: a JSON string may hold HTML, and either may hold Markdown.
STEPS = (
    json_strings,
    marks.plain_letters,
    html.breaks_in_cells,
    html.decoder_markers,
    html.tags,
    latex.maths_delimiters,
    latex.commands,
    marks.citations,
    rows.delimited_rows,
    rows.aligned_rows,
    markdown.fences_and_bullets,
    wrapped_lines,
    markdown.markdown,
    markdown.unpaired_emphasis,
    rows.pipe_rows,
    html.entities,
    marks.superscripts,
    marks.footnotes_on_the_line,
    marks.list_numbers,
    marks.other_list_markers,
)

# A batch's texts are read twice, to list entities and to match them, so cache a whole batch.
read_text = per_text(lambda text: PlainText(text).edited(*STEPS), short=4 * CHUNK)
