# eigen, an SVD and two products, of the order in the argument. Checks them, and prints what it has found.
# Vectors have fixed routes, so all their bits are printed. A product's last bits depend on its route.
n <- as.integer(commandArgs(TRUE)[1])
set.seed(1)
a <- matrix(rnorm(n * n), n); b <- matrix(rnorm(n * n), n); probe <- rnorm(n)
e <- eigen(a + t(a), symmetric = TRUE)
s <- svd(a)
product <- a %*% b; gram <- crossprod(a)
stopifnot(all.equal(product %*% probe, a %*% (b %*% probe)),
          all.equal(e$vectors %*% (e$values * crossprod(e$vectors, probe)), (a + t(a)) %*% probe),
          all.equal(s$u %*% (s$d * crossprod(s$v, probe)), a %*% probe))
file <- tempfile()
writeBin(c(e$values, e$vectors, s$u, s$d, s$v), file)
cat(tools::md5sum(file), sprintf("%.9e", c(sum(abs(product)), sum(abs(gram)))), "\n")
