# In the order of the header's `enum offblas_mode`.
modes <- c("never", "always", "threshold", "auto")

# R's note of where dqrdc2 is, and the address that it had there when this package was loaded.
qr_routine <- function() get(".F_dqrdc2", envir = baseenv())
original <- new.env()

.onLoad <- function(libname, pkgname) {
  .Call(C_open_library, system.file("lib", "liboffblas.so", package = pkgname, lib.loc = libname))
  original$qr_address <- qr_routine()$address
}

control <- function(name, number = NULL) .Call(C_control, paste0("offblas_", name), number)

mode_number <- function(mode) {
  number <- if (is.character(mode) && length(mode) == 1) match(tolower(trimws(mode)), modes) else NA
  if (is.na(number)) stop("the mode ", deparse(mode), " is none of ", toString(modes), call. = FALSE)
  number - 1L
}

enable <- function(mode = "auto") {
  control("enable", mode_number(mode))
  .Call(C_point_qr_at, qr_routine(), NULL)
  invisible()
}

disable <- function() {
  .Call(C_point_qr_at, qr_routine(), original$qr_address)
  control("disable")
  invisible()
}

with_mode <- function(mode, code) {
  number <- mode_number(mode)
  was_enabled <- control("is_enabled") == 1
  before <- control("get_mode")
  on.exit({
    if (!was_enabled) disable()
    control("set_mode", before)
  })
  if (was_enabled) control("set_mode", number) else enable(mode)
  code
}
