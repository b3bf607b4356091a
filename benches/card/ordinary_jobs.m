% An ordinary job: ordinary_jobs.m NAME SIZE. Prints some numbers of its result.
[name, order] = argv(){end - 1:end};
n = str2double(order);
randn("state", 1);
A = randn(n);

switch name
  case "eig"
    [V, D] = eig(A);
    result = sort(abs(diag(D)));
  case "backslash"
    result = (A \ randn(n, n / 4))(:, 1);
end
printf("%.17g\n", result);
