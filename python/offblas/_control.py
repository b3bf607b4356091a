"""Turning offblas on and off, and asking what it has done."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any, Literal, get_args

from ._library import library, take_text

# In the order of the header's `enum offblas_mode`.
Mode = Literal["never", "always", "threshold", "auto"]


class Summary(str):
    """Text that a prompt or a notebook shows as it is printed."""

    def __repr__(self) -> str:
        return str(self)


def _number(mode: str) -> int:
    modes, name = get_args(Mode), str(mode).strip().lower()
    if name not in modes:
        raise ValueError(f"the mode {mode!r} is none of {', '.join(modes)}")
    return modes.index(name)


def enable(mode: Mode = "auto") -> None:
    """Turns offblas on for every thread. In `auto`, each call goes where it is predicted to finish first."""
    number = _number(mode)
    library().offblas_enable(number)


def disable() -> None:
    """Leaves every call with its own library again."""
    library().offblas_disable()


@contextlib.contextmanager
def mode(mode: Mode) -> Iterator[None]:
    """Has this mode for one block, in every thread, and then puts back what was before."""
    number, offblas = _number(mode), library()
    was_enabled, before = offblas.offblas_is_enabled(), offblas.offblas_get_mode()
    (offblas.offblas_set_mode if was_enabled else offblas.offblas_enable)(number)
    try:
        yield
    finally:
        if not was_enabled:
            offblas.offblas_disable()
        offblas.offblas_set_mode(before)


def report() -> dict[str, Any]:
    """The JSON report of the calls until now."""
    parsed: dict[str, Any] = json.loads(take_text(library().offblas_report()))
    return parsed


def summary() -> Summary:
    """The same as a table: where each routine ran, and why."""
    return Summary(take_text(library().offblas_summary()))
