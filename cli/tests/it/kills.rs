//! Whenever a process dies, each call that the driver has seen is in the trace.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use cltape_format::api::Arg;
use cltape_format::read::{EventKind, HeaderError, OpenError, Trace};
use cltape_system::{open_private, try_lock_slot};

use crate::support::{Bench, Run};

/// `neighbours/victims.c`, with its driver.
struct Victims {
    bench: Bench,
    shim: PathBuf,
}

#[derive(Debug, Default)]
struct Found {
    calls: u64,
    unfinished: u64,
}

impl Victims {
    fn new() -> Self {
        let bench = Bench::on(&[]);
        let driver = bench.path("libcounting.so");
        fs::rename(bench.compile("victims", "-DDRIVER -shared -fPIC"), &driver).unwrap();
        bench.compile("victims", &format!("-pthread {}", driver.display()));
        Self { shim: bench.shim(), bench: bench.with("CLTAPE_LOADER", driver) }
    }

    /// Most rounds are by hand, where the processes must start the trace among themselves.
    fn round(&self, seed: u32, fate: &str) -> Found {
        let (line, path) = (format!("./victims {seed} {fate}"), self.bench.path("t"));
        fs::remove_file(&path).ok();
        let ran = if seed.is_multiple_of(20) {
            self.bench.record("t", &line)
        } else {
            let mut command = self.bench.command(&line);
            command.env("LD_PRELOAD", &self.shim).env("CLTAPE_OUTPUT", "t").run().expect(0)
        };
        let (mut recorded, mut found) = (HashMap::<u64, u64>::new(), Found::default());
        match Trace::open(&path) {
            // All died before any had begun the trace, and so before any call was made.
            Err(OpenError::Io(_) | OpenError::Header(HeaderError::Empty)) => {}
            opened => {
                let trace = opened.unwrap();
                for event in trace.events() {
                    let EventKind::Enter(call) = event.kind else { continue };
                    *recorded.entry(event.thread).or_default() += 1;
                    found.calls += 1;
                    found.unfinished += u64::from(call.returned().is_none());
                    let data = call.args().get(Arg::il).data();
                    assert!(data.is_none_or(|data| trace.read(data).is_ok()), "{line}");
                }
                assert_eq!(trace.flaws(), [], "{line}");
            }
        }
        for tally in ran.stdout.lines() {
            let numbers: Vec<u64> = tally.split(' ').map(|word| word.parse().unwrap()).collect();
            let calls = recorded.remove(&numbers[0]).unwrap_or(0);
            assert!((numbers[2]..=numbers[1]).contains(&calls), "{calls} of {tally} in {ran}");
        }
        assert!(recorded.is_empty(), "{line}");
        found
    }
}

#[test]
fn a_thousand_random_kills_lose_no_call() {
    let victims = Victims::new();
    let rounds: Vec<_> = (1..=1000).map(|seed| victims.round(seed, "kill")).collect();
    // The moments are worth something only if they fall amid the calls, and inside them.
    assert!(rounds.iter().filter(|round| round.calls > 100).count() > 500);
    assert!(rounds.iter().filter(|round| round.unfinished > 0).count() > 100);
}

#[test]
fn a_stopped_process_does_not_stall_the_others() {
    let victims = Victims::new();
    for seed in 1..=20 {
        assert!(victims.round(seed, "stop").calls >= 2 * 3 * 5000);
    }
}

#[test]
fn nor_does_one_that_is_stopped_with_the_file_locked() {
    const TURN: u32 = 1;
    let bench = Bench::on(&[]).with("CLTAPE_RUN", "1234").with("CLTAPE_OUTPUT", "t");
    let call_once = || bench.command("endings kill 1").env("LD_PRELOAD", bench.shim()).run();
    call_once().expect(-9);
    let held = open_private(&bench.path("t"), false).unwrap();
    try_lock_slot(&held, TURN).unwrap();
    assert_eq!(call_once().expect(-9).stderr, "");
    assert_eq!(bench.info("t")["processes"], 2);
}
