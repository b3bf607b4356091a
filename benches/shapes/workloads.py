"""The NumPy and scikit-learn programs whose calls `record` writes down."""

import sys
import warnings

import numpy as np

rng = np.random.default_rng(0)


def numpy_job() -> None:
    """A covariance, a subspace iteration, and a few steps of a small network."""
    x = rng.standard_normal((6000, 400))
    covariance = x.T @ x
    basis = rng.standard_normal((400, 40))
    for _ in range(8):
        basis = x.T @ (x @ basis) / 6000
    np.linalg.matrix_power(covariance / 6000, 8)
    first, second = rng.standard_normal((400, 600)), rng.standard_normal((600, 10))
    for batch in np.split(x, 12):
        hidden = np.tanh(batch @ first)
        error = hidden @ second
        first -= 1e-6 * batch.T @ (error @ second.T)
        second -= 1e-6 * hidden.T @ error


def sklearn_job() -> None:
    """Clustering, two decompositions, a kernel and a classifier."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import NMF, PCA
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    x = rng.random((4000, 300))
    labels = KMeans(30, n_init=1, max_iter=10, random_state=0).fit_predict(x)
    PCA(20).fit_transform(x)
    NMF(30, max_iter=10, random_state=0).fit(x)
    rbf_kernel(x[:1500], x[1500:3000])
    MLPClassifier((200,), max_iter=2, random_state=0).fit(x, labels)


{"numpy": numpy_job, "sklearn": sklearn_job}[sys.argv[1]]()
