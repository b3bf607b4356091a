"""`%load_ext offblas`, and the cell magic `%%offblas`."""

from __future__ import annotations

import contextlib
import html
from typing import Any, cast

from ._control import Mode, disable, enable, mode, report

HEADINGS = ("routine", "CPU calls", "GPU calls", "CPU seconds", "GPU seconds", "why on the CPU")


def _row(routine: str, before: dict[str, Any], after: dict[str, Any]) -> list[str] | None:
    """What has been added to a routine's tally, if anything has."""

    def added(field: str) -> Any:
        return after[field] - before.get(field, 0)

    on_cpu, on_gpu = added("host") + added("recovered"), added("device")
    reasons = [name for name, count in after["reasons"].items() if count > before.get("reasons", {}).get(name, 0)]
    why = ", ".join(reasons + ["the GPU failed"] * bool(added("recovered"))).replace("_", " ")
    seconds = [f"{added(field):.3f}" for field in ("host_seconds", "device_seconds")]
    return [routine, str(on_cpu), str(on_gpu), *seconds, why] if on_cpu or on_gpu else None


class CellSummary:
    """The calls between two reports, as a table."""

    def __init__(self, before: dict[str, Any], after: dict[str, Any]) -> None:
        rows = (_row(name, before["routines"].get(name, {}), tally) for name, tally in after["routines"].items())
        self.rows = [list(HEADINGS), *filter(None, rows)]
        names = ", ".join(device["name"] for device in after["devices"])
        self.caption = f"offblas, on {names}" if names else "offblas, which has opened no GPU"
        if len(self.rows) == 1:
            self.caption, self.rows = "offblas saw no call in this cell.", []

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows)
        return "\n".join([self.caption, *lines])

    def _repr_html_(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

        lines = "".join(line("td" if index else "th", row) for index, row in enumerate(self.rows))
        return f"<p>{html.escape(self.caption)}</p><table>{lines}</table>"


def load_ipython_extension(shell: Any) -> None:
    """Turns offblas on in `auto`, and adds the magic `%%offblas [MODE]`."""
    from IPython.core.error import UsageError
    from IPython.display import display

    def summarize_cell(line: str, cell: str) -> None:
        """Runs the cell, in a mode if one is given, and shows where its calls went."""
        before = report()
        with mode(cast(Mode, line)) if line.strip() else contextlib.nullcontext():
            result = shell.run_cell(cell)
        display(CellSummary(before, report()))
        if not result.success:
            # Its traceback has been shown. This stops the cells that are queued behind it.
            raise UsageError("the cell has failed")

    enable()
    shell.register_magic_function(summarize_cell, "cell", "offblas")


def unload_ipython_extension(shell: Any) -> None:
    """Turns it off."""
    disable()
