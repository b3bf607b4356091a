"""Makes some calls after a random history, whose seed is the argument. With 0 there is none.

Prints a line for each call: its name, whether it was offloaded, and a digest of its result.
"""

import ctypes
import hashlib
import sys
import threading
import time

import numpy as np
import scipy.linalg as sl

process = ctypes.CDLL(None)
seed, data = int(sys.argv[1]), np.random.default_rng(0)
chance = np.random.default_rng(seed)
wide, square = data.standard_normal((600, 1500)), data.standard_normal((280, 280))
symmetric = square + square.T + 60 * np.eye(280)
triangle = np.tril(wide[:, :600]) + 60 * np.eye(600)


def batch():
    c, number = np.zeros((300, 40, 40)), ctypes.c_double
    a, b = (wide.ravel()[first : first + c.size].copy() for first in (0, 7))
    a_at, b_at, c_at = (ctypes.c_void_p(array.ctypes.data) for array in (a, b, c))
    sizes, layout = (102, 111, 111, 40, 40, 40), (40, 1600)
    process.cblas_dgemm_batch_strided(*sizes, number(1), a_at, *layout, b_at, *layout, number(0), c_at, *layout, 300)
    return c


def moved(matrix):
    """A copy at an address that depends on the history."""
    skipped = int(chance.integers(8)) if seed else 0
    copy = np.empty(skipped + matrix.size)[skipped:].reshape(matrix.shape)
    copy[...] = matrix
    return copy


VECTORS = {
    "dsyevd": lambda: sl.eigh(moved(symmetric), driver="evd"),
    "zheevr": lambda: sl.eigh(symmetric + 1j * (square - square.T), subset_by_index=(0, 9)),
    "dsygvd": lambda: sl.eigh(symmetric[::-1, ::-1], symmetric),
    "dgesdd": lambda: sl.svd(moved(square)),
    "dgeqrf": lambda: sl.qr(moved(square), mode="r"),
}
OTHERS = {
    "dgemm": lambda: [moved(wide) @ moved(wide[::-1]).T],
    "dsyrk": lambda: [sl.blas.dsyrk(1, moved(wide), 0.3, triangle)],
    "dtrsm": lambda: [sl.blas.dtrsm(1, triangle, moved(wide), lower=1)],
    "dgesv": lambda: sl.lapack.dgesv(moved(square), symmetric)[:3],
    "dgemm_batch_strided": lambda: [batch()],
}


def something_else():
    n = int(chance.integers(20, 280))
    others = [
        lambda: wide[:n] @ wide[:n].T.copy(),
        lambda: np.linalg.eigh(symmetric[:n, :n]),
        lambda: np.linalg.svd(square[:n], compute_uv=False),
        lambda: np.linalg.solve(symmetric[:n, :n], square[:n]),
        lambda: time.sleep(n / 2000),
    ]
    others[chance.integers(len(others))]()


def offloaded_calls(routine):
    counters = (ctypes.c_uint64 * 3)()
    assert process.offblas_get_counters(routine.encode(), counters) == 0
    return counters[1]


def other_caller():
    single = wide[:200].astype(np.float32)
    while not is_over.wait(0.002):
        single @ single.T.copy()


is_over, calls, lines = threading.Event(), list((VECTORS | OTHERS).items()), []
if seed:
    chance.shuffle(calls)
    for _ in range(chance.integers(3)):
        threading.Thread(target=other_caller).start()
try:
    for routine, call in calls:
        for _ in range(chance.integers(4) if seed else 0):
            something_else()
        before = offloaded_calls(routine)
        digest = hashlib.sha256(b"".join(array.tobytes() for array in call())).hexdigest()
        lines.append(f"{routine} {offloaded_calls(routine) > before} {digest}")
finally:
    is_over.set()
print(*sorted(lines), sep="\n")
