//! cltape from outside: the binary, real drivers, and the programs of `kernels/`.
//!
//! These are one test binary, so that they link once and build those programs once.

mod analyze;
mod build_options;
mod cache;
mod callers;
mod check;
mod completions;
mod corpus;
mod damage;
mod diff;
mod doctor;
mod dump;
mod emulate;
mod endings;
mod export;
mod faults;
mod forgery;
mod kills;
mod limits;
mod listing;
mod manual;
mod outputs;
mod pack;
mod personal;
mod printed;
mod probe;
mod profiles;
mod proofs;
mod record;
mod redact;
mod reduce;
mod released;
mod replay;
mod round_trip;
mod sandbox;
mod scripts;
mod signals;
mod stand_in;
mod strangers;
mod support;
mod unrecorded;
mod usage;
mod verdicts;
mod ways_in;
