# What R's users read off lm, glm and qr, for each of some designs. The arguments are a file and the designs.
# If the file is there, it has the results of R alone, and these must be the same. Otherwise it is written.
arguments <- commandArgs(TRUE)
noise <- function(rows, cols) matrix(rnorm(rows * cols), rows)

of_qr <- function(x, ...) {
  factors <- qr(x, ...)
  c(unclass(factors), list(Q = qr.Q(factors), R = qr.R(factors)))
}

of_fit <- function(fit) {
  list(
    rank = fit$rank, qr = fit$qr[c("qr", "qraux", "pivot")], coefficients = coef(fit), effects = unclass(fit$effects),
    summary = coef(summary(fit)), leverage = hatvalues(fit), Q = qr.Q(fit$qr),
    predicted = suppressWarnings(predict(fit, se.fit = TRUE))[c("fit", "se.fit")]
  )
}

of_lm <- function(x, weights = NULL) {
  y <- scale(x) %*% rnorm(ncol(x)) + rnorm(nrow(x))
  fit <- lm(y ~ x, weights = weights)
  c(of_fit(fit), list(anova = as.matrix(anova(fit))))
}

cells <- function(formula, keep = function(a, b) TRUE) {
  data <- expand.grid(a = gl(9, 1), b = gl(7, 1), copy = 1:20)
  data <- data[keep(data$a, data$b), ]
  data$y <- rnorm(nrow(data))
  fit <- lm(formula, data)
  c(of_fit(fit), list(anova = as.matrix(anova(fit))))
}

with_a_dependent_column <- function(change) {
  x <- noise(1500, 80)
  x[, 40] <- x[, 3] - x[, 5] + change * x[, 40]
  x
}

designs <- list(
  tall = function() of_lm(noise(2000, 90)),
  scaled = function() of_lm(noise(2000, 60) %*% diag(10^seq(-9, 9, length.out = 60))),
  weighted = function() of_lm(noise(2000, 60), weights = c(0, 0, runif(1998))),
  responses = function() lm.fit(noise(1000, 90), noise(1000, 3))[c("coefficients", "residuals", "effects")],
  square = function() of_qr(noise(300, 300)),
  wide = function() list(of_qr(noise(200, 400)), lm.fit(noise(200, 400), rnorm(200))[c("coefficients", "effects")]),
  triangular = function() of_qr(rbind(diag(rep(c(20, -20), 130)) + noise(260, 260) * upper.tri(diag(260)), 0)),
  collinear = function() of_lm(with_a_dependent_column(1e-3)),
  factors = function() cells(y ~ a * b),
  glm = function() {
    x <- noise(2000, 50)
    of_fit(glm(rbinom(2000, 1, plogis(x %*% rnorm(50, sd = 0.2))) ~ x, family = binomial))
  },
  # R must compute these itself.
  deficient = function() of_lm(with_a_dependent_column(0)),
  near_tolerance = function() lapply(c(5e-8, 3e-7), function(change) of_lm(with_a_dependent_column(change))),
  own_tolerance = function() of_qr(with_a_dependent_column(1e-3), tol = 0.01),
  empty_cells = function() cells(y ~ a * b, function(a, b) !(a == 2 & b == 3) & !(a == 5 & b == 1)),
  zero_column = function() of_qr(cbind(noise(1000, 40), 0, noise(1000, 40))),
  unclear_sign = function() of_qr(rbind(-0, noise(1000, 80))),
  # One column exceeds a block of the staging.
  very_tall = function() lm.fit(noise(4500000, 2), rnorm(4500000))$coefficients
)

results <- lapply(designs[arguments[-1]], function(design) {
  set.seed(1)
  design()
})
if (file.exists(arguments[1])) {
  differences <- all.equal(readRDS(arguments[1]), results, tolerance = 1e-9)
  if (!isTRUE(differences)) stop(paste(differences, collapse = "\n"))
} else {
  saveRDS(results, arguments[1], compress = FALSE)
}
