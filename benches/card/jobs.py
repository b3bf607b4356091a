"""An unchanged NumPy, SciPy or scikit-learn job: jobs.py NAME ORDER RUNS. Prints a digest of its result."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Job = Callable[[], Array]
rng = np.random.default_rng(1)


def square(n: int) -> Array:
    return rng.random((n, n)) - 0.5


def matmul(n: int) -> Job:
    a, b = square(n), square(n)
    return lambda: a @ b


def gram(n: int) -> Job:
    a = square(n)
    return lambda: a.T @ a


def thin(n: int) -> Job:
    a, b = square(n), rng.random((n, 32))
    return lambda: a @ b


def stack(n: int) -> Job:
    a = rng.random((8 * n, n, n))
    return lambda: a @ a


def solve(n: int) -> Job:
    a, b = square(n), rng.random(n)
    return lambda: np.linalg.solve(a, b).astype(np.float64)


def lu(n: int) -> Job:
    from scipy.linalg import lu_factor

    a = square(n)
    return lambda: lu_factor(a.T, check_finite=False)[0]


def chol(n: int) -> Job:
    from scipy.linalg import cho_factor

    a = square(n)
    a = a + a.T + 4 * np.sqrt(n) * np.eye(n)
    return lambda: cho_factor(a.T, lower=True, check_finite=False)[0].diagonal()


def eigh(n: int) -> Job:
    a = square(n)
    a = a + a.T
    return lambda: np.abs(np.linalg.eigh(a).eigenvectors)


def svd(n: int) -> Job:
    a = square(n)
    return lambda: np.abs(np.linalg.svd(a).U)


def qr(n: int) -> Job:
    a = square(n)
    return lambda: np.linalg.qr(a).Q


def lstsq(n: int) -> Job:
    a, b = rng.random((2 * n, n)), rng.random(2 * n)
    return lambda: np.linalg.lstsq(a, b)[0].astype(np.float64)


def inv(n: int) -> Job:
    from scipy.linalg import inv

    a = square(n)
    return lambda: inv(a, check_finite=False)


def eig(n: int) -> Job:
    a = square(n)
    return lambda: np.sort(np.abs(np.linalg.eig(a).eigenvalues))


def fitting(model: Any, rows: int, columns: int) -> Job:
    x = rng.random((rows, columns))
    return lambda: model.fit(x).transform(x[:50])


def nmf(n: int) -> Job:
    from sklearn.decomposition import NMF

    return fitting(NMF(200, solver="mu", max_iter=10, tol=0, init="random", random_state=1), 2 * n, n)


def kmeans(n: int) -> Job:
    from sklearn.cluster import KMeans

    return fitting(KMeans(256, init="random", n_init=1, max_iter=10, random_state=1), 50 * n, 256)


JOBS = {
    job.__name__: job
    for job in (matmul, gram, thin, stack, solve, lu, chol, eigh, svd, qr, lstsq, inv, eig, nmf, kmeans)
}

if __name__ == "__main__":
    job = JOBS[sys.argv[1]](int(sys.argv[2]))
    for _ in range(int(sys.argv[3])):
        result = job()
    print(np.abs(result.ravel(order="K")[:: result.size // 999 + 1]).sum())
