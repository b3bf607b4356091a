"""Factors one matrix of order 1100, and holds the factors to the componentwise bound."""

import numpy as np
from scipy.linalg import lu_factor

N = 1100
a = np.random.default_rng(0).standard_normal((N, N))
factors, pivots = lu_factor(a)
lower, upper = np.tril(factors, -1) + np.eye(N), np.triu(factors)
for row, pivot in enumerate(pivots):
    a[[row, pivot]] = a[[pivot, row]]
x = np.random.default_rng(1).standard_normal(N)
bound = 3 * N * np.finfo(float).eps * (abs(lower) @ (abs(upper) @ abs(x)))
assert (abs(lower @ (upper @ x) - a @ x) <= bound).all()
