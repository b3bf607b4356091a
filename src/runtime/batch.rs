//! One batch of products, from its verdict to its tally.
