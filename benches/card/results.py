"""The parts of the check that ask whether the card's results are right."""

from __future__ import annotations

import json
import shutil
import sys
from functools import partial

from runner import CORES, EXCERPT, HERE, IN_PROCESS, WAYS, Case, Ended, Failure, Runner, Settings, program, python

LEVEL_3 = "gemm,symm,hemm,syrk,herk,syr2k,her2k,trmm,trsm"
# LAPACK's testers: the program, its input, the groups of tests in it, and the routines that it must offload.
TESTERS = (
    ("xlintst", "{}test", 7, "getrf getrs gesv getri potrf potrs posv potri trtrs trtri geqrf orgqr ormqr gels gelsd"),
    ("xeigtst", "sep", 2, "syev syevd syevr syevx"),
    ("xeigtst", "{}sg", 1, "sygv sygvd sygvx"),
    ("xeigtst", "svd", 2, "gesvd gesdd"),
)
# The paths of the first tester that call those routines.
LINEAR_PATHS = ("GE", "PO", "TR", "QR", "LS")
# Steps of routines.py. Each error may be so many times the CPU's, or so many roundings if that is more.
HARD_MATRICES = ("eigh", "svd", "qr", "lstsq", "solve", "pca")
FACTOR, ROUNDINGS = 8, 8
# Steps of expert.py, the routine that each must offload, and its settings.
EXPERT_STEPS: dict[str, tuple[str, Settings]] = {
    "saddle_points": ("dsytrf", {}),
    "many_pivots": ("ssytrf", {}),
    "balancing": ("dgeevx", {"OFFBLAS_PANEL": "8"}),
}
# Those of linear_models.R.
DESIGNS = ("tall", "square", "wide", "triangular", "factors", "glm", "deficient")
EXTENSIONS = ("gemm_batch", "gemm_batch_strided", "gemmtr")
# For extensions.c: so many calls, the longest edge and the most members.
BATCH_SIZES = ("20 24 9", "4 40 300", "4 200 3")
# Steps of keep.c, and jobs of iterative.py.
KEPT_STEPS = ("each:0", "each:8", "soak:1:1:30", "soak:2:4:15")
ITERATIVE_JOBS = ("nmf truncated_svd", "cg eigsh lobpcg tall solves")
# Steps of scenarios.c, and the exit status of each.
SCENARIOS = {
    "beta_zero alpha_zero huge_lda hidden_lengths other_triangle wild_values": 0,
    "product:99 fork:3 threads:12:4:32768": 0,
    "guest flags": 0,
    "product:{n} overwrite:{n} read_only_into_fresh:{n} cblas:{n}": 0,
    "atexit product:99 background:3:1 exit:4": 4,
}
# Cases of guest.py that run each way, and those that need the device process.
GUESTS, TORCH_GUESTS = ("reset", "specials", "soak"), ("torch_both", "capture")
ISOLATED_GUESTS = ("fork_then_cuda", "late_choice", "workers")


def selftest(runner: Runner) -> None:
    lowering = {"NVIDIA_TF32_OVERRIDE": "1", "CUBLAS_EMULATE_DOUBLE_PRECISION": "1"}

    def case(settings: Settings) -> list[str]:
        result = json.loads(runner.run(program("offblas", "selftest --json"), settings=settings).stdout)
        if not result["devices"]:
            raise Failure('no device was opened; run "offblas doctor"')
        # In the program, a solver is not used where a variable would lower its precision.
        if not result["drivers"] and settings != lowering | IN_PROCESS:
            raise Failure('the device has no solver; run "offblas doctor"')
        counts = f"{len(result['routines'])} routines and {len(result['drivers'])} LAPACK routines"
        return [f"{counts} right on {result['devices'][0]['name']}"]

    cases = {f"Defaults{way}": settings for way, settings in WAYS.items()}
    cases |= {"Lower precision": lowering, "Lower precision, in the program": lowering | IN_PROCESS}
    runner.table(["Settings", "Result"], ((name, partial(case, values)) for name, values in cases.items()), CORES)


