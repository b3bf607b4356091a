# Base R reads no JSON, but it reads a report's strings and numbers as its own.
from_json <- function(json) {
  tokens <- regmatches(json, gregexpr('"(?:[^"\\\\]|\\\\.)*"|[][{}]|[^][{}:,\\s]+', json, perl = TRUE))[[1]]
  position <- 0
  take <- function() tokens[[position <<- position + 1]]
  until <- function(end) {
    items <- list()
    while (tokens[[position + 1]] != end) items <- c(items, list(value()))
    take()
    items
  }
  value <- function() {
    token <- take()
    switch(token,
      "[" = until("]"),
      "{" = {
        items <- until("}")
        is_name <- seq_along(items) %% 2 == 1
        structure(items[!is_name], names = as.character(items[is_name]))
      },
      "null" = NULL,
      "true" = TRUE,
      "false" = FALSE,
      if (startsWith(token, '"')) str2lang(token) else as.numeric(token)
    )
  }
  value()
}

report <- function() {
  fields <- from_json(.Call(C_text, "offblas_report"))
  structure(fields, summary = .Call(C_text, "offblas_summary"), class = "offblas_report")
}

print.offblas_report <- function(x, ...) {
  cat(attr(x, "summary"))
  invisible(x)
}
