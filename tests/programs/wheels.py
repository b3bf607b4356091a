"""What users of NumPy, SciPy and scikit-learn do. Each argument names a step."""

import multiprocessing
import sys

import numpy as np
import scipy.linalg

rng = np.random.default_rng(0)


def plain(a, b):
    """A product that no BLAS computes."""
    return np.einsum("ik,kj->ij", a, b, optimize=False)


def products():
    for dtype in (np.float32, np.float64, np.complex64, np.complex128):
        a, b = (rng.integers(-4, 5, shape).astype(dtype) for shape in ((210, 130), (130, 190)))
        assert np.array_equal(a @ b, plain(a, b))
        assert np.array_equal(a[:5] @ b[:, :7], plain(a[:5], b[:, :7]))
    a = a.real.copy()
    assert np.array_equal(a @ a.T, plain(a, a.T))
    assert np.array_equal(scipy.linalg.blas.dgemm(2.0, a, a, trans_b=True), 2 * plain(a, a.T))


def digest():
    a = rng.standard_normal((300, 300))
    print(hash((a @ a).tobytes()), hash(np.linalg.solve(a, a.T).tobytes()))


def errors():
    big = np.full((300, 300), 1e200)
    with np.errstate(all="raise"):
        assert np.isfinite(big @ np.ones((300, 300))).all()
        for left, right, message in ((big, big.copy(), "overflow"), (big + np.inf, 0 * big, "invalid")):
            with np.testing.assert_raises_regex(FloatingPointError, message):
                left @ right


def limited():
    from threadpoolctl import threadpool_limits

    trace_of_square(200)
    with threadpool_limits(1):
        trace_of_square(201)
    trace_of_square(202)


def kmeans():
    from sklearn.cluster import KMeans

    centres = 20 * rng.standard_normal((8, 40))
    points = np.repeat(centres, 300, axis=0) + rng.standard_normal((2400, 40))
    labels = KMeans(8, init=centres + 1, n_init=1).fit(points).labels_
    assert np.array_equal(labels, np.repeat(np.arange(8), 300))


def trace_of_square(n):
    return np.trace(np.ones((n, n)) @ np.ones((n, n)))


def pool():
    assert trace_of_square(200) == 200**2
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map(trace_of_square, [200, 300]) == [200**2, 300**2]
    assert trace_of_square(300) == 300**2


def factor():
    """Prints the residual of each factorisation."""
    n = 600
    a, b = rng.standard_normal((2, n, n))
    spd = plain(a, a.T) + n * np.eye(n)
    lu, pivots = scipy.linalg.lu_factor(a)
    lower, upper = np.linalg.cholesky(spd), scipy.linalg.cholesky(spd)
    for left, x, right in [
        (a, np.linalg.solve(a, b), b),
        (a, np.linalg.inv(a), np.eye(n)),
        (a, scipy.linalg.lu_solve((lu, pivots), b), b),
        (a, scipy.linalg.solve(a, b), b),
        (lower, lower.T, spd),
        (upper.T, upper, spd),
    ]:
        print(np.linalg.norm(plain(left, x) - right) / np.linalg.norm(left) / np.linalg.norm(x))


def large_solve():
    n = 8192
    a = rng.random((n, n), dtype=np.float32) + np.float32(n) * np.eye(n, dtype=np.float32)[::-1]
    x = scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), a.sum(axis=1))
    assert np.allclose(x, 1, atol=1e-3)


for step in sys.argv[1:]:
    globals()[step]()
