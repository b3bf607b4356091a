"""The parts of the check that take times. Their cases run one after the other."""

from __future__ import annotations

import json
import math
import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

from runner import IN_PROCESS, Ended, Failure, Runner, Settings, program, python

MODES = ("never", "auto", "always")
# Programs of calls.c, sized for 16 cores. The card gains on the first group, and not on the second.
PROGRAMS = (
    "1:2:4096:4096:4096:0",
    "1:8:4096:4096:4096:0",
    "1:60:2048:2048:2048:0",
    "1:400:1024:1024:1024:0",
    "4:8:2048:2048:2048:0",
    "1:1:1024:1024:1024:0",
    "1:8:2048:2048:2048:0",
    "1:30:8192:32:8192:0",
    "1:30:4096:4096:16:1",
    "8:1000:256:256:256:0",
    "8:3000:96:96:96:0",
)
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
    ("nmf", 4000, 2),
    ("kmeans", 2000, 10),
)
TIMED_ROUTES = ("cpu_seconds", "offblas_seconds")
ORDERS = (256, 512, 1024, 2048, 4096, 8192)


def speed(runner: Runner) -> None:
    orders = [n for n in ORDERS if n <= runner.largest]

    def engine(settings: Settings) -> list[str]:
        programs = " ".join(f"1:{runner.calls(min(200, max(5, 2**27 // n**2)))}:{n}:{n}:{n}:0" for n in orders)
        ended = runner.run(program("calls", programs), "always", settings=settings).offloaded()
        return [f"{1e3 * float(line.split()[2]):.3g}" for line in ended.stdout.splitlines()[: len(orders)]]

    rates: dict[int, dict[str, float | None]] = {}
    lapack_rows: list[dict[str, Any]] = []

    def bench(field: str) -> list[str]:
        if not rates:
            result = json.loads(runner.run(program("offblas", f"bench --json --types d --up-to {orders[-1]}")).stdout)
            lapack_rows.extend(result["drivers"])
            rates.update((case["n"], case) for case in result["cases"] if case["shape"] == "square")
        gflops = [rates.get(n, {}).get(f"{field}_gflops") for n in orders]
        if not any(gflops):
            raise Failure("it is not installed, or did not run")
        return [f"{2e-6 * n**3 / rate:.3g}" if rate else "" for n, rate in zip(orders, gflops)]

    routes = {"CPU": "cpu", "NVBLAS": "nvblas", "cuBLASXt": "cublasxt", "offblas": "offblas", "Kernel": "kernel"}
    rows = [(f"{name}, best", partial(bench, field)) for name, field in routes.items()]
    for threads, limit in (("", {}), (", one thread", {"OFFBLAS_THREADS": "1"})):
        rows.append((f"offblas, median{threads}", partial(engine, limit)))
        rows.append((f"offblas, median{threads}, in the program", partial(engine, limit | IN_PROCESS)))
    runner.table(["dgemm, ms at n", *map(str, orders)], rows)

    def of_routine(routine: str) -> list[str]:
        times = {
            row["n"]: "; ".join(f"{1e3 * row[route]:.3g}" if row[route] else "" for route in TIMED_ROUTES)
            for row in lapack_rows
            if row["routine"] == routine
        }
        return [times.get(n, "") for n in orders]

    routines = sorted({row["routine"] for row in lapack_rows})
    runner.table(["CPU; offblas, ms at n", *map(str, orders)], ((name, partial(of_routine, name)) for name in routines))


def in_each_mode(runner: Runner, command: Sequence[str]) -> list[list[Ended]]:
    """Rounds of one run in each mode."""
    return [[runner.run(command, mode) for mode in MODES] for _ in range(runner.rounds)]


def compared(rounds: list[list[Ended]]) -> list[str]:
    never, auto, always = (statistics.median(ended.seconds for ended in runs) for runs in zip(*rounds))
    return [f"{number:.2f}" for number in (never, auto, always, auto / min(never, always))]


def programs(runner: Runner) -> None:
    def case(words: str) -> list[str]:
        threads, calls, shape = words.split(":", 2)
        return compared(in_each_mode(runner, program("calls", f"{threads}:{runner.calls(int(calls))}:{shape}")))

    def fits(words: str) -> bool:
        return max(map(int, words.split(":")[2:])) <= runner.largest

    rows = ((f"`{words}`", partial(case, words)) for words in filter(fits, PROGRAMS))
    runner.table(["Whole process, seconds", *MODES, "auto over the better"], rows)


def jobs(runner: Runner) -> None:
    def case(name: str, order: int, runs: int) -> list[str]:
        rounds = in_each_mode(runner, python("jobs.py", name, order, runs))
        for never, auto, always in rounds:
            digests = [float(ended.stdout) for ended in (never, auto, always.offloaded())]
            if not all(math.isclose(digest, digests[0], rel_tol=1e-6) for digest in digests):
                raise Failure(f"the results differ: {digests}")
        return compared(rounds)

    sized = [(name, min(order, runner.largest), runner.calls(runs)) for name, order, runs in JOBS]
    rows = ((f"{name}, n = {order}, {runs} times", partial(case, name, order, runs)) for name, order, runs in sized)
    runner.table(["Whole process, seconds", *MODES, "auto over the better"], rows)