def blas_tester(runner: Runner, elem: str, settings: Settings) -> Ended:
    command, stdin = program(f"netlib/xblat3{elem}"), (HERE / "netlib" / f"{elem}blat3.in").read_text()
    ended = runner.run(command, "always", blas="netlib", stdin=stdin, settings=settings).offloaded()
    # The testers exit with 0 whatever happens.
    verdict = (ended.folder / f"{elem}blat3.out").read_text()
    if verdict.count("PASSED") != (12 if elem in "sd" else 18) or "FAIL" in verdict or "SUSPECT" in verdict:
        raise Failure(repr(verdict[-EXCERPT:]))
    return ended


def netlib(runner: Runner) -> None:
    def case(elem: str, settings: Settings) -> list[str]:
        return [f"passed, with {blas_tester(runner, elem, settings).total('device')} calls on the device"]

    cases = [(f"xblat3{elem}", partial(case, elem, {})) for elem in runner.types]
    cases += [(f"xblat3{elem}, in the program", partial(case, elem, IN_PROCESS)) for elem in runner.types]
    runner.table(["Tester", "Result"], cases, CORES)


def in_type(elem: str, real_name: str) -> str:
    return elem + (real_name if elem in "sd" else real_name.replace("sy", "he").replace("or", "un"))


def tester_input(name: str, elem: str) -> str:
    """A stock input, with only the paths that we offload and the first block size: the device has none."""
    lines = []
    for line in (HERE / "netlib" / f"{name}.in").read_text().splitlines():
        is_path = name.endswith("test") and line.startswith(elem.upper()) and not line.startswith("Data")
        if "Number of values of NB" in line or "Number of parameter values" in line:
            lines.append("1")
        elif not is_path or line[1:3] in LINEAR_PATHS:
            lines.append(line)
    return "\n".join([*lines, ""])


def testers(runner: Runner) -> None:
    def case(elem: str, tester: str, name: str, groups: int, offloaded: str) -> list[str]:
        routines = [in_type(elem, stem) for stem in offloaded.split()]
        # A threshold of its own sends a routine to the device at any size.
        settings = {f"OFFBLAS_{routine.upper()}_THRESH": "1" for routine in routines}
        settings[f"OFFBLAS_{elem.upper()}GEMM_THRESH"] = "1e12"
        command, stdin = program(f"netlib/{tester}{elem}"), tester_input(name, elem)
        ended = runner.run(command, "threshold", blas="netlib", stdin=stdin, settings=settings).offloaded(routines)
        complaints = [line for line in ended.stdout.splitlines() if "failed" in line or "***" in line]
        if complaints or ended.stdout.count("passed the threshold") != groups:
            raise Failure(repr(complaints or ended.stdout[-EXCERPT:]))
        return [f"passed, with {ended.total('device')} calls on the device"]

    cases = [
        (f"{tester}{elem}, {name.format(elem)}", partial(case, elem, tester, name.format(elem), groups, offloaded))
        for tester, name, groups, offloaded in TESTERS
        for elem in runner.types
    ]
    runner.table(["Tester", "Result"], cases, CORES)


def lapack(runner: Runner) -> None:
    # Products stay on the CPU, to measure the errors with.
    settings = {"OFFBLAS_SKIP": LEVEL_3, "OPENBLAS_NUM_THREADS": "1"}

    def hard_matrices(step: str) -> list[str]:
        never, always = (
            runner.run(python("routines.py", step), mode, settings=settings) for mode in ("never", "always")
        )
        ratios = {}
        for on_cpu, on_card in zip(never.stdout.splitlines(), always.offloaded().stdout.splitlines(), strict=True):
            name, error = on_card.split()
            ratios[name] = float(error) / max(float(on_cpu.split()[1]), ROUNDINGS * sys.float_info.epsilon)
        if worse := {name: ratio for name, ratio in ratios.items() if not ratio <= FACTOR}:
            raise Failure(f"errors over the CPU's: {worse}")
        return [f"{len(ratios)} errors, at most {max(ratios.values()):.1f} times the CPU's"]

    def contract(steps: str, way: Settings) -> list[str]:
        command = program("routines", steps)
        runner.run(command, "always", blas="netlib", settings={**settings, **way, "OFFBLAS_PANEL": "8"}).offloaded()
        return ["right"]

    def expert(step: str, routine: str, more: Settings) -> list[str]:
        command = python("expert.py", HERE / "netlib" / "liblapack.so.3", step)
        runner.run(command, "always", blas="netlib", settings=settings | more).offloaded([routine])
        return ["right"]

    def linear_models() -> list[str]:
        if not shutil.which("Rscript"):
            raise Failure("Rscript is not installed; --python-only leaves this out")
        command = ["Rscript", str(HERE / "linear_models.R"), str(runner.folder / "alone.rds"), *DESIGNS]
        runner.run(command, settings=settings)
        runner.run(command, "always", settings=settings).offloaded(["dqrdc2"])
        return ["as in R alone"]

    cases: list[Case] = [(f"Hard matrices: {step}", partial(hard_matrices, step)) for step in HARD_MATRICES]
    cases += [(step.replace("_", " ").capitalize(), partial(expert, step, *how)) for step, how in EXPERT_STEPS.items()]
    cases += [] if runner.is_python_only else [("R's linear models", linear_models)]
    contracts = {"Only what LAPACK writes": "eigh values subset svd solve invert indefinite", "Six threads": "threads"}
    for name, steps in contracts.items():
        cases += [(name + note, partial(contract, steps, way)) for note, way in WAYS.items()]
    runner.table(["Case", "Result"], cases, CORES)


