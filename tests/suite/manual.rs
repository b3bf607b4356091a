//! The manual against the product.
