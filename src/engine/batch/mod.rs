//! Running a batch of products.
