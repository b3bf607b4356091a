//! The settings file, and installing for a whole site.
