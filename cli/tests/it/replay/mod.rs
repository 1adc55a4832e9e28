//! `cltape replay` and `cltape devices`.

mod devices;
mod elsewhere;
mod fine_grain;
mod flaws;
mod forged;
mod local_size;
mod numbers;
mod outcomes;
mod programs;
mod random;
mod scenarios;
mod zero_copy;
