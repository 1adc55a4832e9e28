//! piglit's tests of the API, which are full of calls that must fail in a certain way.

use std::fs;

use crate::support::{Bench, Ran, Run};

const PIGLIT: &str = "/usr/lib/x86_64-linux-gnu/piglit";

fn verdict(ran: &Ran) -> Option<&str> {
    ran.stdout.lines().find(|line| line.starts_with("PIGLIT: {\"result\""))
}

#[test]
fn each_test_has_the_same_verdict_under_record_and_replays() {
    let bench = Bench::on_pocl().with("PIGLIT_SOURCE_DIR", PIGLIT);
    let tests = fs::read_dir(format!("{PIGLIT}/bin")).unwrap().map(|entry| entry.unwrap().path());
    let tests: Vec<_> = (tests.map(|path| path.display().to_string()))
        .filter(|path| path.contains("/cl-api-") || path.contains("/cl-custom-"))
        .collect();
    assert_eq!(tests.len(), 48);
    for test in tests {
        let alone = bench.command(&test).run();
        let (trace, recorded) = bench.trace_with("", &bench.command(&test), alone.status);
        assert_eq!(verdict(&recorded), verdict(&alone), "{test}");
        // A test without a verdict was ended by the driver.
        let outcome = if verdict(&alone).is_some() { "match" } else { "crashed" };
        bench.replay(&trace).about(&test).is(outcome);
    }
}
