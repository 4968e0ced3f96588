import json
import os
import subprocess
import sys

from tests.helpers import ROOT, STAY_LOCAL

# What we depend on, and accelerator images lack.
ABSENT = """apache_beam cachetools countryinfo ctranslate2 google_crc32c grain ijson loky
ml_collections navec nltk openpyxl platformdirs pyarrow pymorphy3 rattler spacy tensorboardX
tensorflow tensorflow_datasets text_to_num wordfreq""".split()  # noqa: SIM905


def test_it_runs_with_no_network_on_a_bare_image(tmp_path):
    absent = f"sys.modules.update(dict.fromkeys({ABSENT}))"
    env = {"PYTHONPATH": str(tmp_path), "HF_HOME": str(tmp_path)}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Some of those packages have one.
    (tmp_path / "sitecustomize.py").write_text(f"ALLOWED = ()\n{STAY_LOCAL}\n{absent}")
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.accelerator", "--small", "--json", "--minutes=20"],
        env=os.environ | env,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert result["tests"] == {"passed": True}
    assert result["ratio"] > 0
    assert {result["generation"][side]["tokens"] for side in ("factsum", "transformers")} == {24}
