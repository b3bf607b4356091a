"""Ten ordinary jobs in R, Python and Octave, each as a whole process: how much of it offblas reaches, and gains."""

from __future__ import annotations

import shutil
import statistics
from functools import partial

from runner import HERE, Ended, Failure, Runner, python
from timings import in_each_mode

# What each is, its name in its language's script, and its size.
JOBS = (
    ("R: lm", "R", "lm", 800),
    ("R: glm", "R", "glm", 400),
    ("R: prcomp", "R", "prcomp", 1000),
    ("R: cor, then eigen", "R", "cor", 1000),
    ("NumPy: whitening by eigh", "py", "whitening", 2000),
    ("SciPy: a constrained solve", "py", "constrained", 4000),
    ("SciPy: sqrtm", "py", "sqrtm", 1000),
    ("scikit-learn: a Gaussian process", "py", "gaussian_process", 4000),
    ("Octave: eig", "m", "eig", 1000),
    ("Octave: backslash", "m", "backslash", 4000),
)
INTERPRETERS = {"R": ["Rscript"], "m": ["octave-cli", "--norc", "--no-history", "--quiet"]}
# A larger difference, as a part of the result's largest number, is no rounding.
MOST_DIFFERENCE = 1e-8
# The reasons of calls that no GPU could have taken.
OUT_OF_REACH = ("not_routed", "not_kept")


def routed_share(ended: Ended) -> float:
    tallies = ended.report["routines"].values()
    beyond = sum(tally["reason_seconds"].get(reason, 0) for tally in tallies for reason in OUT_OF_REACH)
    return float(sum(tally["host_seconds"] for tally in tallies) - beyond) / ended.seconds


def difference(alone: Ended, other: Ended) -> float:
    expected, found = ([float(word) for word in ended.stdout.split()] for ended in (alone, other))
    return max(abs(x - y) for x, y in zip(expected, found, strict=True)) / max(map(abs, expected))


def check(runner: Runner) -> None:
    def case(language: str, name: str, size: int) -> list[str]:
        script = f"ordinary_jobs.{language}"
        command = python(script) if language == "py" else [*INTERPRETERS[language], str(HERE / script)]
        if not shutil.which(command[0]):
            raise Failure(f"{command[0]} is not installed; --python-only leaves its jobs out")
        rounds = in_each_mode(runner, [*command, name, str(size)])
        differences = [difference(never, other) for never, *others in rounds for other in others]
        if not all(each <= MOST_DIFFERENCE for each in differences):
            raise Failure(f"the results differ by {differences}")
        never, auto, always = (statistics.median(ended.seconds for ended in runs) for runs in zip(*rounds))
        speedups = [f"{never / seconds:.2f}" for seconds in (auto, always)]
        return [f"{never:.2f}", f"{routed_share(rounds[0][0]):.0%}", *speedups, f"{max(differences):.0e}"]

    def sized(size: int) -> int:
        """The sizes are for a card that holds matrices of order 4000."""
        return min(size, size * runner.largest // 4000)

    jobs = [job for job in JOBS if job[1] == "py" or not runner.is_python_only]
    rows = (
        (f"{title}, n = {sized(size)}", partial(case, language, name, sized(size)))
        for title, language, name, size in jobs
    )
    headings = ["Job", "Seconds on the CPU", "In routed calls", "Speed-up in auto", "In always", "Difference"]
    runner.table(headings, rows)
