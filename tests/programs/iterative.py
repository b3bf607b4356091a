"""Jobs that use one matrix again and again. Each runs on the CPU and then on the device, and the two must agree."""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from numpy.typing import NDArray
from scipy.linalg.blas import get_blas_funcs

Array = NDArray[Any]
NEVER, ALWAYS = 0, 1
# A matrix of this order is large enough to be kept in every type.
ORDER = 520


def samples() -> Array:
    """Non-negative rows, near a space of eight dimensions."""
    rng = np.random.default_rng(0)
    return rng.random((3000, 8)) @ rng.random((8, 1000)) + 0.1 * rng.random((3000, 1000))


def positive_definite(order: int = 1000) -> Array:
    """Four eigenvalues stand clear of the others."""
    noise = np.random.default_rng(0).standard_normal((order, order))
    diagonal = np.linspace(1, 30, order)
    diagonal[-4:] = [33, 35, 37, 39]
    return np.asarray(0.005 * (noise + noise.T) + np.diag(diagonal))


def nmf(x: Array) -> Iterator[Array]:
    from sklearn.decomposition import NMF

    yield NMF(8, init="random", random_state=0, max_iter=30, tol=0).fit(x).components_


def truncated_svd(x: Array) -> Iterator[Array]:
    from sklearn.decomposition import TruncatedSVD

    fitted = TruncatedSVD(4, random_state=0).fit(x)
    yield from (fitted.components_, fitted.singular_values_)


def logistic(x: Array, classes: int) -> Iterator[Array]:
    from sklearn.linear_model import LogisticRegression

    labels = x[:, :classes].argsort(axis=0).argsort(axis=0).argmax(axis=1)
    yield LogisticRegression(C=1e-3, tol=1e-9, max_iter=1000).fit(x - x.mean(axis=0), labels).coef_


def cg(a: Array) -> Iterator[Array]:
    solution, info = scipy.sparse.linalg.cg(a, np.ones(len(a)), rtol=1e-10)
    assert info == 0
    yield solution


def eigsh(a: Array) -> Iterator[Array]:
    values, vectors = scipy.sparse.linalg.eigsh(a, 4, v0=np.ones(len(a)))
    yield from (values, abs(vectors))


def lobpcg(a: Array) -> Iterator[Array]:
    start = np.random.default_rng(1).standard_normal((len(a), 4))
    values, vectors = scipy.sparse.linalg.lobpcg(a, start, tol=1e-7, maxiter=200)
    yield from (values, abs(vectors))


def routines(a: Array) -> Iterator[Array]:
    """Every routine with each of its flags, on one matrix. Both of its triangles hold data."""
    thin = np.asfortranarray(a[:, :3])
    wide = np.asfortranarray(thin.T)
    is_complex = np.iscomplexobj(a)

    def blas(name: str, *arguments: Any, **flags: Any) -> Array:
        return np.asarray(get_blas_funcs(name, (a,))(*arguments, **flags))

    for trans in range(3):
        yield blas("gemm", 2, a, thin, trans_a=trans)
        yield blas("gemm", 2, wide, a, trans_b=trans, beta=3, c=wide)
        yield blas("gemv", 2, a, a[:, 5].repeat(2), incx=-2, trans=trans)
    for name, side, lower, trans, unit in itertools.product(("trmm", "trsm"), (0, 1), (0, 1), (0, 2), (0, 1)):
        yield blas(name, 2, a, wide if side else thin, side=side, lower=lower, trans_a=trans, diag=unit)
    for name in ("syrk", "herk")[: 1 + is_complex]:
        yield blas(name, 2, a, trans=0)
    for name in ("syr2k", "her2k")[: 1 + is_complex]:
        yield blas(name, 2, a, a, lower=1)
    for name, lower in itertools.product(("symm", "hemm")[: 1 + is_complex], (0, 1)):
        for side in (0, 1, 0):
            yield blas(name, 2, a, wide if side else thin, side=side, lower=lower)
        if name == "hemm" or not is_complex:
            yield blas(name[:3] + "v", 2, a, a[:, 5], lower=lower)


def of_type(dtype: type) -> Callable[[], Array]:
    def make() -> Array:
        real, imaginary = np.random.default_rng(0).random((2, ORDER, ORDER)) / ORDER
        parts = real + 1j * imaginary if np.issubdtype(dtype, np.complexfloating) else real
        return np.asfortranarray((parts + 2 * np.eye(ORDER)).astype(dtype))

    return make


def tall() -> Array:
    return np.asfortranarray(np.random.default_rng(0).random((70_001, 3)))


def sums(a: Array) -> Iterator[Array]:
    yield from (a.T @ np.full((len(a), 2), turn + 1.0) for turn in range(4))


def solves(a: Array) -> Iterator[Array]:
    sides = a[:, :24].reshape(len(a), 8, 3).swapaxes(0, 1)
    lu = scipy.linalg.lu_factor(a[::-1])
    yield from (scipy.linalg.lu_solve(lu, side, trans=turn % 2) for turn, side in enumerate(sides))
    cholesky = scipy.linalg.cho_factor(a)
    yield from (scipy.linalg.cho_solve(cholesky, side) for side in sides)
    for factor in (lu[0], cholesky[0]):
        factor[100, 700] += 1
    yield from (scipy.linalg.lu_solve(lu, sides[0]), scipy.linalg.cho_solve(cholesky, sides[0]))


JOBS: dict[str, tuple[Callable[[], Array], Callable[[Array], Iterator[Array]], float]] = {
    "nmf": (samples, nmf, 1e-9),
    "truncated_svd": (samples, truncated_svd, 1e-9),
    "logistic_2": (samples, lambda x: logistic(x, 2), 1e-5),
    "logistic_6": (samples, lambda x: logistic(x, 6), 1e-5),
    "cg": (positive_definite, cg, 1e-9),
    "eigsh": (positive_definite, eigsh, 1e-9),
    "lobpcg": (positive_definite, lobpcg, 1e-6),
    "s": (of_type(np.float32), routines, 1e-4),
    "d": (of_type(np.float64), routines, 1e-12),
    "c": (of_type(np.complex64), routines, 1e-4),
    "z": (of_type(np.complex128), routines, 1e-12),
    "tall": (tall, sums, 1e-12),
    "solves": (positive_definite, solves, 1e-10),
}


def main() -> None:
    set_mode = ctypes.CDLL(None).offblas_set_mode
    for job in sys.argv[1:]:
        make, run, tolerance = JOBS[job]
        set_mode(NEVER)
        matrix = make()
        expected = list(run(matrix))
        set_mode(ALWAYS)
        for number, (got, wanted) in enumerate(zip(run(matrix), expected, strict=True)):
            error = abs(got - wanted).max() / abs(wanted).max()
            assert error <= tolerance, f"{job}: result {number} is out by {error}"


main()
