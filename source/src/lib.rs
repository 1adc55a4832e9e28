//! What libclang says about OpenCL C source.

mod directive;
pub mod options;
mod unit;

pub use unit::{InvalidUnit, Relocated, Unit};
