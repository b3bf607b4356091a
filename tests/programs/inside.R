# The R package, after R has used its BLAS and before it has loaded its LAPACK.
set.seed(1)
a <- matrix(rnorm(90000), 300)
alone <- list(a %*% a, qr(a)$qr, lm.fit(a[, -1], a[, 1])$coefficients)
again <- function() list(a %*% a, qr(a)$qr, lm.fit(a[, -1], a[, 1])$coefficients)
on_device <- function(routines) vapply(offblas::report()$routines[routines], function(tally) tally$device, 0)

offloaded <- offblas::with_mode("always", again())
stopifnot(on_device(c("dgemm", "dqrdc2")) == c(1, 2), all.equal(alone, offloaded), !identical(alone, offloaded))
stopifnot(identical(alone, again()), on_device("dqrdc2") == 2)

offblas::enable("always")
offblas::enable("always")
stopifnot(all.equal(solve(a, a), diag(300)), on_device("dgesv") == 1)
stopifnot(inherits(try(offblas::with_mode("never", stop("no")), silent = TRUE), "try-error"))
invisible(again())
offblas::disable()
stopifnot(identical(alone, again()), on_device(c("dgemm", "dqrdc2")) == c(2, 4))

stopifnot(grepl("is none of never", try(offblas::enable("gpu"), silent = TRUE)))
report <- offblas::report()
stopifnot(any(grepl("dqrdc2", capture.output(report))), report$format == 1, report$devices[[1]]$backend == "oneapi")
odd <- offblas:::from_json('{"a \\"b\\"": ["}, system(\\"x\\")\\n", -1.5e-7, null, {}], "c": true}')
stopifnot(identical(odd[[1]][1:3], list("}, system(\"x\")\n", -1.5e-7, NULL)), identical(names(odd), c('a "b"', "c")))
