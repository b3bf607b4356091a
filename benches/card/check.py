#!/usr/bin/env python3
"""Checks this machine's GPU from the files that `pack` has put beside this one, and prints the tables for the docs.

It needs Python 3.10 with NumPy, SciPy and scikit-learn, for some guest cases PyTorch, and for some jobs R and
Octave. It ends with status 1 if anything failed, was missing or ran out of time.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import emulation
import ordinary
import results
import timings
from runner import Runner
from timings import ORDERS

TYPES = "sdcz"
# Each part, and its seconds for one round. What one leaves goes to the next.
PARTS: dict[str, tuple[Callable[[Runner], None], int]] = {
    "selftest": (results.selftest, 70),
    "netlib": (results.netlib, 60),
    "testers": (results.testers, 90),
    "lapack": (results.lapack, 40),
    "emulation": (emulation.check, 90),
    "extensions": (results.extensions, 20),
    "keep": (results.keep, 60),
    "guests": (results.guests, 90),
    "speed": (timings.speed, 130),
    "programs": (timings.programs, 90),
    "jobs": (timings.jobs, 200),
    "ordinary": (ordinary.check, 240),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--largest", type=int, default=ORDERS[-1], help="the largest order, for a small card")
    parser.add_argument("--types", nargs="+", choices=list(TYPES), default=TYPES, help="the types that testers cover")
    parser.add_argument("--rounds", type=int, default=1, help="how often to time each whole process, for a median")
    parser.add_argument("--brief", action="store_true", help="let timed programs do their work once, to try the check")
    parser.add_argument("--without-torch", action="store_true", help="leave out the cases beside PyTorch")
    parser.add_argument("--python-only", action="store_true", help="leave out the jobs in R and Octave")
    parser.add_argument("--logs", type=Path, help="a folder in which to leave each program's output and report")
    options = parser.parse_args()
    if options.largest < 2 * ORDERS[0]:
        parser.error(f"--largest must be at least {2 * ORDERS[0]}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.logs or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        types = "".join(options.types)
        has_torch, is_python_only = not options.without_torch, options.python_only
        runner = Runner(options.largest, types, options.rounds, options.brief, has_torch, is_python_only, folder, began)
        for name in options.only:
            part, seconds = PARTS[name]
            print(f"## {name}, from {time.monotonic() - began:.0f} s\n")
            runner.deadline += seconds * options.rounds
            part(runner)
    print(f"{runner.failures} failed, in {time.monotonic() - began:.0f} s")
    return 1 if runner.failures else 0


if __name__ == "__main__":
    sys.exit(main())
