"""An ordinary job: ordinary_jobs.py NAME SIZE. Prints some numbers of its result."""

import sys
from typing import Any

import numpy as np

rng = np.random.default_rng(1)


def whitening(n: int) -> Any:
    samples = rng.standard_normal((4 * n, n))
    values, vectors = np.linalg.eigh(np.cov(samples, rowvar=False))
    return (samples @ (vectors / np.sqrt(values) @ vectors.T))[0]


def constrained(n: int) -> Any:
    """Least squares under equality constraints, by the system for the unknowns and the multipliers."""
    from scipy.linalg import solve

    unknowns = 3 * n // 4
    design, constraints = rng.standard_normal((n, unknowns)), rng.standard_normal((n - unknowns, unknowns))
    system = np.block([[design.T @ design, constraints.T], [constraints, np.zeros((n - unknowns, n - unknowns))]])
    return solve(system, rng.standard_normal(n))


def sqrtm(n: int) -> Any:
    from scipy.linalg import sqrtm

    return sqrtm(rng.standard_normal((n, n)) + 3 * np.sqrt(n) * np.eye(n))[0].real


def gaussian_process(n: int) -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor

    points = rng.standard_normal((2 * n, 5))
    model = GaussianProcessRegressor(alpha=0.01, optimizer=None).fit(points[:n], np.sin(points[:n]).sum(axis=1))
    return np.concatenate(model.predict(points[n:], return_std=True))


JOBS = {job.__name__: job for job in (whitening, constrained, sqrtm, gaussian_process)}

if __name__ == "__main__":
    print(*JOBS[sys.argv[1]](int(sys.argv[2])))
