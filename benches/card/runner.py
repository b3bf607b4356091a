"""Runs the cases of the check, and prints their tables."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
# The end of a failed program's output that its row shows.
EXCERPT = 300

Settings = dict[str, str]
# A name, and what gives the row's other cells.
Case = tuple[str, Callable[[], Sequence[str]]]

IN_PROCESS: Settings = {"OFFBLAS_ISOLATE": "0"}
# The ways to reach a card, by what a row's name ends with. One packing thread takes the direct copies.
WAYS: dict[str, Settings] = {"": {}, ", in the program, one thread": {**IN_PROCESS, "OFFBLAS_THREADS": "1"}}


class Failure(Exception):
    """One case has gone wrong."""


def python(script: str, *arguments: object) -> list[str]:
    return [sys.executable, str(HERE / script), *map(str, arguments)]


def program(name: str, arguments: str = "") -> list[str]:
    return [str(HERE / name), *arguments.split()]


@dataclass
class Ended:
    """A program that has run."""

    stdout: str
    seconds: float
    report: dict[str, Any]
    folder: Path

    def total(self, field: str) -> int:
        return sum(int(tally.get(field, 0)) for tally in self.report.get("routines", {}).values())

    def offloaded(self, routines: Iterable[str] = ()) -> Ended:
        """Fails unless the device ran some calls, among them each of these routines, and met no fault."""
        if not self.total("device") or self.total("recovered"):
            raise Failure(f"{self.total('device')} calls ran on the device, and {self.total('recovered')} met a fault")
        tallies = self.report["routines"]
        if stayed := {name: tallies.get(name, {}) for name in routines if not tallies.get(name, {}).get("device")}:
            raise Failure(
                f"these stayed on the CPU: { {name: tally.get('reasons') for name, tally in stayed.items()} }"
            )
        return self


@dataclass
class Runner:
    """One run of the whole check. Each program gets a folder in `folder`, with its command, output and report."""

    largest: int
    types: str
    rounds: int
    is_brief: bool
    has_torch: bool
    is_python_only: bool
    folder: Path
    deadline: float = 0.0
    failures: int = 0

    def calls(self, count: int) -> int:
        """How often a timed program repeats its work."""
        return 1 if self.is_brief else count

    def run(
        self,
        command: Sequence[str],
        mode: str | None = None,
        *,
        blas: str = "openblas",
        status: int = 0,
        stdin: str = "",
        settings: Settings | None = None,
        warnings: int = 0,
    ) -> Ended:
        """Runs a program, under the library if it has a mode. It must get just so many `warnings` from offblas."""
        if time.monotonic() >= self.deadline:
            raise Failure("no time was left for it")
        folder = Path(tempfile.mkdtemp(prefix=Path(command[0]).name + "-", dir=self.folder))
        report = folder / "report.json"
        (folder / "command").write_text(f"{' '.join(command)}\n{mode} {settings}\n")
        path = [str(HERE / blas), str(HERE / "runtime"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        variables = {**os.environ, "LD_LIBRARY_PATH": ":".join(path), **(settings or {})}
        if mode:
            variables.update(LD_PRELOAD=str(HERE / "liboffblas.so"), OFFBLAS_MODE=mode, OFFBLAS_REPORT=str(report))
        began = time.monotonic()
        with open(folder / "stdout", "w") as out, open(folder / "stderr", "w") as err:
            child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                env=variables,
                cwd=folder,
                start_new_session=True,
            )
        # A wait with a limit polls, which would round short times up.
        watchdog = threading.Timer(self.deadline - began, os.killpg, (child.pid, signal.SIGKILL))
        watchdog.start()
        child.communicate(stdin.encode())
        watchdog.cancel()
        ended = time.monotonic()
        stdout, stderr = ((folder / name).read_text(errors="replace") for name in ("stdout", "stderr"))
        if child.returncode == -signal.SIGKILL and ended >= self.deadline:
            raise Failure("it ran out of time")
        if child.returncode != status or (mode and stderr.count("offblas: ") != warnings):
            raise Failure(f"status {child.returncode}: {(stderr.strip() or stdout.strip())[-EXCERPT:]!r}")
        return Ended(stdout, ended - began, json.loads(report.read_text()) if report.exists() else {}, folder)

    def table(self, header: Sequence[str], cases: Iterable[Case], at_once: int = 1) -> None:
        """Prints a row for each case as it ends, or why it failed. Cases that are not timed may run `at_once`."""
        print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
        with ThreadPoolExecutor(at_once) as pool:
            for name, result in [(name, pool.submit(case)) for name, case in cases]:
                try:
                    cells = result.result()
                except Failure as failure:
                    self.failures += 1
                    cells = [f"FAILED: {failure}"]
                print(f"| {' | '.join([name, *cells])} |", flush=True)
        print()
