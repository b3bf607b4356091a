"""The part of the check on emulated doubles. It forces them, so it runs on a card that would not choose them too."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial

from results import blas_tester
from runner import CORES, Case, Ended, Failure, Runner, Settings, program, python
from timings import ORDERS

FORCED: Settings = {"OFFBLAS_EMULATE": "always"}
# The families of accuracy.py.
FAMILIES = ("products", "equations", "least_squares", "eigenvalues", "pencils", "singular_values")
FAMILY_ORDER = 96
# The device process must not get these.
LOWERING: Settings = {
    "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT": "20",
    "CUBLAS_EMULATION_SPECIAL_VALUES_SUPPORT_MASK": "0",
}


def right(run: Callable[[], Ended]) -> list[str]:
    if not (count := run().offloaded().total("emulated")):
        raise Failure("nothing was emulated")
    return [f"right, with {count} emulated calls"]


def results(runner: Runner) -> None:
    def forced(command: list[str], settings: Settings) -> Callable[[], list[str]]:
        settings = {**FORCED, "OPENBLAS_NUM_THREADS": "1", **settings}
        return partial(right, partial(runner.run, command, "always", settings=settings))

    types = "".join(elem for elem in runner.types if elem in "dz") or "d"
    cases: list[Case] = [
        (f"xblat3{elem}", partial(right, partial(blas_tester, runner, elem, FORCED))) for elem in types
    ]
    spread = python("exponents.py", "spread")
    cases += [("Spread exponents", forced(spread, {})), ("The same, with cuBLAS's variables", forced(spread, LOWERING))]
    for family in FAMILIES[: runner.calls(len(FAMILIES))]:
        command = python("accuracy.py", FAMILY_ORDER, types, family)
        cases.append((f"Accuracy: {family}", forced(command, {"OFFBLAS_PANEL": "8"})))
    # Beyond order 2048, a tile comes back in strips.
    order = min(5000, runner.largest)
    cases.append((f"An exact product of order {order}", forced(program("scenarios", f"product:{order}"), {})))
    runner.table(["Case", "Result"], cases, CORES)


def speed(runner: Runner) -> None:
    orders = [n for n in ORDERS if n <= runner.largest]

    def case(emulate: str) -> list[str]:
        programs = " ".join(f"1:{runner.calls(3)}:{n}:{n}:{n}:0" for n in orders)
        ended = runner.run(program("calls", programs), "always", settings={"OFFBLAS_EMULATE": emulate}).offloaded()
        return [f"{1e3 * float(line.split()[2]):.3g}" for line in ended.stdout.splitlines()[: len(orders)]]

    rows = [(f"`OFFBLAS_EMULATE={emulate}`", partial(case, emulate)) for emulate in ("0", "1", "always")]
    runner.table(["dgemm, median ms at n", *map(str, orders)], rows)


def check(runner: Runner) -> None:
    def is_on() -> list[str]:
        found = json.loads(runner.run(program("offblas", "doctor --json"), settings=FORCED).stdout)["emulation"]
        if not found:
            raise Failure('no device was opened; run "offblas doctor"')
        if not found["on"] and (found["cure"] or "check" in found["cause"]):
            raise Failure(f"{found['cause']}: {found['cure']}")
        if found["on"]:
            parts.extend([results, speed])
        return ["on" if found["on"] else f"none, since {found['cause']}"]

    parts: list[Callable[[Runner], None]] = []
    runner.table(["Case", "Result"], [("Emulated doubles", is_on)])
    for part in parts:
        part(runner)
