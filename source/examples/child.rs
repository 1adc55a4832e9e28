//! The least that a child process must do. The tests start it in place of the `cltape` binary.

use std::env;
use std::io::{self, stdin, stdout};

fn main() -> io::Result<()> {
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [job] if job == "footprints" => cltape_source::serve_footprints(stdin(), stdout()),
        [job, options, named_headers @ ..] if job == "includes" => {
            cltape_source::serve_includes(stdin(), stdout(), options, named_headers)
        }
        _ => Err(io::Error::other("expected `footprints` or `includes OPTIONS [NAMED_HEADER…]`")),
    }
}
