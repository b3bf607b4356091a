//! What a report tells, and how it survives.
