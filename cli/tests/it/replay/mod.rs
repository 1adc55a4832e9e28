//! `cltape replay` and `cltape devices`.

mod devices;
mod elsewhere;
mod flaws;
mod forged;
mod numbers;
mod outcomes;
mod programs;
mod random;
mod scenarios;
mod zero_copy;
