"""Holds each routed routine's errors against the host's own, on hard but ordinary matrices.

Each case runs on the CPU and then offloaded. Every error is a pure number that does not depend on the matrix's
units. Ours may be FACTOR times the host's, or times a floor of rounding if that is more. The device must have
computed the case, unless its matrix is graded and its routine finds eigenvalues.

Arguments: the order, the types, and the families. Prints each miss, and then how many errors were compared.
"""

# A case is run before its generator goes on, so its functions may use the loop's variables.
# ruff: noqa: B023

import ctypes
import itertools
import sys
import warnings

import numpy as np
from scipy.linalg import blas, eig, eigh, lapack, svd

process = ctypes.CDLL(None)
NEVER, ALWAYS = 0, 1
FACTOR, FLOOR_ROUNDINGS = 10, 4
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
N = int(sys.argv[1])
warnings.simplefilter("ignore")


def adjoint(a):
    return a.conj().T


def wide(a):
    """In a type whose rounding does not matter beside that of `a`."""
    is_single = np.finfo(a.dtype).bits == 32
    return a.astype(np.result_type(a.dtype, np.float64 if is_single else np.longdouble))


def largest(errors, sizes=1):
    return float(np.max(abs(errors) / np.where(sizes == 0, 1, sizes)))


def hermitian(half, lower):
    half = np.tril(half) if lower else np.triu(half)
    return half + adjoint(half) - np.diag(half.diagonal())


class Matrices:
    """Those of one type. Each is as hard as the type allows."""

    def __init__(self, prefix):
        self.prefix, self.type, self.rng = prefix, TYPES[prefix], np.random.default_rng(0)
        self.is_complex, self.epsilon = prefix in "cz", float(np.finfo(self.type).eps)
        is_double = prefix in "dz"
        self.decades, self.unit = (10, 1e-19) if is_double else (4, 1e-6)
        self.nugget = 1e-10 if is_double else 1e-3
        # These leave the values of a real matrix exactly as they are.
        self.phases = self.rng.choice([1, 1j, -1, -1j] if self.is_complex else [1, -1], N)
        self.distances = (np.arange(N)[:, None] - np.arange(N)).astype(float)
        falling = np.logspace(0, -self.decades, N)
        self.scales = {"falling": falling, "rising": falling[::-1], "scaled": self.rng.permutation(falling)}
        self.scales["slightly falling"] = np.logspace(0, -1.5, N)

    def typed(self, real):
        return (self.phases[:, None] * real * self.phases.conj()).astype(self.type)

    def real(self, typed):
        return (self.phases.conj()[:, None] * typed * self.phases).real.astype(float)

    def random(self, rows, cols):
        parts = self.rng.standard_normal((2, rows, cols))
        return (parts[0] + 1j * parts[1] if self.is_complex else parts[0]).astype(self.type)

    def kernel(self):
        return np.exp(-((self.distances / N) ** 2) / 0.02) + self.nugget * np.eye(N)

    def overlap_width(self):
        return 2.4 if self.prefix in "dz" else 1.3

    def overlap(self):
        return np.exp(-((self.distances / self.overlap_width()) ** 2) / 2)

    def definite(self):
        correlation, samples = 0.5 ** abs(self.distances), self.rng.standard_normal((2 * N, N))
        basis = np.linalg.qr(samples[:N])[0]
        clustered = (basis * (1 + np.arange(N) % 3 + 30 * self.epsilon * self.rng.random(N))) @ basis.T
        real = {"kernel": self.kernel(), "overlap": self.overlap(), "clusters": (clustered + clustered.T) / 2}
        real |= {"covariance": samples.T @ samples, "units": self.unit * correlation}
        real |= {name: correlation * np.outer(scale, scale) for name, scale in self.scales.items()}
        return {name: self.typed(matrix) for name, matrix in real.items()}

    def general(self):
        noise = self.rng.standard_normal((N, N))
        real = {"kernel": self.kernel()[::-1], "noise": noise, "units": self.unit * noise}
        for name, scale in self.scales.items():
            real |= {f"{name} rows": scale[:, None] * noise, f"{name} columns": noise * scale}
        return {name: self.typed(matrix) for name, matrix in real.items()}

    def pencils(self):
        """Some A, and their B: an oscillator in a basis of overlapping Gaussians, and others."""
        definite, width = self.definite(), self.overlap_width()
        middles = (np.arange(N)[:, None] + np.arange(N) - N) / (2 * N)
        energy = (1 - (self.distances / width) ** 2) / (2 * (width / N) ** 2) + 5e3 * middles**2
        yield "overlap", [self.typed(self.overlap() * energy)], definite["overlap"]
        # On any route, this one's error varies tenfold from one A to the next.
        yield "kernel", [self.definite()["covariance"] for _ in range(3)], definite["kernel"]
        yield "units", [definite["units"]], definite["clusters"]
        yield "falling", [definite["falling"]], definite["clusters"]
        yield "rising", [definite["clusters"]], definite["rising"]

    def routine(self, name, library=lapack):
        if self.is_complex:
            name = name.replace("sy", "he").replace("org", "ung").replace("orm", "unm")
        return getattr(library, self.prefix + name)


