\name{report}
\alias{report}
\alias{print.offblas_report}
\title{What has been offloaded so far}
\description{Says where each routine's calls have run, how long they took, and why any stayed on the CPU.}
\usage{
report()
\method{print}{offblas_report}(x, ...)
}
\arguments{
  \item{x}{A report.}
  \item{...}{Ignored.}
}
\value{
  A list with the fields of offblas's JSON report, which prints as a table. For example,
  \code{routines$dgemm$device} counts the matrix products that the GPU has computed.
}
\seealso{\code{\link{enable}}}
\examples{
x <- matrix(rnorm(90000), 300)
product <- with_mode("auto", x \%*\% x)
report()
}
