//! Batched products and the other extensions.
