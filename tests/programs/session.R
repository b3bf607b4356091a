# Products, a bad call whose handler longjmps, a fork, and factorisations.
set.seed(1)
n <- 300
a <- matrix(sample(-4:4, n * n, TRUE) + 0, n)
b <- matrix(sample(-4:4, n * n, TRUE) + 0, n)
options(matprod = "internal")
expected <- list(a %*% b, crossprod(a))
options(matprod = "blas")

blas <- dyn.load(Sys.getenv("BAD_CALL"))
complaint <- tryCatch(.C("bad_call"), error = conditionMessage)
stopifnot(grepl("DGEMM", complaint), grepl("-8", complaint))

stopifnot(identical(a %*% b, expected[[1]]), identical(crossprod(a), expected[[2]]))
in_children <- parallel::mclapply(1:2, function(i) a %*% b, mc.cores = 2)
stopifnot(identical(in_children[[1]], expected[[1]]), identical(in_children[[2]], expected[[1]]))
stopifnot(identical(a %*% b, expected[[1]]))

spd <- expected[[2]] + n * diag(n)
options(matprod = "internal")
stopifnot(max(abs(solve(a, expected[[1]]) - b)) < 1e-9, max(abs(crossprod(chol(spd)) - spd)) < 1e-10)
