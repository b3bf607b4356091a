"""Symmetric solves, geevx and large QR. The arguments are a LAPACK with plain names, and the steps."""

import ctypes
import itertools
import sys
from types import SimpleNamespace

import numpy as np
import scipy.linalg as sl

ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
process = ctypes.CDLL(None)
NEVER, ALWAYS = 0, 1
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
rng = np.random.default_rng(0)
norm = np.linalg.norm


def random(rows, cols, dtype):
    parts = rng.standard_normal((2, rows, cols))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def close(left, right, size, dtype=np.float64):
    assert norm(left - right) <= 10 * len(left) * np.finfo(dtype).eps * size, norm(left - right) / size


def saddle_point(n, dtype, mirror):
    half = random(n, n, dtype)
    a = half + mirror(half)
    a[: n // 3, : n // 3] = 0
    return a


def saddle_points():
    kinds = [(np.float64, "sym", np.transpose), (np.complex128, "sym", np.transpose)]
    for (dtype, kind, mirror), lower in itertools.product(
        [*kinds, (np.complex128, "her", lambda a: a.conj().T)], (1, 0)
    ):
        a, b = saddle_point(300, dtype, mirror), random(300, 2, dtype)
        # Told what the matrix is, SciPy reads one triangle. Otherwise it finds that out.
        for x in (
            sl.solve(np.tril(a) if lower else np.triu(a), b, lower=lower, assume_a=kind),
            sl.solve(a, b, lower=lower),
        ):
            close(a @ x, b, norm(a) * norm(x))
        outer, d, _ = sl.ldl(a, lower=lower, hermitian=kind == "her" or dtype == np.float64)
        assert np.count_nonzero(np.diag(d, 1)) > 10
        close(outer @ d @ mirror(outer), a, norm(a))


def many_pivots():
    """The CPU's other routines must be able to read the factors."""
    a = saddle_point(700, np.float32, np.transpose)
    factors, pivots, _ = sl.lapack.ssytrf(a, 1)
    inverse = np.tril(sl.lapack.ssytri(factors, pivots, 1)[0])
    inverse += np.tril(inverse, -1).T
    close(inverse @ a, np.eye(700), norm(inverse) * norm(a), np.float32)
    reciprocal = sl.lapack.ssycon(factors, pivots, norm(a, 1), 1)[0]
    assert 0.9 < reciprocal * norm(a, 1) * norm(inverse, 1) < 10


def geevx(prefix, matrix, balanc, jobvr="V", sense="N", mode=ALWAYS):
    n, dtype = len(matrix), TYPES[prefix]
    real, is_complex = np.finfo(dtype).dtype, prefix in "cz"
    out = SimpleNamespace(a=np.array(matrix, dtype, order="F"), v=np.zeros((n, n), dtype, order="F"))
    out.ilo, out.ihi, out.info = (np.zeros(1, np.int32) for _ in range(3))
    out.scale, out.norm, out.rconde, out.rcondv = (np.zeros(n, real) for _ in range(4))
    roots, work = [np.zeros(n, dtype) for _ in range(2 - is_complex)], np.zeros(n * n + 64 * n, dtype)
    flags = [np.array([ord(flag)], np.uint8) for flag in (balanc, "N", jobvr, sense)]
    size, lwork = np.array([n], np.int32), np.array([len(work)], np.int32)
    arguments = [*flags, size, out.a, size, *roots, work, size, out.v, size, out.ilo, out.ihi, out.scale, out.norm]
    arguments += [out.rconde, out.rcondv, work, lwork, np.zeros(2 * n, real), out.info]
    process.offblas_set_mode(mode)
    process[f"{prefix}geevx_"](*[ctypes.c_void_p(array.ctypes.data) for array in arguments], *[ctypes.c_size_t(1)] * 4)
    process.offblas_set_mode(NEVER)
    out.w, out.vectors = roots[0] + (0 if is_complex else 1j * roots[1]), out.v + 0j
    out.pairs = [] if is_complex else np.flatnonzero(out.w.imag > 0)
    for first in out.pairs:
        out.vectors[:, first] += 1j * out.v[:, first + 1]
        out.vectors[:, first + 1] = out.vectors[:, first].conj()
    return out


def balancing():
    n = 60
    for (prefix, dtype), balanc, jobvr in itertools.product(TYPES.items(), "NPSB", "NV"):
        # Scales that only a balanced matrix may take to the device, and a row that is there to be set apart.
        scales = 2.0 ** rng.integers(0, 12 if balanc in "SB" else 2, n)
        a = (scales[:, None] * random(n, n, dtype) / scales).astype(dtype)
        if balanc in "PB":
            a[7, :7] = a[7, 8:] = 0
        ours, theirs = geevx(prefix, a, balanc, jobvr), geevx(prefix, a, balanc, jobvr, mode=NEVER)
        assert (ours.ilo, ours.ihi) == (theirs.ilo, theirs.ihi) and (ours.scale == theirs.scale).all()
        assert (ours.ihi < n) == (balanc in "PB") and np.isclose(ours.norm[0], theirs.norm[0], rtol=1e-5)
        close(abs(ours.w[:, None] - theirs.w).min(0), 0, theirs.norm[0] * n, dtype)
        if jobvr == "N":
            continue
        close(a @ ours.vectors, ours.vectors * ours.w, norm(a), dtype)
        close(norm(ours.vectors, axis=0), 1, 1, dtype)
        assert (ours.vectors[abs(ours.vectors).argmax(0), range(n)].imag == 0).all()
        # A Schur form has the eigenvalues on its diagonal, and the singular values of the balanced matrix.
        assert not np.tril(ours.a, -2).any() and list(np.flatnonzero(np.diag(ours.a, -1))) == list(ours.pairs)
        assert (ours.a.diagonal() == (ours.w if prefix in "cz" else ours.w.real)).all()
        for first in ours.pairs:
            close(
                ours.a[[first], first + 1] * ours.a[first + 1, first],
                -(ours.w[first].imag ** 2),
                norm(ours.a) ** 2,
                dtype,
            )
        close(sl.svdvals(ours.a), sl.svdvals(theirs.a), norm(theirs.a), dtype)


def refused():
    a = random(60, 60, np.float64)
    basis = np.linalg.qr(a)[0]
    defective = basis @ (np.eye(60) + np.eye(60, k=1) + np.triu(a, 2)) @ basis.T
    for matrix, balanc, sense in (a, "B", "V"), (np.where(a > 2, np.nan, a), "N", "N"), (defective, "B", "N"):
        ours, theirs = (geevx("d", matrix, balanc, sense=sense, mode=mode) for mode in (ALWAYS, NEVER))
        assert ours.info == theirs.info and (ours.rcondv > 0).all() == (sense == "V")
        assert np.allclose(np.sort(abs(ours.w)), np.sort(abs(theirs.w)), atol=0.5, equal_nan=True)


def large_qr():
    for dtype, (m, n) in itertools.product((np.float64, np.complex64), [(900, 301), (301, 900)]):
        a = random(m, n, dtype)
        q, r = sl.qr(a, mode="economic")
        close(q @ r, a, norm(a), dtype)
        close(q.conj().T @ q, np.eye(301), 1, dtype)


for step in sys.argv[2:]:
    globals()[step]()
