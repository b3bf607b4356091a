"""Holds the manual's page of functions against the report and the cost model: functions_page.py OFFBLAS PAGE HEADING...

Each row under those headings is run in a process of its own. What is wrong is printed, with the row as it should be.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND, PAGE, *HEADINGS = sys.argv[1:]
N = 300
# The page's method.
CARDS, CPU_GFLOPS, LEAST_GAIN = ("RTX 4070", "H200"), 400, 1.5
ORDERS = (300, 500, 700, 1000, 1500, 2000, 3000, 4000, 6000, 8000, 12000, 16000)
NEVER = "never"

# None of these makes a call of BLAS.
NUMPY = f"""
import numpy as np
rng = np.random.default_rng(0)
A, B, X = (rng.standard_normal((rows, {N})) for rows in ({N}, {N}, {10 * N}))
S, b, y = A + A.T + {N} * np.eye({N}), B[0], X.sum(1)
"""
R = f"""
set.seed(0); noise <- function(rows) matrix(rnorm(rows * {N}), rows)
A <- noise({N}); B <- noise({N}); X <- noise({10 * N})
S <- A + t(A) + diag({N}, {N}); b <- B[, 1]; y <- as.numeric(X[, 1] + rnorm(nrow(X)) > 0)
"""
OCTAVE = f"""
A = randn({N}); B = randn({N}); X = randn({10 * N}, {N}); S = A + A' + {N} * eye({N}); b = B(:, 1); y = sum(X, 2);
"""
JULIA = f"""
A = randn({N}, {N}); B = randn({N}, {N}); X = randn({10 * N}, {N}); S = A + A' + {N}I; b = B[:, 1]; y = vec(sum(X, dims=2))
"""
SCIKIT_LEARN = "cluster decomposition discriminant_analysis ensemble gaussian_process kernel_ridge linear_model svm"


def program(heading, call):
    if heading == "scikit-learn":
        imports = "".join(f"from sklearn.{module} import *\n" for module in SCIKIT_LEARN.split())
        return [sys.executable, "-W", "ignore", "-c", imports + NUMPY + call]
    return {
        "NumPy": [sys.executable, "-c", NUMPY + call],
        "SciPy": [sys.executable, "-c", "from scipy import linalg\n" + NUMPY + call],
        "R": ["Rscript", "-e", f"{R} invisible({call})"],
        "Octave": ["octave-cli", "--norc", "--no-history", "--eval", f"{OCTAVE} {call};"],
        "Julia": ["julia", "-L", "offblas.jl", "-e", JULIA + call],
    }[heading]


def report_of(heading, call):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        run = [COMMAND, "run", "--quiet", "--mode", "never", "--report", path, "--"]
        subprocess.run(run + program(heading, call), check=True, stdout=subprocess.DEVNULL)
        return json.loads(path.read_text()) if path.exists() else {"routines": {}, "shapes": []}


def is_movable(report, routine):
    return routine not in ("dgemv", "dsymv") and "not_routed" not in report["routines"][routine]["reasons"]


def least_order(shape, card):
    """A size that is below the order, such as one right-hand side, does not grow with it."""
    for order in ORDERS:
        sizes = [str(size * order // N if size >= N - 1 else size) for size in (shape[edge] for edge in "mnk")]
        arguments = ["explain", shape["routine"], *sizes, "--gpu", card, "--host-gflops", str(CPU_GFLOPS), "--json"]
        answer = json.loads(subprocess.run([COMMAND, *arguments], check=True, capture_output=True).stdout)
        if answer["route"] == "device" and answer["host_seconds"] >= LEAST_GAIN * answer["device_seconds"]:
            return str(order)
    return NEVER


def gaining_row(report, routine):
    """The routine must do a good part of the arithmetic. Its order is that of its largest call."""
    shapes = [shape for shape in report["shapes"] if is_movable(report, shape["routine"])]
    flops = {name: sum(shape["flops"] for shape in shapes if shape["routine"] == name) for name in report["routines"]}
    if not shapes:
        return ["no large call"]
    if flops.get(routine, 0) < max(flops.values()) / 3:
        routine = max(flops, key=flops.get)
    own = [shape for shape in shapes if shape["routine"] == routine]
    largest = max(own, key=lambda shape: shape["flops"] / shape["calls"])
    return [routine, *(least_order(largest, card) for card in CARDS)]


def staying_row(report, routine):
    """It calls a routine that offblas cannot move, or else makes no large call of any."""
    stuck = [name for name in report["routines"] if not is_movable(report, name)]
    if routine == "none":
        return [max(report["shapes"], key=lambda shape: shape["seconds"])["routine"] if report["shapes"] else "none"]
    return [routine if routine in stuck else f"one of {stuck}"]


def is_near(found, listed):
    """The CPU's memory is taken to be like this machine's, which may move an order by one step."""
    steps = [*map(str, ORDERS), NEVER]
    return abs(steps.index(found) - steps.index(listed)) <= 1


def rows():
    """A call, and the cells that are checked. A table of calls that gain has a column for each card."""
    heading = None
    for line in Path(PAGE).read_text().splitlines():
        heading = line.removeprefix("## ") if line.startswith("## ") else heading
        if heading in HEADINGS and (row := re.fullmatch(r"\| `(.*?)` \| (.*) \|", line)):
            yield heading, row[1], row[2].split(" | ")


checked, failures = dict.fromkeys(HEADINGS, 0), 0
for heading, call, cells in rows():
    report, gains = report_of(heading, call), len(cells) == 1 + len(CARDS)
    found = (gaining_row if gains else staying_row)(report, cells[0])
    checked[heading] += 1
    if found[0] != cells[0] or not all(map(is_near, found[1:], cells[1:])):
        failures += 1
        print(f"{heading}: | `{call}` | {' | '.join(found)} |")
print(checked)
sys.exit(bool(failures) or not all(checked.values()))
