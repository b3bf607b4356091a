"""Every routed LAPACK routine with every flag, each array at its least legal length against a guard page.

An array that LAPACK's source does not reference has length 0, and such a scalar is a null pointer. Each call is
made on the CPU and then offloaded. The second may write only where the first has, and must give the same counts.
The argument is the LAPACK to load. Prints how many calls were offloaded.
"""

import ctypes
import itertools
import mmap
import sys
from types import SimpleNamespace

import numpy as np

ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
process = ctypes.CDLL(None)
NEVER, ALWAYS = 0, 1
UNWRITTEN = -77
LONG, SHORT, RIGHT_HAND_SIDES = 31, 27, 3
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}


def guarded(values):
    """A copy whose last byte is the last before a page that cannot be touched."""
    room = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    assert process.mprotect(ctypes.c_void_p(pages.ctypes.data + room), mmap.PAGESIZE, 0) == 0
    pages[room - values.nbytes : room] = values.view(np.uint8)
    return SimpleNamespace(
        address=pages.ctypes.data + room - values.nbytes, values=pages[room - values.nbytes : room].view(values.dtype)
    )


class Arguments:
    """Makes the arguments of one type. Each is a list, since a matrix brings its leading dimension."""

    def __init__(self, prefix):
        self.type = TYPES[prefix]
        self.real = np.finfo(self.type).dtype
        self.is_complex = prefix in "cz"
        self.adjoint = "C" if self.is_complex else "T"

    def out(self, length, dtype=None):
        return [np.full(length, UNWRITTEN, dtype or self.type)]

    def reals(self, length):
        return self.out(length, self.real)

    def integers(self, length):
        return self.out(length, np.int32)

    def stored(self, matrix):
        """With padding below each column but the last."""
        rows, cols = matrix.shape
        padded = np.vstack([matrix, np.full((2, cols), UNWRITTEN)]).astype(self.type)
        return [padded.ravel("F")[:-2], rows + 2]

    def room(self, rows, cols, is_referenced=True):
        return self.stored(np.full((rows, cols), UNWRITTEN)) if is_referenced else [*self.out(0), 1]

    def matrix(self, rows, cols, uplo=None, diag="N"):
        rng = np.random.default_rng(rows)
        noise = rng.uniform(-1, 1, (rows, cols)) + (1j * rng.uniform(-1, 1, (rows, cols)) if self.is_complex else 0)
        row, col = np.indices((rows, cols))
        matrix = np.where(row == col, 2.0 + row, noise / 20)
        is_stored = {None: True, "L": row >= col, "U": row <= col}[uplo] & ((row != col) | (diag == "N"))
        return self.stored(np.where(is_stored, matrix, UNWRITTEN))

    def pivots(self, n):
        return [np.arange(1, n + 1, dtype=np.int32)]

    def tau(self, k):
        return [np.full(k, 1.9, self.type)]

    def scalar(self, value):
        return np.array([value], self.real)

    def work(self, length, dtype=None):
        return [*self.out(length, dtype), length]

    def rwork(self, length):
        return self.reals(length) if self.is_complex else []


def linear_equations(x):
    n, k = LONG, RIGHT_HAND_SIDES
    b = x.matrix(n, k)
    yield "gesv", [n, k, *x.matrix(n, n), *x.integers(n), *b]
    yield "getri", [n, *x.matrix(n, n), *x.pivots(n), *x.work(n)]
    for trans in "NTC":
        yield "getrs", [trans, n, k, *x.matrix(n, n), *x.pivots(n), *b]
    for uplo in "LU":
        for name in "potrf", "potri":
            yield name, [uplo, n, *x.matrix(n, n, uplo)]
        for name in "potrs", "posv":
            yield name, [uplo, n, k, *x.matrix(n, n, uplo), *b]
        for kind in ("sy", "he") if x.is_complex else ("sy",):
            yield f"{kind}trf", [uplo, n, *x.matrix(n, n, uplo), *x.integers(n), *x.work(1)]
            for columns in k, n:
                yield (
                    f"{kind}sv",
                    [uplo, n, columns, *x.matrix(n, n, uplo), *x.integers(n), *x.matrix(n, columns), *x.work(1)],
                )
        for diag in "NU":
            yield "trtri", [uplo, diag, n, *x.matrix(n, n, uplo, diag)]
            for trans in "NTC":
                yield "trtrs", [uplo, trans, diag, n, k, *x.matrix(n, n, uplo, diag), *b]


