"""Runs cells in a real Jupyter kernel of this Python, and checks what they show."""

from jupyter_client.manager import start_new_kernel

manager, client = start_new_kernel()


def run(cell):
    """Whether it succeeded, and the last thing that it displayed."""
    shown = [{}]
    reply = client.execute_interactive(
        cell, timeout=300, output_hook=lambda message: shown.extend(filter(None, [message["content"].get("data")]))
    )
    return reply["content"]["status"] == "ok", shown[-1]


try:
    assert run("import numpy as np; a = np.ones((300, 300)); a @ (a + 1);")[0]
    assert run("%load_ext offblas")[0]
    for _ in range(2):
        succeeded, shown = run("%%offblas always\nproduct = a @ (a + 1)")
        assert succeeded and "<tr><td>dgemm</td><td>0</td><td>1</td>" in shown["text/html"], shown
    assert "no call" in run("%%offblas\nassert (product == 600).all()")[1]["text/plain"]
    assert not run("%%offblas\n1 / 0")[0]
    assert run("import offblas; offblas.report()['routines']['dgemm']['device']")[1]["text/plain"] == "2"
    assert run("offblas.report()['mode']")[1]["text/plain"] == "'auto'"
finally:
    manager.shutdown_kernel(now=True)
