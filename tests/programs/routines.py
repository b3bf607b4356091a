"""LAPACK's routines as NumPy, SciPy and scikit-learn call them. Prints a name and an error for each case."""

import sys

import numpy as np
import scipy.linalg as sl

rng = np.random.default_rng(0)
N = 300
norm = np.linalg.norm


def show(name, error):
    print(name, float(error))


def unitary(n, dtype=np.float64):
    """A product of reflectors, made with no LAPACK."""
    q = np.eye(n, dtype=dtype)
    for _ in range(8):
        v = rng.standard_normal(n) + (1j * rng.standard_normal(n) if dtype == np.complex128 else 0)
        q -= 2 * np.outer(q @ v, v.conj()) / (v.conj() @ v)
    return q


SPECTRA = {
    "spread": np.linspace(1, 2, N),
    "clustered": 1 + 1e-13 * (np.arange(N) % 3),
    "graded": np.logspace(0, -14, N),
    "deficient": np.where(np.arange(N) < 100, np.linspace(2, 1, N), 0),
}


def departure(q):
    return norm(q.conj().T @ q - np.eye(q.shape[1]))


def eigh():
    for name, spectrum in SPECTRA.items():
        q = unitary(N)
        a = q * spectrum @ q.T
        for how, (w, z) in {"numpy": np.linalg.eigh(a), "scipy": sl.eigh(a, lower=False)}.items():
            show(f"eigh/{how}/{name}", (norm(a @ z - z * w) + norm(w - np.sort(spectrum))) / norm(a))
            show(f"eigh/{how}/{name}/orthogonal", departure(z))
    # For an interval SciPy passes an `isuppz` of length 0, even if that holds every value.
    assert len(sl.eigh(a, subset_by_value=(-1, np.inf))[0]) == N
    q = unitary(N, np.complex128)
    a, b = q * SPECTRA["spread"] @ q.conj().T, np.diag(SPECTRA["spread"][::-1]) + 0j
    for subset, count in ({"subset_by_index": (5, 24)}, 20), ({"subset_by_value": (1.5, 3)}, N // 2):
        w, z = sl.eigh(a, **subset)
        assert len(w) == count
        show(f"eigh/{next(iter(subset))}", norm(a @ z - z * w) / norm(a))
    w, z = sl.eigh(a, b)
    show("eigh/pencil", norm(a @ z - b @ z * w) / norm(a))


def with_spectrum(spectrum, rows):
    return unitary(rows)[:, :N] * spectrum @ unitary(N)


def svd():
    for name, spectrum in SPECTRA.items():
        tall = with_spectrum(spectrum, N + 40)
        for shape, a in {"tall": tall, "wide": tall.T}.items():
            u, s, vt = np.linalg.svd(a, full_matrices=False)
            show(f"svd/{name}/{shape}", (norm(u * s @ vt - a) + norm(s - np.sort(spectrum)[::-1])) / norm(a))
            show(f"svd/{name}/{shape}/orthogonal", departure(u) + departure(vt.T))
        if name == "deficient":
            assert np.linalg.matrix_rank(tall) == 100
            show("svd/noise", sl.svd(tall, lapack_driver="gesvd")[1][100])
    # Scaling the columns leaves the small values as exact as the large ones, on the CPU too.
    scales = np.logspace(0, -12, N)
    show("svd/relative", np.abs(sl.svdvals(unitary(N) * scales) / scales - 1).max())


def qr():
    for name, spectrum in SPECTRA.items():
        a = with_spectrum(spectrum, N + 40)
        for how, (q, r) in {"numpy": np.linalg.qr(a), "scipy": sl.qr(a)}.items():
            show(f"qr/{how}/{name}", norm(q @ r - a) / norm(a) + departure(q))


def lstsq():
    for name in "spread", "deficient":
        tall = with_spectrum(SPECTRA[name], N + 40)
        for shape, a in {"tall": tall, "wide": tall.T}.items():
            # A solution in the rows' span is the least one, and the noise is partly out of reach.
            expected = a.T @ rng.standard_normal((len(a), 3))
            x, _, rank, _ = np.linalg.lstsq(a, a @ expected)
            assert rank == np.count_nonzero(SPECTRA[name])
            show(f"lstsq/{name}/{shape}", norm(x - expected) / norm(expected))
    a, b = with_spectrum(SPECTRA["spread"], N + 40), rng.standard_normal(N + 40)
    x, squares, _, _ = sl.lstsq(a, b)
    show("lstsq/residual", abs(squares / norm(a @ x - b) ** 2 - 1))


def solve():
    for name in "spread", "graded":
        a, b = with_spectrum(SPECTRA[name], N), rng.standard_normal((N, 7))
        x, inverse = np.linalg.solve(a, b), np.linalg.inv(a)
        show(f"solve/{name}", norm(a @ x - b) / norm(a) / norm(x))
        show(f"inv/numpy/{name}", norm(a @ inverse - np.eye(N)) / norm(a) / norm(inverse))
        factors, pivots, _ = sl.lapack.dgetrf(a)
        inverse = sl.lapack.dgetri(factors, pivots)[0]
        show(f"inv/getri/{name}", norm(inverse @ a - np.eye(N)) / norm(a) / norm(inverse))
    a = with_spectrum(SPECTRA["spread"], N)
    show("inv/scipy", norm(sl.inv(a) @ a - np.eye(N)))
    # The host's condition estimate reads the factors.
    assert 1e-4 < sl.lapack.dgecon(sl.lu_factor(a)[0], norm(a, 1))[0] < 1
    triangle = np.tril(a) + 3 * np.eye(N)
    show("solve_triangular", norm(triangle @ sl.solve_triangular(triangle, b, lower=True) - b) / norm(b))


def pca():
    from sklearn.decomposition import PCA

    points = rng.standard_normal((400, N)) * np.linspace(1, 9, N)
    for solver in "full", "covariance_eigh":
        model = PCA(svd_solver=solver).fit(points)
        show(f"pca/{solver}", abs(model.explained_variance_.sum() / points.var(axis=0, ddof=1).sum() - 1))
        show(f"pca/{solver}/round_trip", norm(model.inverse_transform(model.transform(points)) - points) / norm(points))


def refused():
    """Input that must reach the CPU as it came."""
    a = with_spectrum(SPECTRA["spread"], N)
    for scale in 1e-300, 1e300:
        show(f"scaled/{scale}", np.abs(np.linalg.svdvals(a * scale) / scale / SPECTRA["spread"][::-1] - 1).max())
    for fail in np.linalg.svd, np.linalg.cholesky, lambda a: np.linalg.inv(a * (np.arange(N) != 7)):
        spoilt = np.where(np.eye(N, k=-200), np.nan, a) if fail is np.linalg.svd else a
        np.testing.assert_raises(np.linalg.LinAlgError, fail, spoilt)


for step in sys.argv[1:]:
    globals()[step]()