def orthogonal(x):
    q, k = "un" if x.is_complex else "or", RIGHT_HAND_SIDES
    for reflectors in SHORT, 5:
        yield f"{q}gqr", [LONG, SHORT, reflectors, *x.matrix(LONG, SHORT), *x.tau(reflectors), *x.work(SHORT)]
    for (side, m, n), trans in itertools.product([("L", LONG, SHORT), ("R", SHORT, LONG)], ["N", x.adjoint]):
        yield (
            f"{q}mqr",
            [side, trans, m, n, 5, *x.matrix(LONG, 5, "L", "U"), *x.tau(5), *x.matrix(m, n), *x.work(SHORT)],
        )
    for m, n in (LONG, SHORT), (SHORT, LONG):
        a, b = x.matrix(m, n), x.matrix(LONG, k)
        yield "getrf", [m, n, *a, *x.integers(SHORT)]
        yield "geqrf", [m, n, *a, *x.out(SHORT), *x.work(n)]
        for trans in "N", x.adjoint:
            yield "gels", [trans, m, n, k, *a, *b, *x.work(2 * SHORT)]
        # The tree of its divide and conquer has one level.
        lwork = 2 * SHORT + SHORT * k if x.is_complex else 70 * SHORT + SHORT * k + 26**2
        lrwork, liwork = 68 * SHORT + 75 * k + 26**2, 14 * SHORT
        for rcond in -1, 0.3:
            outputs = [*x.reals(SHORT), x.scalar(rcond), *x.integers(1)]
            yield "gelsd", [m, n, k, *a, *b, *outputs, *x.work(lwork), *x.rwork(lrwork), *x.integers(liwork)]


def subsets(x, is_pencil):
    """RANGE, its four bounds, and how many values it selects. A pencil here has only the value 1, or squares."""
    n = LONG
    yield "A", [None] * 4, n
    yield "I", [None, None, 1, n], n
    yield "I", [None, None, 4, 9], 6
    yield "V", [x.scalar(0), x.scalar(1e6), None, None], n
    yield "V", [x.scalar(-2), x.scalar(-1), None, None], 0
    if not is_pencil:
        yield "V", [x.scalar(4.5), x.scalar(8.5), None, None], 4


def hermitian(x):
    n, sy = LONG, "he" if x.is_complex else "sy"
    for jobz, uplo, itype in itertools.product("NV", "LU", [None, 1, 2, 3]):
        has_vectors, a, w = jobz == "V", x.matrix(n, n, uplo), x.reals(n)
        name, first, matrices = (f"{sy}gv", [itype, jobz], [*a, *a]) if itype else (f"{sy}ev", [jobz], a)
        yield name, [*first, uplo, n, *matrices, *w, *x.work((2 if x.is_complex else 3) * n - 1), *x.rwork(3 * n - 2)]
        if x.is_complex:
            work = [
                *x.work(2 * n + n * n if has_vectors else n + 1),
                *x.work(1 + 5 * n + 2 * n * n if has_vectors else n, x.real),
            ]
        else:
            work = x.work(1 + 6 * n + 2 * n * n if has_vectors else 2 * n + 1)
        yield f"{name}d", [*first, uplo, n, *matrices, *w, *work, *x.work(3 + 5 * n if has_vectors else 1, np.int32)]
        for kind, bounds, count in subsets(x, itype):
            z = x.room(n, count, has_vectors) if count else [*x.out(0), n]
            common = [*first, kind, uplo, n, *matrices, *bounds, x.scalar(0), *x.integers(1), *w, *z]
            work = [*x.work((2 if x.is_complex else 8) * n), *x.rwork(7 * n), *x.integers(5 * n)]
            yield f"{name}x", [*common, *work, *x.integers(n if has_vectors else 0)]
            if not itype:
                isuppz = x.integers(2 * n if has_vectors and kind != "V" and count == n else 0)
                work = [*x.work(2 * n), *x.work(24 * n, x.real)] if x.is_complex else x.work(26 * n)
                yield f"{name}r", [*common, *isuppz, *work, *x.work(10 * n, np.int32)]


