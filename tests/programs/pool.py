"""Eight products in the workers of a pool, which are ended by a signal or leave by _exit."""

import multiprocessing
import time

import numpy


def product(order: int) -> float:
    a = numpy.ones((order, order))
    return float((a @ (a + 1))[0, 0])


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(product, [300] * 8) == [600] * 8
    time.sleep(1)
