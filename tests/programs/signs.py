"""The signs of vectors follow one rule on the device, and on the CPU where that stands in for it.

Routines are called through SciPy, and in both of LAPACKE's layouts. The argument `fault` or `fork` calls them all
a second time: with a fault of the mock in each, or in a forked child.
"""

import ctypes
import os
import sys

import numpy as np
import scipy.linalg as sl

process = ctypes.CDLL(None)
ROW_MAJOR, COLUMN_MAJOR, OUT_OF_MEMORY = 101, 102, 1
# Every routine has so many steps, and has its buffers by then. One that it fails to get would be tried again.
FAULTY_STEP = 15
N, rng = 60, np.random.default_rng(0)


def obeys(columns):
    """Of the elements within 1 % of the largest, the first is real and positive."""
    first = (abs(columns) >= 0.99 * abs(columns).max(0)).argmax(0)
    leading = columns[first, range(columns.shape[1])]
    return (leading.imag == 0).all() and (leading.real > 0).all()


def lapacke(name, layout, *arguments):
    def word(argument):
        if isinstance(argument, np.ndarray):
            return ctypes.c_void_p(argument.ctypes.data)
        return ord(argument) if isinstance(argument, str) else argument

    assert process[f"scipy_LAPACKE_{name}"](layout, *map(word, arguments)) == 0


def check_eigenvectors(a, b, values, vectors):
    assert obeys(vectors) and np.allclose(a @ vectors, b @ vectors * values, atol=1e-9)


def check_svd(a, u, s, vt):
    assert obeys(u) and obeys(vt[len(s) :].T if len(vt) > len(s) else u)
    assert np.allclose(u[:, : len(s)] * s @ vt[: len(s)], a, atol=1e-9)


def by_lapacke(prefix, general, hermitian, layout):
    order = "C" if layout == ROW_MAJOR else "F"
    vectors, values = hermitian.copy(order), np.empty(N)
    before_call()
    lapacke("dsyevd" if prefix == "d" else "zheevd", layout, "V", "U", N, vectors, N, values)
    check_eigenvectors(hermitian, np.eye(N), values, vectors)
    u, vt = np.empty_like(vectors), np.empty_like(vectors)
    before_call()
    lapacke(f"{prefix}gesdd", layout, "A", N, N, general.copy(order), N, values, u, N, vt, N)
    check_svd(general, u, values, vt)


def check_geev(a):
    values, vectors = sl.eig(a)
    real = np.where(vectors.imag == 0, vectors, 0)
    assert (
        obeys(real)
        and np.allclose(abs(real).max(0), abs(vectors).max(0))
        and np.allclose(a @ vectors, vectors * values)
    )


def every_routine():
    for prefix in "dz":
        general = rng.standard_normal((N, N)) + (1j * rng.standard_normal((N, N)) if prefix == "z" else 0)
        hermitian = general + general.conj().T
        # Each vector of this chain has two largest elements, and in every other one they are opposite.
        chain = (np.eye(N, k=1) + np.eye(N, k=-1)).astype(general.dtype)
        for a, keywords in [(chain, {"driver": "ev"}), (hermitian, {"subset_by_index": (3, 20)})]:
            before_call()
            check_eigenvectors(a, np.eye(N), *sl.eigh(a, **keywords))
        before_call()
        check_eigenvectors(hermitian, chain + 3 * np.eye(N), *sl.eigh(hermitian, chain + 3 * np.eye(N)))
        for a in (general[:40], general[:, :40]):
            before_call()
            check_svd(a, *sl.svd(a, lapack_driver="gesvd"))
        if os.environ["OFFBLAS_BACKEND"] == "cuda":
            before_call()
            check_geev(general)
        for layout in (ROW_MAJOR, COLUMN_MAJOR):
            by_lapacke(prefix, general, hermitian, layout)


def before_call():
    if mock:
        mock.mock_arm(ctypes.c_long(FAULTY_STEP), OUT_OF_MEMORY)


mock = None
every_routine()
if sys.argv[1:] == ["fault"]:
    mock = ctypes.CDLL(os.environ["MOCK_CONTROL"])
    every_routine()
if sys.argv[1:] == ["fork"]:
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    every_routine()
