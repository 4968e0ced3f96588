"""A `Bench` starts the processes of each part, and prints and keeps their measurements."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from benchmarks.harness import ROOT

BUNDLE = ROOT / "dist" / "bundle"
# A bundle holds these.
WHEELS, RECORDS, MODELS, ARTICLES = "wheels", "records.zip", "models", "articles.jsonl"
LONG_CUTS = 4096, 16_000  # The part `long` reads so many tokens of each document.
_PACKAGE, _INSTALLED = "benchmarks.accelerator", "installed-from-the-bundle"


class Size(NamedTuple):
    name: str
    tokens: int  # These are the source positions in an update.
    log_every: int  # A rate is the median over stretches of so many steps.
    stretches: int
    checkpoint_every: int  # The job lasts three times as long.
    articles: int
    peer_batches: tuple[int, ...]  # transformers generates at each of these sizes of batch.


FULL = Size("full", 32_768, 10, 6, 100, 1024, (64, 128, 256))
SMALL = Size("small", 2048, 1, 3, 6, 4, (4,))


class PartFailed(Exception):
    """Ends one part. The next still runs."""


@dataclass
class Bench:
    bundle: Path
    work: Path
    size: Size
    profiles: Path | None
    deadline: float | None
    screen: TextIO
    settings: dict[str, str] = field(default_factory=dict)  # The user's, for every training run.
    measurements: dict[str, dict[str, Any]] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    platform: str = ""
    peak: float | None = None  # This is in FLOP/s, for all the devices that are used.
    scratch: Path = field(init=False)  # This lasts as long as the part.
    _name: str = field(init=False)

    @property
    def is_rehearsal(self) -> bool:
        return self.platform == "cpu"

    def set_up(self, peak: float | None) -> None:
        """Installs the bundle's wheels, unless factsum is installed, and looks at the device."""
        site = self.work / _INSTALLED
        shutil.rmtree(site, ignore_errors=True)
        if not any(distributions(name="factsum")):
            wheels = sorted((self.bundle / WHEELS).glob("*.whl"))
            flags = "--no-index", "--no-deps", "--no-compile", "--no-cache-dir", f"--target={site}"
            self.command("pip", "install", *flags, *wheels, on_device=False)
        device = self.measure("device")
        self.platform, peak = device["platform"], peak or device["peak_teraflops"]
        self.peak = peak and peak * 1e12 * device["count"]

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        self._name, self.measurements[name], start = name, {}, time.time()
        self._log.parent.mkdir(parents=True, exist_ok=True)
        self._log.write_text("")
        with tempfile.TemporaryDirectory(dir=self.work) as scratch:
            self.scratch = Path(scratch)
            with self.going_on():
                yield
            if self.profiles and any(self.scratch.rglob("*.xplane.pb")):
                kept = self.profiles / f"{name}.xplane.pb"
                with suppress(PartFailed):  # Time may be up, and the trace is optional.
                    self.measure("profiles", "profile", on_device=False, folder=scratch, kept=kept)
        self.show({"seconds": time.time() - start})

    @contextmanager
    def going_on(self, group: str = "") -> Iterator[None]:
        """If the block fails, counts the part as failed, and goes on after the block."""
        try:
            yield
        except Exception as error:
            self.fail(str(error) if isinstance(error, PartFailed) else repr(error), group)

    def show(self, measured: dict[str, Any], group: str = "") -> None:
        """Prints measurements at once, and keeps them under the part's name."""
        kept = self.measurements[self._name]
        (kept.setdefault(group, {}) if group else kept).update(measured)
        for key, value in measured.items():
            if key != "peak_host_gb":  # Every process reports this.
                label = ", ".join(filter(None, (self._name, group, key)))
                print(f"{label}: {_shown(value)}", file=self.screen, flush=True)

    def fail(self, why: str, group: str = "") -> None:
        """Counts the part as failed, and goes on with it."""
        self.failed += [self._name] * (self._name not in self.failed)
        self.show({"failed": why}, group)

    @property
    def trace(self) -> Path | None:
        """Returns the folder for the part's trace, if one is wanted."""
        return self.profiles and self.scratch / "trace"

    @cached_property
    def records(self) -> Path:
        """Unpacks the bundle's prepared folders, and returns the folder that holds them."""
        shutil.rmtree(folder := self.work / "records", ignore_errors=True)
        shutil.unpack_archive(self.bundle / RECORDS, folder)
        return folder

    def model(self, family: str) -> Path:
        """Returns a model's folder with random weights, which are written only once."""
        folder = self.work / MODELS / f"{family}-{self.size.name}"
        if not (folder / "config.json").exists():
            given = {"source": self.bundle / MODELS / family, "small": self.size is SMALL}
            self.measure("weights", family, on_device=False, out=folder, **given)
        return folder

    def measure(
        self, module: str, group: str = "", on_device: bool = True, **arguments: Any
    ) -> dict[str, Any]:
        """Runs a module that calls `serve`. Shows each line of measurements, and returns them all.

        Those whose names start with an underscore are not shown.
        """
        found: dict[str, Any] = {}
        module = module if "." in module else f"{_PACKAGE}.{module}"
        with self.started(module, on_device=on_device) as p:
            with suppress(BrokenPipeError), p.stdin:
                json.dump(arguments, p.stdin, default=str)
            for line in p.stdout:
                if line.startswith("{"):  # A library may print too.
                    found |= (measured := json.loads(line))
                    self.show({k: v for k, v in measured.items() if k[0] != "_"}, group)
            self.check(p)
        return found

    def command(self, module: str, *words: object, on_device: bool = True) -> str:
        """Runs a module to its end, and returns what it prints."""
        with self.started(module, *words, on_device=on_device) as process:
            printed = process.stdout.read()
            self.check(process)
        return printed

    @contextmanager
    def started(self, module: str, *words: object, on_device: bool = True) -> Iterator[Any]:
        """Starts a module, and kills it and its children at the block's end or at the deadline."""
        before = [f"{_PACKAGE}.rehearsal"] * (on_device and self.is_rehearsal)
        command = [sys.executable, "-m", *before, module, *map(str, words)]
        options: dict[str, Any] = {"cwd": ROOT, "env": self._environment(on_device), "text": True}
        options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "process_group": 0}
        with self._log.open("a") as log, subprocess.Popen(command, stderr=log, **options) as p:

            def kill() -> None:
                with suppress(ProcessLookupError):
                    os.killpg(p.pid, signal.SIGKILL)

            timer = threading.Timer(self.deadline - time.time() if self.deadline else 1e6, kill)
            timer.start()
            try:
                yield p
            finally:
                timer.cancel()
                kill()

    def check(self, process: subprocess.Popen[str]) -> None:
        """Waits for a process, and ends the part if it failed."""
        if status := process.wait():
            is_late = self.deadline and time.time() >= self.deadline
            why = "out of time" if is_late else f"exit status {status}"
            raise PartFailed(f"{why}. {self._log} ends:\n{self.logged()[-2000:].strip()}")

    def logged(self) -> str:
        """Returns what the part's processes have written to standard error."""
        return self._log.read_text(errors="replace")

    @property
    def _log(self) -> Path:
        return self.work / "logs" / f"{self._name}.log"

    def _environment(self, on_device: bool) -> dict[str, str]:
        paths = str(self.work / _INSTALLED), str(ROOT), os.environ.get("PYTHONPATH")
        caches = {
            "JAX_COMPILATION_CACHE_DIR": str(self.work / "compiled"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.work / "compiled-torch"),
        }
        forced = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "HF_HUB_OFFLINE": "1"}
        # The peers use one GPU, and so must we.
        forced["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        return caches | dict(os.environ) | forced | ({} if on_device else {"JAX_PLATFORMS": "cpu"})


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key} {_shown(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return str(value)
