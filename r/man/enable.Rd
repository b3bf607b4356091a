\name{enable}
\alias{enable}
\alias{disable}
\alias{with_mode}
\title{Turn offloading on and off}
\description{
  \code{enable} sends this process's large matrix computations to the GPU: those of \code{\%*\%},
  \code{solve}, \code{lm}, \code{eigen}, \code{svd} and the like, and those of packages, whether they are loaded before
  or after. \code{disable} leaves them with R's own libraries again. \code{with_mode} has a mode for one expression, and
  then puts back what was before.
}
\usage{
enable(mode = "auto")
disable()
with_mode(mode, code)
}
\arguments{
  \item{mode}{\code{"auto"} sends each call where it is predicted to finish first. The others are \code{"always"},
    \code{"never"}, and \code{"threshold"}, which goes by variables such as \env{OFFBLAS_DGEMM_THRESH}.}
  \item{code}{An expression.}
}
\value{\code{with_mode} gives the value of \code{code}. The others give \code{NULL}, invisibly.}
\seealso{\code{\link{report}}}
\examples{
x <- matrix(rnorm(90000), 300)
enable()
product <- x \%*\% x
disable()
stopifnot(all.equal(product, with_mode("never", x \%*\% x)))
}