def general(x):
    for m, n in (LONG, SHORT), (SHORT, LONG):
        u = {"A": x.room(m, m), "S": x.room(m, SHORT), "O": x.room(0, 0, False), "N": x.room(0, 0, False)}
        vt = {"A": x.room(n, n), "S": x.room(SHORT, n), "O": x.room(0, 0, False), "N": x.room(0, 0, False)}
        given = [m, n, *x.matrix(m, n), *x.reals(SHORT)]
        for jobu, jobvt in itertools.product("ASON", repeat=2):
            lwork = 2 * SHORT + LONG if x.is_complex else 5 * SHORT
            if jobu + jobvt != "OO":
                yield "gesvd", [jobu, jobvt, *given, *u[jobu], *vt[jobvt], *x.work(lwork), *x.rwork(5 * SHORT)]
        square = SHORT**2
        real_lwork = {
            "N": 10 * SHORT,
            "O": 5 * square + 7 * SHORT,
            "S": 4 * square + 7 * SHORT,
            "A": 4 * square + 6 * SHORT + LONG,
        }
        complex_lwork = {
            "N": 2 * SHORT + LONG,
            "O": 2 * square + 2 * SHORT + LONG,
            "S": square + 3 * SHORT,
            "A": square + 2 * SHORT + LONG,
        }
        for jobz, lwork in (complex_lwork if x.is_complex else real_lwork).items():
            jobu, jobvt = ("OS" if m > n else "SO") if jobz == "O" else 2 * jobz
            rwork = x.rwork(7 * SHORT if jobz == "N" else 5 * square + 7 * SHORT)
            yield "gesdd", [jobz, *given, *u[jobu], *vt[jobvt], *x.work(lwork), *rwork, *x.integers(8 * SHORT)]
    n = LONG
    for jobvr in "NV":
        roots, lwork = (x.out(n), 2 * n) if x.is_complex else (2 * x.out(n), (4 if jobvr == "V" else 3) * n)
        vectors = [*x.room(0, 0, False), *x.room(n, n, jobvr == "V")]
        yield "geev", ["N", jobvr, n, *x.matrix(n, n), *roots, *vectors, *x.work(lwork), *x.rwork(2 * n)]
        balancing = [*x.integers(1), *x.integers(1), *x.reals(n), *x.reals(1), *x.reals(0), *x.reals(0)]
        work = [*x.work(2 * n), *x.reals(2 * n)] if x.is_complex else [*x.work(lwork - n), *x.integers(0)]
        for balanc in "NB":
            yield "geevx", [balanc, "N", jobvr, "N", n, *x.matrix(n, n), *roots, *vectors, *balancing, *work]


def call(name, arguments, mode):
    """Gives the arguments as the routine has left them."""

    def array(argument):
        if isinstance(argument, str):
            return np.array([ord(argument)], np.uint8)
        return np.array([argument], np.int32) if isinstance(argument, int) else argument

    copies = [None if argument is None else guarded(array(argument)) for argument in [*arguments, UNWRITTEN]]
    lengths = [ctypes.c_size_t(1) for argument in arguments if isinstance(argument, str)]
    process.offblas_set_mode(mode)
    process[f"{name}_"](*[ctypes.c_void_p(copy and copy.address) for copy in copies], *lengths)
    assert copies[-1].values[0] == 0, f"info is {copies[-1].values[0]}"
    return [copy and copy.values for copy in copies]


def compare(name, arguments):
    results = zip(arguments, call(name, arguments, NEVER), call(name, arguments, ALWAYS))
    for position, (given, on_host, offloaded) in enumerate(results, 1):
        if isinstance(given, np.ndarray):
            is_spared = on_host == UNWRITTEN
            assert (offloaded[is_spared] == UNWRITTEN).all(), f"argument {position} was written beyond LAPACK's part"
            if given.dtype == np.int32 and len(given) == 1:
                assert offloaded == on_host, f"argument {position} is {offloaded}, and LAPACK's {on_host}"


count = 0
for prefix, family in itertools.product(TYPES, [linear_equations, orthogonal, hermitian, general]):
    for name, arguments in family(Arguments(prefix)):
        # A fault leaves this as the last line.
        print(prefix + name, *[argument for argument in arguments if isinstance(argument, str | int)], flush=True)
        compare(prefix + name, arguments)
        count += 1
print(count)