def exact_singular_values(real):
    """Jacobi's method keeps every digit, however the rows and the columns are scaled."""
    values, _, _, work, _, info = lapack.dgejsv(real, joba=2, jobu=3, jobv=3, jobp=1)
    assert info == 0
    return values * work[0] / work[1]


def solution_errors(a, b):
    return lambda x: {"residual": largest(wide(a) @ x - b, abs(a) @ abs(x) + abs(b))}


def inverse_errors(a):
    def errors(x):
        left, right = wide(x) @ a - np.eye(N), a @ wide(x) - np.eye(N)
        return {"X A - I": largest(left, abs(x) @ abs(a) + 1), "A X - I": largest(right, abs(a) @ abs(x) + 1)}

    return errors


def cholesky_errors(a, lower):
    def errors(factor):
        factor, roots = wide(np.tril(factor) if lower else adjoint(np.triu(factor))), abs(a.diagonal()) ** 0.5
        return {"residual": largest(factor @ adjoint(factor) - a, np.outer(roots, roots))}

    return errors


def lu_errors(a):
    def errors(result):
        factors, pivots, _ = result
        lower, upper, swapped = np.tril(factors, -1) + np.eye(N), np.triu(factors), a.copy()
        for step, row in enumerate(pivots):
            swapped[[step, row]] = swapped[[row, step]]
        return {"residual": largest(lower @ wide(upper) - swapped, abs(lower) @ abs(upper))}

    return errors


def orthogonality(q):
    return largest(adjoint(wide(q)) @ q - np.eye(q.shape[1]))


def factors(x):
    """Of a kernel that is barely definite, on which inverted blocks lose most."""
    kernel = x.typed(np.exp(-((x.distances / N) ** 2) / 2e-4) + 80 * x.epsilon * np.eye(N))
    for lower in (True, False):
        yield "potrf", f"kernel {lower=}", lambda: x.routine("potrf")(kernel, lower)[0], cholesky_errors(kernel, lower)
    yield "getrf", "kernel", lambda: x.routine("getrf")(kernel[::-1]), lu_errors(kernel[::-1])


def equations(x):
    for (name, a), lower in itertools.product(x.definite().items(), (True, False)):
        case, b, factor = f"{name} {lower=}", a @ x.random(N, 3), x.routine("potrf")(a, lower)[0]
        yield "potrf", case, lambda: x.routine("potrf")(a, lower)[0], cholesky_errors(a, lower)
        yield "posv", case, lambda: x.routine("posv")(a, b, lower)[1], solution_errors(a, b)
        yield "potrs", case, lambda: x.routine("potrs")(factor, b, lower)[0], solution_errors(a, b)
        yield "trtrs", case, lambda: x.routine("trtrs")(factor, b, lower)[0], solution_errors(factor, b)
        yield "potri", case, lambda: hermitian(x.routine("potri")(factor, lower)[0], lower), inverse_errors(a)
        yield "trtri", case, lambda: x.routine("trtri")(factor, lower)[0], inverse_errors(factor)
    for name, a in x.general().items():
        b, (lu, pivots, _) = a @ x.random(N, 3), x.routine("getrf")(a)
        yield "getrf", name, lambda: x.routine("getrf")(a), lu_errors(a)
        yield "gesv", name, lambda: x.routine("gesv")(a, b)[2], solution_errors(a, b)
        yield "getrs", name, lambda: x.routine("getrs")(lu, pivots, b, 2)[0], solution_errors(adjoint(a), b)
        yield "getri", name, lambda: x.routine("getri")(lu, pivots)[0], inverse_errors(a)


