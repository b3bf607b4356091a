# Prints a name and an error for each case.
set.seed(1)
n <- 300
a <- matrix(rnorm(n * n), n)
spd <- crossprod(a) + n * diag(n)
show <- function(name, error) cat(name, norm(error, "F"), "\n")

e <- eigen(spd, symmetric = TRUE)
show("eigen", (spd %*% e$vectors - e$vectors %*% diag(e$values)) / norm(spd, "F"))
s <- svd(a)
show("svd", (s$u %*% (s$d * t(s$v)) - a) / norm(a, "F"))
show("chol2inv", chol2inv(chol(spd)) %*% spd - diag(n))
