//! The fuzzers' targets on seeded changes to real files.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn files_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn seeds(target: usize) -> Vec<Vec<u8>> {
    let is_trace = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "cltape");
    let traces = files_in("../../traces").into_iter().filter(is_trace);
    traces.map(|trace| cltape_fuzz::seeds_of(&trace)[target].clone()).collect()
}

/// Runs the target on changed seeds, of which a good part must still be read.
fn mutate(seeds: &[Vec<u8>], target: fn(&[u8]) -> bool) {
    const CASES: u32 = 600;
    let byte =
        prop_oneof![any::<u8>(), prop::sample::select(&[0, 1, 0x7f, 0xc0, 0xcf, 0xdd, 0xff][..])];
    let changes = prop::collection::vec((any::<Index>(), byte, 1..9_usize), 1..4);
    let config = Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let read = std::cell::Cell::new(0);
    let result = TestRunner::new(config).run(&(any::<Index>(), changes), |(seed, changes)| {
        let mut input = seed.get(seeds).clone();
        for (at, byte, run) in changes {
            let at = at.index(input.len());
            input[at..].iter_mut().take(run).for_each(|old| *old = byte);
        }
        read.set(read.get() + u32::from(target(&input)));
        Ok(())
    });
    result.unwrap();
    assert!(read.get() > CASES / 4, "only {} inputs were read", read.get());
}

#[test]
fn reader() {
    mutate(&seeds(0), cltape_fuzz::reader);
}

#[test]
fn rules() {
    mutate(&seeds(1), cltape_fuzz::rules);
}

#[test]
fn profile() {
    let clinfo = |flag| std::process::Command::new("clinfo").arg(flag).output().unwrap().stdout;
    mutate(&["--human", "--raw", "--json"].map(clinfo), cltape_fuzz::profile);
}
