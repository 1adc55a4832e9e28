//! The child process that the tests share.

use std::env;
use std::path::PathBuf;

pub fn child() -> PathBuf {
    let test = env::current_exe().unwrap();
    let child = test.ancestors().nth(2).unwrap().join("examples/child");
    assert!(child.is_file(), "`cargo test` builds the child, but not with `--test`");
    child
}
