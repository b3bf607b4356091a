# An ordinary job: ordinary_jobs.R NAME SIZE. Prints some numbers of its result.
arguments <- commandArgs(TRUE)
n <- as.integer(arguments[2])
set.seed(1)
samples <- function(rows) matrix(rnorm(rows * n), rows)

jobs <- list(
  lm = function() {
    x <- samples(25 * n)
    y <- x[, 1] + rnorm(nrow(x))
    coef(summary(lm(y ~ x)))[, 1:2]
  },
  glm = function() {
    x <- samples(50 * n)
    y <- rbinom(nrow(x), 1, plogis(x[, 1]))
    coef(glm(y ~ x, family = binomial))
  },
  prcomp = function() prcomp(samples(5 * n))$sdev,
  cor = function() eigen(cor(samples(5 * n)))$values
)
cat(sprintf("%.17g", jobs[[arguments[1]]]()), "\n")
