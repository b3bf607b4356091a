"""eigh, an SVD and two products, of the order in the argument. Checks them, and prints what it has found.

Vectors have fixed routes, so all their bits are printed. A product's last bits depend on its route.
"""

import hashlib
import sys

import numpy as np

n, rng = int(sys.argv[1]), np.random.default_rng(1)
a, b, probe = rng.standard_normal((n, n)), rng.standard_normal((n, n)), rng.standard_normal(n)
values, vectors = np.linalg.eigh(a + a.T)
u, s, vt = np.linalg.svd(a)
product, gram = a @ b, a.T @ a
assert np.allclose(product @ probe, a @ (b @ probe)) and np.allclose(u @ (s * (vt @ probe)), a @ probe)
assert np.allclose(vectors @ (values * (vectors.T @ probe)), (a + a.T) @ probe)
digest = hashlib.sha256(b"".join(array.tobytes() for array in (values, vectors, u, s, vt))).hexdigest()
print(digest, f"{abs(product).sum():.9e} {abs(gram).sum():.9e}")
