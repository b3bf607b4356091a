"""Calls on which a vendor's library, or a composition of its routines, is known to go wrong. The argument names one."""

import ctypes
import itertools
import sys

import numpy as np
from scipy.linalg import blas, cython_lapack, eigh, lapack

process = ctypes.CDLL(None)
NEVER, ALWAYS = 0, 1
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
rng = np.random.default_rng(0)


def offloaded(routine, *arguments, **keywords):
    process.offblas_set_mode(ALWAYS)
    result = routine(*arguments, **keywords)
    process.offblas_set_mode(NEVER)
    return result


def random(prefix, rows, cols):
    parts = rng.standard_normal((2, rows, cols))
    return np.asfortranarray(parts[0] + 1j * parts[1] if prefix in "cz" else parts[0], TYPES[prefix])


def assert_near(found, expected):
    bound = 4 * max(expected.shape) * np.finfo(expected.dtype).eps * abs(expected).max()
    assert abs(found - expected).max() <= bound, (abs(found - expected).max(), bound)


def panels():
    """Tall and wide, with a last panel of one column, and with a failure in a later panel."""
    for prefix, rows, cols in [("s", 2100, 2049), ("d", 1030, 1200), ("z", 1100, 1025)]:
        a, short = random(prefix, rows, cols), min(rows, cols)
        factors, pivots, info = offloaded(getattr(lapack, f"{prefix}getrf"), a)
        for step, row in enumerate(pivots):
            a[[step, row]] = a[[row, step]]
        assert info == 0
        assert_near((np.tril(factors, -1) + np.eye(rows, cols))[:, :short] @ np.triu(factors)[:short], a)
    for prefix, lower in itertools.product("dc", (True, False)):
        half, potrf = random(prefix, 1100, 1100), getattr(lapack, f"{prefix}potrf")
        a = half + half.conj().T + 200 * np.eye(1100, dtype=half.dtype)
        assert_near(offloaded(potrf, a, lower)[0], potrf(a, lower)[0])
    for failing in (5, 1050):
        a = np.diag(np.where(np.arange(1100) == failing, -1.0, 1))
        assert offloaded(lapack.dpotrf, a)[1] == failing + 1


def one_row():
    """With tiles of two rows, three rows leave one too."""
    for rows, order, lower, trans, unit in itertools.product((1, 3), (1, 2, 7), (0, 1), (0, 2), (0, 1)):
        arguments = (0.5 + 2j, random("z", order, order), random("z", rows, order), 1, lower, trans, unit)
        assert_near(offloaded(blas.ztrmm, *arguments), blas.ztrmm(*arguments))
    for order, lower, unit in itertools.product(range(3, 9), (0, 1), (0, 1)):
        arguments = (1, random("z", order, order), random("z", 1, order), 1, lower, 1, unit)
        assert_near(offloaded(blas.ztrmm, *arguments), blas.ztrmm(*arguments))


def failures():
    n = 300
    for prefix, dtype in TYPES.items():
        identity, b = np.eye(n, dtype=dtype), random(prefix, n, 2)
        indefinite, singular = identity.copy(), random(prefix, n, n)
        indefinite[200, 200], singular[:, 200] = -1, 0
        pencil = "hegvd" if prefix in "cz" else "sygvd"
        calls = [("potrf", indefinite), ("posv", indefinite, b), (pencil, identity, indefinite)]
        symmetric = identity * (np.arange(n) != 200)
        calls += [("sytrf", symmetric), ("sysv", symmetric, b)]
        for name, *arguments in [*calls, ("getrf", singular), ("gesv", singular, b), ("gels", singular, b)]:
            routine = getattr(lapack, prefix + name)
            assert offloaded(routine, *arguments)[-1] == routine(*arguments)[-1] > 0, prefix + name
        gels, ones = getattr(lapack, f"{prefix}gels"), np.ones((n, n), dtype)
        (_, solution, info), (_, on_host, info_on_host) = offloaded(gels, ones, b), gels(ones, b)
        assert info > 0 or np.isfinite(solution).all() or (info_on_host == 0 and not np.isfinite(on_host).all())


def blocks_of_factors():
    """SciPy would copy a block, so these calls go to its LAPACK by name."""
    ctypes.CDLL(cython_lapack.__file__, ctypes.RTLD_GLOBAL)
    n, skipped, m = 1400, 300, 1100
    a = random("d", n, n)
    a = np.asfortranarray(a + a.T + 300 * np.eye(n))

    def call(name, *arguments):
        def word(argument):
            if isinstance(argument, np.ndarray):
                return ctypes.c_void_p(argument.ctypes.data)
            return argument if isinstance(argument, bytes) else ctypes.byref(ctypes.c_int(argument))

        info, lengths = np.ones(1, np.int32), [ctypes.c_size_t(1) for flag in arguments if isinstance(flag, bytes)]
        process[f"scipy_{name}_"](*map(word, [*arguments, info]), *lengths)
        assert info == 0

    pivots = np.arange(1, m + 1, dtype=np.int32)
    lu, cholesky = (offloaded(factor, a)[0][skipped:, skipped:] for factor in (lapack.dgetrf, lapack.dpotrf))
    solves = [
        lambda b: call("dgetrs", b"N", m, 2, lu, n, pivots, b, m),
        lambda b: call("dpotrs", b"U", m, 2, cholesky, n, b, m),
        lambda b: call("dtrtrs", b"U", b"T", b"N", m, 2, cholesky, n, b, m),
    ]
    for solve in 3 * solves:
        found = random("d", m, 2)
        expected = found.copy("F")
        offloaded(solve, found)
        solve(expected)
        assert_near(found, expected)


def known_answers():
    n = 320
    x, identity, scale = np.linspace(0, 1, n), np.eye(n), np.logspace(0, -10, n)
    squares, middles = (x[:, None] - x) ** 2, (x[:, None] + x) / 2

    graded = 0.5 ** abs(np.arange(n)[:, None] - np.arange(n)) * np.outer(scale, scale)
    # LAPACK's own syevr loses the small values too if it is asked for vectors.
    for driver, job in [("ev", 1), ("evx", 1), ("ev", 0), ("evr", 0)]:
        values = offloaded(getattr(lapack, f"dsy{driver}"), graded, compute_v=job, lower=True)[0]
        assert values.min() > 0 and abs(np.log(values).sum() + 7460.042879) < 1e-6, driver

    # A harmonic oscillator, whose lowest level is 50, in a basis whose overlap has a condition of 1e13.
    width = (2.5 * x[1]) ** 2
    overlap = np.exp(-squares / (2 * width))
    energy = overlap * ((1 - squares / width) / (2 * width) + 5e3 * ((middles - 0.5) ** 2 + width / 4))
    levels, states = offloaded(eigh, energy, overlap)
    assert abs(levels[0] - 50) < 1e-7 and abs(energy @ states - overlap @ states * levels)[:, :5].max() < 1e-9

    kernel = np.exp(-squares / 0.02) + 1e-10 * identity
    factor = lapack.dpotrf(kernel, lower=True)[0]
    half, inverse = offloaded(lapack.dpotri, factor, lower=True)[0], offloaded(lapack.dtrtri, factor, lower=True)[0]
    assert abs(kernel.astype(np.longdouble) @ (half + np.tril(half, -1).T) - identity).max() < 1e-4
    assert abs(inverse.astype(np.longdouble) @ factor - identity).max() < 1e-10


process.offblas_set_mode(NEVER)
globals()[sys.argv[1]]()