def extensions(runner: Runner) -> None:
    def case(sizes: str) -> list[str]:
        routines = [elem + name for name in EXTENSIONS for elem in runner.types]
        command = program("extensions", f"4 %s_ cblas_%s {sizes} {' '.join(routines)}")
        never, always = (runner.run(command, mode, blas="netlib") for mode in ("never", "always"))
        if never.stdout != always.offloaded(routines).stdout:
            raise Failure("its checksums are not the CPU's")
        return ["exact"]

    cases = ((sizes, partial(case, sizes)) for sizes in BATCH_SIZES)
    runner.table(["Calls, longest edge, most members", "Result"], cases, CORES)


def keep(runner: Runner) -> None:
    def case(command: list[str], blas: str, way: Settings) -> list[str]:
        ended = runner.run(command, "always", blas=blas, settings={"OFFBLAS_KEEP": "1", **way}).offloaded()
        kept, uploaded = ended.total("kept_bytes"), ended.total("upload_bytes")
        if not kept:
            raise Failure('nothing was kept; run "offblas doctor"')
        return [f"right, with {kept / (kept + uploaded):.0%} of the uploads spared"]

    cases: list[Case] = [
        (f"`{steps}`{note}", partial(case, program("keep", steps), "netlib", way))
        for steps in KEPT_STEPS
        for note, way in WAYS.items()
    ]
    for jobs in (*ITERATIVE_JOBS, " ".join(runner.types)):
        cases.append((jobs, partial(case, python("iterative.py", *jobs.split()), "openblas", {})))
    runner.table(["Case", "Result"], cases, CORES)


def guests(runner: Runner) -> None:
    def scenario(steps: str, status: int, way: Settings) -> list[str]:
        command = program("scenarios", steps.format(n=min(3000, runner.largest)))
        # OpenBLAS itself may hang at an exit during its calls, and its thread-local data fills a small stack.
        runner.run(command, "always", blas="netlib", status=status, settings=way).offloaded()
        return ["right"]

    def guest(name: str, way: Settings) -> list[str]:
        runner.run(python("guest.py", name, min(1500, runner.largest)), "always", settings=way).offloaded()
        return ["right"]

    def killed() -> list[str]:
        ended = runner.run(python("guest.py", "killed", min(1500, runner.largest)), "always", warnings=1)
        if ended.total("device") < 2:
            raise Failure("the device was not used again")
        return ["right"]

    cases: list[Case] = [
        (f"`{steps}`{note}", partial(scenario, steps, status, way))
        for steps, status in SCENARIOS.items()
        for note, way in WAYS.items()
    ]
    for name in GUESTS + (TORCH_GUESTS if runner.has_torch else ()):
        cases += [(name, partial(guest, name, {})), (f"{name}, in the program", partial(guest, name, IN_PROCESS))]
    cases += [(name, partial(guest, name, {})) for name in ISOLATED_GUESTS]
    runner.table(["Case", "Result"], [*cases, ("killed", killed)], CORES)
    if runner.has_torch:
        runner.table(["With the card to itself", "Result"], [("full_card", partial(guest, "full_card", {}))])
