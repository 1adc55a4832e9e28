//! The rules that name what is wrong in a trace.
