"""Finding liboffblas.so, and the functions of its header."""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
import os
import shutil
import subprocess


def _command() -> str:
    """The command that was installed with this package, whose environment need not be active."""
    installations = importlib.metadata.distributions(name="offblas")
    files = [file for installation in installations for file in installation.files or () if file.name == "offblas"]
    folders = [os.path.dirname(file.locate()) for file in files] + os.get_exec_path()
    command = shutil.which("offblas", path=os.pathsep.join(folders))
    if command is None:
        raise RuntimeError("the offblas command is missing; install the offblas package again")
    return command


def _open() -> ctypes.CDLL:
    try:
        # A second copy beside a preloaded one would count each call twice.
        return ctypes.CDLL("liboffblas.so", os.RTLD_NOLOAD)
    except OSError:
        found = subprocess.run([_command(), "path"], capture_output=True, check=False)
    if found.returncode != 0:
        raise RuntimeError(os.fsdecode(found.stderr).strip())
    return ctypes.CDLL(os.fsdecode(found.stdout).rstrip("\n"))


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    """The copy that this process has, or else the one that came with this package."""
    opened = _open()
    if not hasattr(opened, "offblas_enable"):
        raise RuntimeError("this process has preloaded an older liboffblas.so; run it without that one")
    opened.offblas_report.restype = opened.offblas_summary.restype = ctypes.c_void_p
    opened.offblas_free.argtypes = [ctypes.c_void_p]
    return opened


def take_text(address: int | None) -> str:
    """Text that the library has handed over."""
    if address is None:
        raise RuntimeError("offblas could not make its report")
    try:
        return ctypes.string_at(address).decode()
    finally:
        library().offblas_free(address)
