import subprocess
import sys

import pytest

PROGRAM = """
import asyncio
from factsum_jax.cli.failures import hush_libraries

async def main():
    asyncio.ensure_future(write())
    await asyncio.sleep(0)

exec(compile("async def write(): raise OSError('full')", {file!r}, "exec"))
hush_libraries()
asyncio.run(main())
"""


@pytest.mark.parametrize(("file", "is_shown"), [("orbax/write.py", False), ("ours.py", True)])
def test_a_forgotten_task_s_failure_is_hidden_only_if_it_is_orbax_s(file, is_shown):
    command = [sys.executable, "-c", PROGRAM.format(file=file)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("OSError: full" in done.stderr) == is_shown


@pytest.mark.parametrize(("flags", "imports"), [([], False), (["--ner", "en_core_web_sm"], True)])
def test_scoring_leaves_pytorch_alone_unless_a_recogniser_is_chosen(tmp_path, flags, imports):
    (tmp_path / "torch.py").write_text("open('imported', 'w').close()\nraise ImportError")
    (tmp_path / "rows.jsonl").write_text('{"document": "Oslo won.", "hypothesis": "Oslo won."}')
    command = [sys.executable, "-m", "factsum_jax", "score", "rows.jsonl", *flags]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "imported").exists() == imports
