# Each call counts once, wherever it has run, and none while the package is off.
calls <- function(routine) sum(unlist(offblas::report()$routines[[routine]][c("host", "device", "recovered")]))
x <- matrix(rnorm(90000), 300)
offblas::enable()
offblas::enable()
invisible(list(x %*% x, qr(x), lm.fit(x[, 1:50], x[, 51])))
offblas::disable()
invisible(list(x %*% x, qr(x)))
stopifnot(calls("dgemm") == 1, calls("dqrdc2") == 2)
