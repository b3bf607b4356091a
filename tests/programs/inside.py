"""The Python package in a process that has preloaded nothing. The arguments are the steps."""

import ctypes
import importlib
import os
import sys
import threading
from pathlib import Path

import numpy as np
import offblas

MAPS = Path("/proc/self/maps")
rng = np.random.default_rng(0)
a = rng.standard_normal((300, 300))
b = a + 1


def counts(routine):
    tally = offblas.report()["routines"].get(routine, {})
    return tally.get("host", 0), tally.get("device", 0)


def scipys_calls():
    import scipy.linalg as sl

    # Through f2py's table of pointers, and through SciPy's own C.
    return [sl.blas.dsymm(1, a, b), sl.lu_factor(a)[0], sl.solve(a + a.T, b)]


def before():
    alone = [a @ b, np.linalg.eigvalsh(a), *scipys_calls()]
    assert "liboffblas" not in MAPS.read_text()
    offblas.enable("always")
    offloaded = [a @ b, np.linalg.eigvalsh(a), *scipys_calls()]
    assert [counts(name)[1] for name in ("dgemm", "dsyevd", "dsymm", "dgetrf", "dsytrf")] == [1] * 5, offblas.summary()
    assert all(map(np.allclose, alone, offloaded))
    assert "dsyevd" in repr(offblas.summary()) and "\n" in repr(offblas.summary())
    assert offblas.report()["routines"]["dgemm"]["device_seconds"] > 0


def after():
    offblas.enable("always")
    assert "scipy" not in sys.modules
    scipys_calls()
    from sklearn.cluster import KMeans

    products = counts("dgemm")[1]
    # It calls BLAS by way of Cython's pointers.
    KMeans(3, init=a[:3], max_iter=1).fit(a)
    assert [counts(name)[1] for name in ("dsymm", "dgetrf", "dsytrf")] == [1] * 3 and counts("dgemm")[1] > products


def blocks():
    alone = a @ b
    with offblas.mode("always"):
        offloaded = a @ b
        with offblas.mode("never"):
            assert (a @ b == alone).all()
        a @ b
    assert counts("dgemm") == (1, 2) and np.allclose(offloaded, alone) and (offloaded != alone).any()
    assert (a @ b == alone).all() and counts("dgemm") == (1, 2)
    offblas.enable("always")
    offblas.enable(" Always ")
    with np.testing.assert_raises(ZeroDivisionError), offblas.mode("never"):
        raise ZeroDivisionError
    a @ b
    offblas.disable()
    offblas.disable()
    assert (a @ b == alone).all() and counts("dgemm") == (1, 3)


def bad_mode():
    with np.testing.assert_raises_regex(ValueError, "'gpu' is none of never, always"):
        offblas.enable("gpu")


def twice():
    offblas.enable("always")
    offblas.enable("always")
    a @ b
    assert counts("dgemm") == (0, 1)


def threads():
    small, done, failures = a[:70, :70], threading.Event(), []
    expected, threading.excepthook = small @ b[:70, :70], failures.append

    def compute():
        while not done.is_set():
            assert np.allclose(small @ b[:70, :70], expected)

    workers = [threading.Thread(target=compute) for _ in range(2)]
    importer = threading.Thread(target=importlib.import_module, args=["scipy.linalg"])
    sys.setswitchinterval(1e-4)
    for thread in [*workers, importer]:
        thread.start()
    rounds = 0
    while rounds < 20 or importer.is_alive() or not counts("dgemm")[1]:
        offblas.enable("always")
        offblas.disable()
        rounds += 1
    done.set()
    for thread in workers:
        thread.join()
    assert not failures, failures


def plugins():
    process = ctypes.CDLL(None)
    process.dlopen.restype = ctypes.c_void_p
    paths = os.environ["PLUGINS"].split(":")
    # ctypes itself binds everything at once.
    opened = [ctypes.CDLL(path, handle=process.dlopen(path.encode(), os.RTLD_LAZY)) for path in paths]
    read_only = MAPS.read_text().count("r--p")
    with offblas.mode("always"):
        for plugin in opened:
            plugin.run(ctypes.c_long(90))
    assert counts("dgemm") == (0, 3) and len(offblas.report()["host_blas"]) == 2, offblas.report()
    assert MAPS.read_text().count("r--p") >= read_only
    for plugin in opened:
        plugin.run(ctypes.c_long(90))
    assert counts("dgemm") == (0, 3)


def own_search_path():
    opener = ctypes.CDLL(os.environ["OPENER"])
    offblas.enable()
    assert opener.opens(b"libprivate.so") and opener.opens(b"$ORIGIN/private/libprivate.so")
    assert not opener.opens(b"/no/such.so")
    with np.testing.assert_raises_regex(OSError, "/no/such.so: cannot open"):
        ctypes.CDLL("/no/such.so")


for step in sys.argv[1:]:
    globals()[step]()
