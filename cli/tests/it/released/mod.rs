//! What a release has promised: its stored files open, and scripts written for it keep working.

mod interface;
mod stored;

use std::os::unix::fs::symlink;

use crate::support::{Bench, Driver, repository};

/// `traces/` is in its folder.
fn bench(drivers: &[Driver<'_>]) -> Bench {
    let bench = Bench::on(drivers).with("POCL_MEMORY_LIMIT", "1");
    symlink(repository().join("traces"), bench.path("traces")).unwrap();
    bench
}
