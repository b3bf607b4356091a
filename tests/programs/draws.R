# Several draws from one normal distribution with one seed, which must be the same. Prints a digest of the draw,
# and of the vectors of other routines.
n <- as.integer(commandArgs(TRUE)[1])
set.seed(1)
# R's own product makes the matrix, which is therefore the same in any mode.
options(matprod = "internal")
half <- matrix(rnorm(n * n), n); sigma <- crossprod(half) / n + diag(n)
draw <- function() { set.seed(7); e <- eigen(sigma, symmetric = TRUE); e$vectors %*% (sqrt(e$values) * rnorm(n)) }
first <- draw()
for (turn in 1:4) stopifnot(identical(draw(), first))
file <- tempfile()
writeBin(c(first, svd(half)$u, Re(eigen(half[1:200, 1:200])$vectors)), file)
cat(tools::md5sum(file), "\n")
