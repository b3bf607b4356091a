"""Sends the large matrix computations of this process to the GPU.

It works with NumPy, SciPy and their kin whether they were imported before it or after::

    import offblas

    offblas.enable()
    ...
    print(offblas.summary())
"""

from ._control import Mode, Summary, disable, enable, mode, report, summary
from ._notebook import load_ipython_extension, unload_ipython_extension

__all__ = [
    "Mode",
    "Summary",
    "disable",
    "enable",
    "load_ipython_extension",
    "mode",
    "report",
    "summary",
    "unload_ipython_extension",
]
