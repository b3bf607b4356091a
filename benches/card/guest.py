"""offblas beside other users of the same NVIDIA card: guest.py CASE ORDER. Status 0 means right."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

CUDA_ERROR_NO_DEVICE = 100
ORDER = int(sys.argv[2])
rng = np.random.default_rng(2)
a, b = (rng.integers(-5, 5, (ORDER, ORDER)).astype("d") for _ in range(2))


def product(m: int = ORDER, n: int = ORDER, k: int = ORDER) -> None:
    x, y = a[:m, :k], b[:k, :n]
    assert ((x @ y).sum(axis=1) == x @ y.sum(axis=1)).all()


def reset() -> None:
    product()
    cuda = ctypes.CDLL("libcuda.so.1")
    assert cuda.cuInit(0) == 0 and cuda.cuDevicePrimaryCtxReset_v2(0) == 0
    product()
    product()


def specials() -> None:
    for dtype in (np.float64, np.float32):
        x, tiny = a.astype(dtype), np.finfo(dtype).smallest_subnormal
        x[3, 4], x[5, 6], x[7] = np.nan, np.inf, tiny
        c = x @ np.ones_like(x)
        assert np.isnan(c[3]).all() and np.isinf(c[5]).all() and np.isfinite(c[8:]).all()
        assert (c[7] == ORDER * tiny).all()


def soak() -> None:
    """Products of every size, after which the process is not much larger."""

    def resident_mib(calls: int) -> int:
        for _ in range(calls):
            product(*map(int, rng.integers(1, ORDER, 3)))
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20

    early, late = resident_mib(200), resident_mib(400)
    assert late - early < 64, (early, late)


def torch_both() -> None:
    import torch

    x = torch.ones(2000, 2000, device="cuda")
    for _ in range(5):
        product()
        assert (x @ x)[5, 5].item() == 2000 and (x.cpu() @ x.cpu())[5, 5].item() == 2000


def capture() -> None:
    """Products while PyTorch captures a graph."""
    import torch

    x = torch.ones(512, 512, device="cuda")
    y = x @ x
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x @ x
        product()
        y = y + 1
    graph.replay()
    assert y[0, 0].item() == 513


def full_card() -> None:
    import torch

    product()
    hog = torch.empty(torch.cuda.mem_get_info()[0] - (60 << 20), dtype=torch.uint8, device="cuda")
    big = np.ones((6000, 6000))
    assert ((big @ big.copy()) == 6000).all() and hog.is_cuda


def fork_then_cuda() -> None:
    """A forked worker wants the GPU for itself, as it could without offblas."""
    product()
    if (child := os.fork()) == 0:
        os._exit(ctypes.CDLL("libcuda.so.1").cuInit(0))
    assert os.waitpid(child, 0)[1] == 0, "the child cannot use CUDA"


def late_choice() -> None:
    """The program chooses its GPUs after its first products, as notebooks do."""
    product()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == CUDA_ERROR_NO_DEVICE, "the variable came too late"


def workers() -> None:
    """Forked workers, of which a small card has room for only some."""
    product()
    with multiprocessing.get_context("fork").Pool(8) as pool:
        pool.map(product, [ORDER] * 32)


def killed() -> None:
    """The device process is killed between two products, and another takes its place."""
    product()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            # Each case has a working folder of its own.
            if (folder / "comm").read_text() == "offblas-device\n" and (folder / "cwd").samefile("."):
                os.kill(int(folder.name), signal.SIGKILL)
    time.sleep(0.1)
    product()
    product()


CASES = (reset, specials, soak, torch_both, capture, full_card, fork_then_cuda, late_choice, workers, killed)

if __name__ == "__main__":
    {case.__name__: case for case in CASES}[sys.argv[1]]()
