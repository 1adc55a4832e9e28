//! The tests that take long, or need more than Debian has. `make test-all` installs that, and
//! runs them.

mod corpus;
mod drivers;
mod mpi;
mod piglit;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../it/round_trip.rs"]
mod round_trip;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../it/support.rs"]
mod support;
