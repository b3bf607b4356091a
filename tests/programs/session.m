% Products, a bad call whose handler throws, and factorisations.
rand("seed", 1);
n = 300;
A = round(8 * rand(n)) - 4;
B = round(8 * rand(n)) - 4;
try
  bad_call();
  error("the bad call returned");
catch failure
  assert(any(strfind(failure.message, "XERBLA")), failure.message);
end
assert(isequal(A * B, full(sparse(A) * sparse(B))));
assert(isequal(A' * A, full(sparse(A)' * sparse(A))));
assert(norm(full(sparse(A) * sparse(A \ B)) - B, 1) < 1e-8);
assert(abs(sum(eig(A)) - trace(A)) < 1e-8);
