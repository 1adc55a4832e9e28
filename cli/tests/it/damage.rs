//! Files that are no trace, or no longer a whole one.

use std::fs;
use std::path::Path;

use cltape_format::read::Trace;
use serde_json::json;

use crate::support::{Bench, Run, repository};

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

/// Where the header counts the chunks. Earlier releases left it zero.
const COUNT: std::ops::Range<usize> = 112..120;

/// How much there is of events, notes and data; `None` where a flaw is reported.
fn extent(path: &Path) -> Option<(usize, usize, u64)> {
    let trace = Trace::open(path).ok()?;
    let extent = (trace.events().count(), trace.notes().count(), trace.check_data());
    trace.flaws().is_empty().then_some(extent)
}

/// The file with each page zeroed, with each tail zeroed, and cut at each page.
fn losses(whole: &[u8]) -> impl Iterator<Item = (String, Vec<u8>)> {
    (0..whole.len()).step_by(PAGE).flat_map(move |at| {
        let zeroed = |end: usize| [&whole[..at], &vec![0; end - at], &whole[end..]].concat();
        [
            (format!("the page at {at}"), zeroed(whole.len().min(at + PAGE))),
            (format!("the tail from {at}"), zeroed(whole.len())),
            (format!("a cut at {at}"), whole[..at].to_vec()),
        ]
    })
}

#[track_caller]
fn loses_nothing_unreported(bench: &Bench, whole: &[u8]) {
    let path = bench.path("damaged");
    fs::write(&path, whole).unwrap();
    let all = extent(&path).expect("it is whole");
    for (loss, bytes) in losses(whole) {
        fs::write(&path, bytes).unwrap();
        assert!(extent(&path).is_none_or(|found| found == all), "{loss}");
    }
}

#[test]
fn no_page_vanishes_unreported() {
    let bench = Bench::on_pocl();
    for program in
        ["processes plain", "processes fork-first", "endings kill 3000", "endings threads 3000"]
    {
        bench.run(&format!("cltape record -o recorded -- {program}"));
        let mut by_hand = bench.command(program);
        by_hand.env("LD_PRELOAD", bench.shim()).env("CLTAPE_OUTPUT", "by-hand").run();
        bench.run("cltape pack recorded -o packed").expect(0);
        bench.run("cltape redact recorded -o redacted").expect(0);
        for trace in ["recorded", "by-hand", "packed", "redacted"] {
            loses_nothing_unreported(&bench, &fs::read(bench.path(trace)).unwrap());
        }
    }
}

/// Where a process was killed, such a trace cannot tell a lost page from its unused claim.
#[test]
fn nor_does_one_of_a_stored_trace_whose_chunks_were_not_counted() {
    let bench = Bench::on(&[]);
    for name in ["apu_limit", "two_processes", "v1/emulated"] {
        let whole = fs::read(repository().join(format!("traces/{name}.cltape"))).unwrap();
        assert_eq!(whole[COUNT], [0; 8]);
        loses_nothing_unreported(&bench, &whole);
    }
}

/// A writer that is killed while it takes a chunk leaves zeros too.
#[test]
fn the_unused_claim_of_a_killed_process_is_no_damage() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t -- endings kill 3000").expect(137);
    let all = extent(&bench.path("t"));
    let mut bytes = fs::read(bench.path("t")).unwrap();
    bytes.resize(bytes.len().next_multiple_of(PAGE) + PAGE, 0);
    let (len, allocated) = ((bytes.len() as u64).to_le_bytes(), 72..80);
    bytes[allocated].copy_from_slice(&len);
    fs::write(bench.path("t"), &bytes).unwrap();
    assert!(all.is_some() && extent(&bench.path("t")) == all);
}

#[test]
fn every_command_tells_of_a_zeroed_page() {
    let bench = Bench::on_pocl();
    let (whole, _) = whole_trace(&bench);
    let zeroed = losses(&whole).step_by(3).skip(1).filter(|(_, bytes)| *bytes != whole);
    for (loss, bytes) in zeroed {
        fs::write(bench.path("t"), bytes).unwrap();
        for (command, may_pass) in [
            ("info t", true),
            ("dump t", true),
            ("pack t -o packed", true),
            ("info packed", true),
            ("analyze t", false),
            ("replay t", false),
        ] {
            let ran = bench.run(&format!("cltape {command}"));
            let tells = ran.stdout.contains("damaged") || ran.stderr.contains("damaged");
            assert!(tells && (may_pass || ran.status != 0), "{loss}: {ran}");
        }
    }
}
