//! The trace format.

pub mod includes;
