//! Any valid sequence of calls replays to `match`.
//!
//! `RANDOM_SEEDS=1000` tries more of them. `random_calls SEED STEPS` repeats or shortens one.

use std::{env, fs};

use crate::support::{Bench, Driver};

fn seeds(usually: u64) -> impl Iterator<Item = u64> {
    1..=env::var("RANDOM_SEEDS").map_or(usually, |count| count.parse().expect("a number"))
}

fn all_match(recorder: &Bench, player: &Bench, usually: u64) {
    for seed in seeds(usually) {
        let program = format!("random_calls {seed}");
        let trace = recorder.unnoticed_trace_of(&program);
        player.replay(&trace).about(&program).matches_wholly();
        fs::remove_file(trace).unwrap();
    }
}

#[test]
fn on_pocl() {
    all_match(&Bench::on_pocl(), &Bench::on_pocl(), 20);
}

#[test]
fn from_pocl_to_oclgrind() {
    all_match(&Bench::on_pocl(), &Bench::on(&[Driver::Oclgrind]), 5);
}
