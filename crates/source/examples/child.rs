//! The least that a child process must do. The tests start it in place of the `cltape` binary.

use std::env;
use std::io::{self, stdin, stdout};

fn main() -> io::Result<()> {
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [job] if job == "footprints" => cltape_source::serve_footprints(),
        [job] if job == "includes" => cltape_source::serve_includes(stdin(), stdout()),
        _ => Err(io::Error::other("expected `footprints` or `includes`")),
    }
}
