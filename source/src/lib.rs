//! What libclang says about OpenCL C source.
