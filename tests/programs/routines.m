% Prints a name and an error for each case.
randn("seed", 1);
n = 300;
A = randn(n + 20, n);
S = A' * A;
show = @(name, error) printf("%s %g\n", name, norm(error, "fro"));

[V, D] = eig(S);
show("eig", (S * V - V * D) / norm(S, "fro"));
[U, D, V] = svd(A);
show("svd", (U * D * V' - A) / norm(A, "fro"));
[Q, R] = qr(A);
show("qr", (Q * R - A) / norm(A, "fro"));
