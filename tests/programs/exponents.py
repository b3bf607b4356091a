"""Products whose numbers differ widely in size, or are tiny. The argument names the case."""

import ctypes
import itertools
import sys

import numpy as np
from scipy.linalg import blas

process = ctypes.CDLL(None)
NEVER, ALWAYS = 0, 1
N = 100
rng = np.random.default_rng(0)


def in_mode(mode, routine, *arguments, **keywords):
    process.offblas_set_mode(mode)
    return routine(*arguments, **keywords)


def offloaded_calls():
    counters = (ctypes.c_uint64 * 3)()
    assert process.offblas_get_counters(None, counters) == 0
    return counters[1]


def random(dtype):
    parts = rng.standard_normal((2, N, N))
    return np.asfortranarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


def spread():
    """Each element of a product of doubles keeps the componentwise bound, and Inf and NaN spread."""
    powers, points = 2.0 ** rng.integers(-40, 41, N), np.arange(N) / 6
    gaussian = np.exp(-(np.subtract.outer(points, points) ** 2))
    for dtype, gemm in [(np.float64, blas.dgemm), (np.complex128, blas.zgemm)]:
        a, b = random(dtype), random(dtype)
        scattered = [matrix * np.exp(4 * random(np.float64)) for matrix in (a, b)]
        for left, right in [(a, b), (a * powers, b / powers[:, None]), (gaussian, gaussian), scattered]:
            error = abs(in_mode(ALWAYS, gemm, 1, left, right) - left.astype(np.clongdouble) @ right)
            assert (error <= 20 * np.finfo(dtype).eps * (abs(left).astype(np.longdouble) @ abs(right))).all()
        a[3, 5], b[7, 9] = np.inf, np.nan
        on_device, on_host = (in_mode(mode, gemm, 1, a, b) for mode in (ALWAYS, NEVER))
        assert (np.isfinite(on_device) == np.isfinite(on_host)).all()


def tiny():
    """In single precision, a call near underflow has the CPU's bits, and one that is merely small is offloaded."""
    for prefix, dtype in [("s", np.float32), ("c", np.complex64)]:
        gemm, syrk, trmm, trsm = (getattr(blas, prefix + kind) for kind in ("gemm", "syrk", "trmm", "trsm"))
        a, b, c = (random(dtype) for _ in range(3))
        identity = np.eye(N, dtype=dtype)
        one_subnormal = identity.copy()
        one_subnormal[N - 1, N - 1] = 1e-40
        # Each row of its inverse is a hundredth of the row before, so a solve passes through every exponent.
        decaying = identity + np.eye(N, k=-1, dtype=dtype) / 100
        near_underflow = [
            (gemm, 1, a * 1e-20, b * 1e-20),
            (gemm, 1, a * 1e-40, b * 1e30),
            (gemm, 1, one_subnormal, b),
            (gemm, 1e-40, a, b),
            (gemm, 1e30, a * 1e-25, b * 1e-15),
            (syrk, 1, a * 1e-20),
            (trmm, 1, a * 1e-20, b * 1e-20),
            (trsm, 1, identity * 1e30, b * 1e-10),
            (trsm, 1, decaying, identity, 0, 1),
        ]
        for call in near_underflow:
            on_host = in_mode(NEVER, *call)
            assert on_host.any() and np.array_equal(in_mode(ALWAYS, *call), on_host), call
        # A subnormal C is added to a product of zeros.
        assert np.array_equal(in_mode(ALWAYS, gemm, 1, a * 0, b, 1, c * 1e-40), c * 1e-40)
        for call, scale in itertools.product([(gemm, 1, a), (trmm, 1, a), (trsm, 1, a / N + identity)], [1, 1e-12]):
            on_host, before = in_mode(NEVER, *call, b * scale), offloaded_calls()
            assert abs(in_mode(ALWAYS, *call, b * scale) - on_host).max() < 1e-5 * abs(on_host).max()
            assert offloaded_calls() == before + 1, (call[0], scale)


globals()[sys.argv[1]]()
