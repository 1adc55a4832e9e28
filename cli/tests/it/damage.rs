//! Files that are no trace, or no longer a whole one.

use std::fs;

use serde_json::json;

use crate::support::Bench;

const READERS: [&str; 4] = ["info", "dump", "dump --format jsonl", "dump --format perfetto"];

/// The bytes of the file's header that a reader needs, and where the first chunk begins.
const HEADER: usize = 104;
const PAGE: usize = 4096;

fn whole_trace(bench: &Bench) -> (Vec<u8>, u64) {
    bench.record("whole", "processes plain");
    (fs::read(bench.path("whole")).unwrap(), bench.info("whole")["calls"].as_u64().unwrap())
}

#[test]
fn what_is_no_trace_gets_one_line_and_status_2() {
    let bench = Bench::on_pocl();
    let (mut newer, _) = whole_trace(&bench);
    newer[8] += 1;
    fs::write(bench.path("newer"), newer).unwrap();
    fs::write(bench.path("empty"), "").unwrap();
    fs::write(bench.path("foreign"), "#!/bin/sh\n").unwrap();
    bench.run("mkfifo pipe").expect(0);
    for (file, reason) in [
        ("empty", "is empty"),
        ("foreign", "not a cltape trace"),
        ("newer", "upgrade"),
        ("missing", "No such file"),
        ("pipe", "not a regular file"),
        (".", "not a regular file"),
    ] {
        for reader in READERS {
            bench.run(&format!("cltape {reader} {file}")).refuses(reason);
        }
    }
}

#[test]
fn a_trace_that_is_cut_reads_up_to_the_cut_and_says_so() {
    let bench = Bench::on_pocl();
    let (whole, all_calls) = whole_trace(&bench);
    let mut counts = Vec::new();
    for len in [1, 8, 12, HEADER - 1].into_iter().chain((HEADER..whole.len()).step_by(331)) {
        fs::write(bench.path("cut"), &whole[..len]).unwrap();
        let info = bench.run("cltape info cut --format json");
        if len < HEADER {
            info.refuses("cut short");
            continue;
        }
        let info = info.expect(0).remarks("cut short").json();
        assert_eq!(info["unfinished"], json!([]), "a cut at {len} is no crash");
        counts.push(info["calls"].as_u64().unwrap());
        bench.run("cltape dump cut").expect(0).remarks("cut short");
    }
    assert!(counts.is_sorted(), "{counts:?}");
    assert!(counts.iter().any(|&calls| 0 < calls && calls < all_calls), "{counts:?}");
    assert_eq!(counts.last(), Some(&all_calls));
}

#[test]
fn a_flipped_byte_is_reported_unless_nothing_used_it() {
    let bench = Bench::on_pocl();
    let (whole, _) = whole_trace(&bench);
    let listing = bench.run("cltape dump whole").expect(0).stdout;
    let mut reported = 0;
    for at in (PAGE..whole.len()).step_by(211) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        fs::write(bench.path("damaged"), damaged).unwrap();
        let dump = bench.run("cltape dump damaged").expect(0);
        if whole[at] != 0 || dump.stdout != listing {
            dump.remarks("damaged at byte");
            assert_ne!(bench.info("damaged")["flaws"], json!([]), "byte {at}");
            bench.run("cltape dump damaged --format perfetto").expect(0).json();
            let [text, page] = ["text", "html"].map(|format| {
                let ran = bench.run(&format!("cltape analyze damaged --format {format}"));
                (ran.status, ran.stdout.contains("is incomplete"))
            });
            assert_eq!(text, page, "byte {at}");
            reported += 1;
        }
    }
    assert!(reported > 10);
}

#[test]
fn a_damaged_header_is_refused() {
    let bench = Bench::on_pocl();
    let (mut trace, _) = whole_trace(&bench);
    trace[20] ^= 1;
    fs::write(bench.path("damaged"), trace).unwrap();
    bench.run("cltape info damaged").refuses("header is damaged");
}
