//! The tests that take long, or need more than Debian has. `make test-all` installs that, and
//! runs them.

mod corpus;
mod drivers;
mod export;
#[path = "../it/kernel_faults.rs"]
pub mod kernel_faults;
mod mpi;
mod piglit;
#[path = "../it/round_trip.rs"]
pub mod round_trip;
#[path = "../it/support.rs"]
pub mod support;
mod valgrind;
