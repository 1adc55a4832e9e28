//! What libclang says about OpenCL C source.

pub mod options;