def indefinite(x):
    """Each definite matrix as the constraints of a saddle point, and with half of its rows and columns turned."""
    half, signs = N // 2, np.where(np.arange(N) < N // 2, 1, -1)
    for (name, definite), lower in itertools.product(x.definite().items(), (True, False)):
        saddle = definite + x.random(N, N) * np.sqrt(np.outer(abs(definite.diagonal()), abs(definite.diagonal())))
        saddle[half:, half:] = 0
        turned = np.where(np.outer(signs, signs) > 0, signs * definite, definite)
        for shape, entries in {"saddle": saddle, "turned": turned}.items():
            a = hermitian(entries - np.diag(entries.diagonal() - entries.diagonal().real), lower).astype(x.type)
            case, b = f"{name} {shape} {lower=}", a @ x.random(N, 12)

            def factored():
                factors, pivots, _ = x.routine("sytrf")(a, lower, 64 * N)
                return x.routine("sytrs")(factors, pivots, b, lower)[0]

            def errors(solution):
                return {"residual": largest(wide(a) @ solution - b, (abs(a) @ abs(solution)).max(0))}

            yield "sytrf", case, factored, errors
            yield "sysv", case, lambda: x.routine("sysv")(a, b, 64 * N, lower)[2], errors


def least_squares(x):
    for name, square in x.general().items():
        a = square[:, : 2 * N // 3]
        b, sizes, work = a @ x.random(a.shape[1], 2), np.linalg.norm(wide(a), axis=0), 64 * N
        reflectors, tau = x.routine("geqrf")(a)[:2]
        r = np.triu(reflectors)

        def qr_errors(q, r):
            return {"residual": largest(wide(q) @ r[: q.shape[1]] - a, sizes), "orthogonality": orthogonality(q)}

        def fit_errors(solution):
            solution = solution[: a.shape[1]]
            return {"residual": largest(wide(a) @ solution - b, sizes @ abs(solution))}

        def formed(result):
            return qr_errors(x.routine("orgqr")(*result[:2])[0], np.triu(result[0]))

        def applied():
            return x.routine("ormqr")("L", "N", reflectors, tau, r, work)[0]

        lengths = [int(np.real(length)) for length in x.routine("gelsd_lwork")(*a.shape, 2)[:-1]]
        yield "geqrf", name, lambda: x.routine("geqrf")(a), formed
        yield "orgqr", name, lambda: x.routine("orgqr")(reflectors, tau)[0], lambda q: qr_errors(q, r)
        yield "ormqr", name, applied, lambda product: {"residual": largest(wide(product) - a, sizes)}
        yield "gels", name, lambda: x.routine("gels")(a, b)[1], fit_errors
        yield "gelsd", name, lambda: x.routine("gelsd")(a, b, *lengths)[0], fit_errors


def eigenvalues(x):
    for (name, a), lower in itertools.product(x.definite().items(), (True, False)):
        exact = exact_singular_values(np.linalg.cholesky(x.real(a)).T)[::-1] ** 2

        def errors(result):
            values, vectors = result
            found = {"residual": largest(wide(a) @ vectors - vectors * values, exact[-1])}
            found["orthogonality"] = orthogonality(vectors)
            # Each value is good to n roundings at best. Beyond 1, none of its digits is.
            return found | {"each value": min(largest(values - exact, exact), 1) / N}

        for driver in ("ev", "evd", "evr", "evx"):
            yield f"sy{driver}", f"{name} {lower=}", lambda: eigh(a, lower=lower, driver=driver), errors


def pencils(x):
    for (name, all_a, b), lower, kind in itertools.product(x.pencils(), (True, False), (1, 2, 3)):

        def residual(a, result):
            # Those nearest to 0 are what a physicist wants, and what an ill-conditioned B spoils first.
            nearest = np.argsort(abs(result[0]))[:5]
            values, vectors = result[0][nearest], wide(result[1][:, nearest])
            if kind == 1:
                sides, sizes = (a @ vectors, b @ vectors), (abs(a) @ abs(vectors), abs(b) @ abs(vectors))
            else:
                first, second = (b, a) if kind == 2 else (a, b)
                sides = (second @ (first @ vectors), vectors)
                sizes = (abs(second) @ (abs(first) @ abs(vectors)), abs(vectors))
            return largest(sides[0] - sides[1] * values, (sizes[0] + sizes[1] * abs(values)).max(0))

        def solved():
            return [eigh(a, b, lower=lower, type=kind, driver=driver) for a in all_a]

        def errors(results):
            return {"residual": max(map(residual, all_a, results))}

        for driver in ("gv", "gvd", "gvx"):
            yield f"sy{driver}", f"{name} {lower=} type {kind}", solved, errors


def singular_values(x):
    """The smallest value's error is one random number, on any route. So it is the worst of several matrices'."""
    draws = [x.general() for _ in range(6)]
    for name, a in draws[0].items():
        all_a = [draw[name] for draw in draws]
        exact = np.array([exact_singular_values(x.real(each)) for each in all_a])

        def value_errors(values):
            return {"each value": min(largest(np.array(values) - exact, exact), 1) / N}

        def errors(results):
            u, values, vt = results[0]
            found = {"residual": largest(wide(u) * values @ vt - a, exact[0, 0])}
            found["orthogonality"] = max(orthogonality(u), orthogonality(vt))
            return found | value_errors([result[1] for result in results])

        def solved(vectors):
            return [svd(each, compute_uv=vectors, lapack_driver=driver) for each in all_a]

        for driver in ("gesdd", "gesvd"):
            yield driver, name, lambda: solved(True), errors
            yield driver, f"{name}, values", lambda: solved(False), value_errors


def general_eigenvalues(x):
    noise = x.random(N, N)
    for name, scale in [("noise", np.ones(N)), *x.scales.items()]:
        a = (scale[:, None] * noise / scale).astype(x.type)

        def errors(result):
            values, vectors = result[0], wide(result[1])
            return {"residual": largest(a @ vectors - vectors * values, abs(a) @ abs(vectors))}

        yield "geev", name, lambda: eig(a), errors


def products(x):
    for (name, a), lower in itertools.product(x.definite().items(), (True, False)):
        case, factor, b = f"{name} {lower=}", x.routine("potrf")(a, lower)[0], a @ x.random(N, N)

        def of(left, right):
            return lambda product: {"error": largest(wide(left) @ right - product, abs(left) @ abs(right))}

        def rank_k():
            return hermitian(x.routine("syrk", blas)(1, factor, lower=lower), lower)

        yield "gemm", case, lambda: x.routine("gemm", blas)(1, factor, b), of(factor, b)
        yield "symm", case, lambda: x.routine("symm", blas)(1, a, factor, lower=lower), of(a, factor)
        yield "syrk", case, rank_k, of(factor, adjoint(factor))
        yield "trmm", case, lambda: x.routine("trmm", blas)(1, factor, b, lower=lower), of(factor, b)
        yield "trsm", case, lambda: x.routine("trsm", blas)(1, factor, b, lower=lower), solution_errors(factor, b)


def offloaded_calls(routine):
    counters = (ctypes.c_uint64 * 3)()
    assert process.offblas_get_counters(routine.encode(), counters) == 0, routine
    return counters[1]


def misses(x, name, case, solve, errors):
    """One entry for each error: what is wrong with it, or None."""
    routine = x.routine(name, blas if hasattr(blas, f"d{name}") else lapack).__name__.split()[-1]
    on_host, before = errors(solve()), offloaded_calls(routine)
    process.offblas_set_mode(ALWAYS)
    result = solve()
    process.offblas_set_mode(NEVER)
    is_graded = any(word in case for word in ("falling", "rising", "scaled"))
    may_stay = is_graded and ("ev" in name or "gv" in name) and (name == "geev" or "slightly" not in case)
    if offloaded_calls(routine) == before and not may_stay:
        yield f"{routine}, {case}: it stayed on the CPU"
    for measure, error in errors(result).items():
        holds = error <= FACTOR * max(on_host[measure], FLOOR_ROUNDINGS * x.epsilon)
        yield None if holds else f"{routine}, {case}, {measure}: {error:.1e} against {on_host[measure]:.1e}"


process.offblas_set_mode(NEVER)
found = []
for prefix, family in itertools.product(sys.argv[2], sys.argv[3:]):
    matrices = Matrices(prefix)
    found += [miss for case in globals()[family](matrices) for miss in misses(matrices, *case)]
print(*filter(None, found), len(found), sep="\n")
sys.exit(any(found))
