#!/usr/bin/env python3
"""Checks this machine's GPU from the files that `pack` has put beside this one, and prints the tables for the docs.

It needs Python 3.10 with NumPy, SciPy and scikit-learn, and for some guest cases PyTorch. It ends with
status 1 if anything failed, was missing or ran out of time.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MODES = ("never", "auto", "always")
# Steps of scenarios.c, and the exit status of each.
SCENARIOS = {
    "beta_zero alpha_zero huge_lda hidden_lengths other_triangle wild_values": 0,
    "product:99 fork:3 threads:12:4:32768": 0,
    "guest flags": 0,
    "product:{n} overwrite:{n} read_only_into_fresh:{n} cblas:{n}": 0,
    "atexit product:99 background:3:1 exit:4": 4,
}
# Cases of guest.py. Each is offloaded, but for those that `auto` must leave to the program.
GUESTS = ("reset", "specials", "soak")
TORCH_GUESTS = ("torch_both", "capture", "full_card")
LEFT_TO_TORCH = ("fork_then_cuda", "late_choice")
# Jobs of jobs.py: a name, an order and how many times it runs.
JOBS = (
    ("matmul", 1024, 200),
    ("matmul", 4096, 7),
    ("matmul", 8192, 2),
    ("gram", 4096, 7),
    ("thin", 8192, 30),
    ("stack", 128, 8),
    ("solve", 8192, 1),
    ("lu", 8192, 2),
    ("chol", 8192, 2),
    ("eigh", 4096, 1),
    ("svd", 2048, 2),
    ("qr", 4096, 1),
    ("lstsq", 2048, 2),
    ("inv", 4096, 3),
    ("eig", 1536, 1),
    ("nmf", 4000, 1),
    ("kmeans", 2000, 1),
)
TIMED_ROUTES = ("cpu_seconds", "offblas_seconds")
ORDERS = (256, 512, 1024, 2048, 4096, 8192)


class Failure(Exception):
    """One case has gone wrong."""


@dataclass
class Ended:
    """A program that has run."""

    stdout: str
    seconds: float
    report: dict[str, Any]

    def calls(self, route: str) -> int:
        return sum(int(tally[route]) for tally in self.report.get("routines", {}).values())

    def offloaded(self) -> Ended:
        if not self.calls("device") or self.calls("recovered"):
            raise Failure(f"{self.calls('device')} calls ran on the device, and {self.calls('recovered')} met a fault")
        return self


@dataclass
class Check:
    """One run of the whole check."""

    largest: int
    has_torch: bool
    folder: Path
    deadline: float = 0.0
    failures: int = 0

    def run(
        self,
        command: Sequence[str | Path],
        mode: str | None = None,
        *,
        blas: str = "openblas",
        status: int = 0,
        stdin: str = "",
        settings: dict[str, str] | None = None,
    ) -> Ended:
        """Runs a program, under the library if it has a mode."""
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        path = [str(HERE / blas), str(HERE / "runtime"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        variables = {**os.environ, "LD_LIBRARY_PATH": ":".join(path), **(settings or {})}
        if mode:
            variables.update(LD_PRELOAD=str(HERE / "liboffblas.so"), OFFBLAS_MODE=mode, OFFBLAS_REPORT=str(report))
        began, pipe = time.monotonic(), subprocess.PIPE
        if began >= self.deadline:
            raise Failure("no time was left for it")
        with subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            env=variables,
            cwd=self.folder,
            start_new_session=True,
        ) as child:
            try:
                stdout, stderr = child.communicate(stdin, self.deadline - began)
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                raise Failure("it ran out of time") from None
        if child.returncode != status:
            raise Failure(f"status {child.returncode}: {(stderr.strip() or stdout.strip())[-300:]!r}")
        return Ended(stdout, time.monotonic() - began, json.loads(report.read_text()) if report.exists() else {})

    def table(self, header: Sequence[str], rows: Iterable[tuple[str, Callable[[], Sequence[str]]]]) -> None:
        """Prints a row for each case as it ends, or why it failed."""
        print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for name, case in rows:
            try:
                cells = case()
            except Failure as failure:
                self.failures += 1
                cells = [f"FAILED: {failure}"]
            print(f"| {' | '.join([name, *cells])} |", flush=True)

    def selftest(self) -> None:
        def case(settings: dict[str, str]) -> list[str]:
            result = json.loads(self.run([HERE / "offblas", "selftest", "--json"], settings=settings).stdout)
            if not result["devices"]:
                raise Failure('no device was opened; run "offblas doctor"')
            # A solver is not used where a variable would lower its precision.
            if not result["drivers"] and not settings:
                raise Failure('the device has no solver; run "offblas doctor"')
            counts = f"{len(result['routines'])} routines and {len(result['drivers'])} LAPACK drivers"
            return [f"{counts} right on {result['devices'][0]['name']}"]

        lowering = dict.fromkeys(("NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_DOUBLE_PRECISION"), "1")
        cases: dict[str, dict[str, str]] = {
            "Defaults": {},
            "Variables that lower precision": lowering,
            "One packing thread": {"OFFBLAS_THREADS": "1"},
        }
        self.table(["Settings", "Result"], ((name, partial(case, values)) for name, values in cases.items()))

    def netlib(self) -> None:
        def case(elem: str) -> list[str]:
            stdin = (HERE / "netlib" / f"{elem}blat3.in").read_text()
            ended = self.run([HERE / "netlib" / f"xblat3{elem}"], "always", blas="netlib", stdin=stdin).offloaded()
            # The testers exit with 0 whatever happens.
            verdict = (self.folder / f"{elem}blat3.out").read_text()
            if verdict.count("PASSED") != (12 if elem in "sd" else 18) or "FAIL" in verdict or "SUSPECT" in verdict:
                raise Failure(repr(verdict[-300:]))
            return [f"passed, with {ended.calls('device')} calls on the device"]

        self.table(["Tester", "Result"], ((f"xblat3{elem}", partial(case, elem)) for elem in "sdcz"))

    def guests(self) -> None:
        def scenario(steps: str, status: int, threads: str) -> list[str]:
            words = steps.format(n=min(3000, self.largest)).split()
            # OpenBLAS itself may hang at an exit during its calls, and its thread-local data fills a small stack.
            command, settings = [str(HERE / "scenarios"), *words], {"OFFBLAS_THREADS": threads}
            self.run(command, "always", blas="netlib", status=status, settings=settings).offloaded()
            return ["right"]

        def guest(name: str) -> list[str]:
            command = [sys.executable, str(HERE / "guest.py"), name, str(min(1500, self.largest))]
            if name not in LEFT_TO_TORCH:
                self.run(command, "always").offloaded()
            elif "program_runtime" not in json.dumps(self.run(command, "auto").report):
                raise Failure("the report does not say that the start was left to the program")
            return ["right"]

        # One packing thread takes the direct copies, where the card has them.
        rows = [
            (f"`{steps}`{note}", partial(scenario, steps, status, threads))
            for steps, status in SCENARIOS.items()
            for threads, note in (("", ""), ("1", ", one thread"))
        ]
        names = GUESTS + (TORCH_GUESTS + LEFT_TO_TORCH if self.has_torch else ())
        self.table(["Case", "Result"], rows + [(name, partial(guest, name)) for name in names])

    def speed(self) -> None:
        orders = [n for n in ORDERS if n <= self.largest]

        def engine(threads: str) -> list[str]:
            programs = [f"1:{min(200, max(5, 2**27 // n**2))}:{n}:{n}:{n}:0" for n in orders]
            lines = (
                self.run([HERE / "calls", *programs], "always", settings={"OFFBLAS_THREADS": threads})
                .offloaded()
                .stdout
            )
            return [f"{1e3 * float(line.split()[2]):.3g}" for line in lines.splitlines()[: len(orders)]]

        rates: dict[int, dict[str, float | None]] = {}
        drivers: list[dict[str, Any]] = []

        def bench(field: str) -> list[str]:
            if not rates:
                command = [str(HERE / "offblas"), "bench", "--json", "--types", "d", "--up-to", str(orders[-1])]
                result = json.loads(self.run(command).stdout)
                cases = result["cases"]
                drivers.extend(result["drivers"])
                rates.update((case["n"], case) for case in cases if case["shape"] == "square")
            gflops = [rates.get(n, {}).get(f"{field}_gflops") for n in orders]
            if not any(gflops):
                raise Failure("it is not installed, or did not run")
            return [f"{2e-6 * n**3 / rate:.3g}" if rate else "" for n, rate in zip(orders, gflops)]

        routes = {"CPU": "cpu", "NVBLAS": "nvblas", "cuBLASXt": "cublasxt", "offblas": "offblas", "Kernel": "kernel"}
        rows = [(f"{name}, best", partial(bench, field)) for name, field in routes.items()]
        rows += [("offblas, median", partial(engine, "")), ("offblas, median, one thread", partial(engine, "1"))]
        self.table(["dgemm, ms at n", *map(str, orders)], rows)

        def driver(routine: str) -> list[str]:
            times = {
                row["n"]: "; ".join(f"{1e3 * row[route]:.3g}" if row[route] else "" for route in TIMED_ROUTES)
                for row in drivers
                if row["routine"] == routine
            }
            return [times.get(n, "") for n in orders]

        print()
        routines = sorted({row["routine"] for row in drivers})
        self.table(["CPU; offblas, ms at n", *map(str, orders)], ((name, partial(driver, name)) for name in routines))

    def jobs(self) -> None:
        def case(name: str, order: int, runs: int) -> list[str]:
            command = [sys.executable, str(HERE / "jobs.py"), name, str(order), str(runs)]
            never, auto, always = (self.run(command, mode) for mode in MODES)
            digests = [float(ended.stdout) for ended in (never, auto, always.offloaded())]
            if not all(math.isclose(digest, digests[0], rel_tol=1e-6) for digest in digests):
                raise Failure(f"the results differ: {digests}")
            ratio = auto.seconds / min(never.seconds, always.seconds)
            return [*(f"{ended.seconds:.2f}" for ended in (never, auto, always)), f"{ratio:.2f}"]

        sized = [(name, min(order, self.largest), runs) for name, order, runs in JOBS]
        rows = ((f"{name}, n = {order}, {runs} times", partial(case, name, order, runs)) for name, order, runs in sized)
        self.table(["Whole process, seconds", *MODES, "auto over the better"], rows)


# Each part, and its seconds. What one leaves goes to the next, and together they stay under ten minutes.
PARTS: dict[str, tuple[Callable[[Check], None], int]] = {
    "selftest": (Check.selftest, 70),
    "netlib": (Check.netlib, 60),
    "guests": (Check.guests, 110),
    "speed": (Check.speed, 120),
    "jobs": (Check.jobs, 200),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--largest", type=int, default=ORDERS[-1], help="the largest order, for a small card")
    parser.add_argument("--without-torch", action="store_true", help="leave out the cases beside PyTorch")
    options = parser.parse_args()
    if options.largest < 2 * ORDERS[0]:
        parser.error(f"--largest must be at least {2 * ORDERS[0]}")
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        check = Check(options.largest, not options.without_torch, Path(folder), began)
        for name in options.only:
            part, seconds = PARTS[name]
            print(f"\n## {name}\n")
            check.deadline += seconds
            part(check)
    print(f"\n{check.failures} failed, in {time.monotonic() - began:.0f} s")
    return 1 if check.failures else 0


if __name__ == "__main__":
    sys.exit(main())
