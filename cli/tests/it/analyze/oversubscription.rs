use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use cltape_format::facts::End;

use super::synthetic::{Card, Program};
use super::{MIB, Report, assert_says, figures, small_pocl};
use crate::support::{Bench, Run, Started};

const ERROR: &str = "error[oversubscription]";

/// It holds 600 MiB until it is finished.
fn start_worker(bench: &Bench, trace: &str) -> Started {
    let mut command = bench.command(&format!("cltape record -o {trace} -- two_processes --worker"));
    let mut worker = command.stdin(Stdio::piped()).start();
    assert!(worker.read_line().starts_with("holding"));
    worker
}

#[test]
fn processes_and_threads_count_together() {
    let bench = small_pocl();
    for (option, who) in [("", "2 processes need"), ("--threads", "2 threads need")] {
        let finding = Report::on(&bench, &format!("two_processes {option}")).only(ERROR);
        assert_eq!(figures(&finding), [Some(1200 * MIB), Some(1024 * MIB)]);
        assert_says(&finding, who);
        assert_says(&finding, "176 MiB too much");
        assert_eq!(finding.to_string().matches("3 buffers of 200 MiB").count(), 2);
        Report::on(&bench, &format!("two_processes {option} --fixed")).assert_clean();
    }
}

#[test]
fn separate_traces_count_together_while_they_overlap() {
    let bench = small_pocl();
    let (first, second) = (start_worker(&bench, "first"), start_worker(&bench, "second"));
    for worker in [first, second] {
        worker.finish().expect(0);
    }
    start_worker(&bench, "later").finish().expect(0);
    fs::copy(bench.path("first"), bench.path("copy")).unwrap();

    for traces in ["first second", "later second copy first"] {
        let finding = Report::of(&bench, traces).only(ERROR);
        assert_eq!(finding["bytes"], 1200 * MIB);
        assert_says(&finding, "process 1 of second");
    }
    for traces in ["first", "first later", "first first", "first copy"] {
        Report::of(&bench, traces).assert_clean();
    }
}

#[test]
fn any_use_commits_all_of_a_buffer() {
    let bench = small_pocl();
    for scenario in ["all-at-once", "kept-by-children"] {
        let finding = Report::on(&bench, &format!("capacity {scenario}")).only(ERROR);
        assert_eq!(finding["bytes"], 1250 * MIB, "{scenario}");
    }
}

#[test]
fn what_only_seems_too_much_is_clean() {
    let bench = small_pocl();
    for scenario in ["in-turn", "one-unused", "views", "to-the-brim"] {
        Report::on(&bench, &format!("capacity {scenario}")).assert_clean();
    }
}

#[test]
fn a_trace_without_data_gives_the_same_peak() {
    let finding =
        Report::ending_with(&small_pocl(), "--no-data -- capacity all-at-once", 0).only(ERROR);
    assert_eq!(finding["bytes"], 1250 * MIB);
}

#[test]
fn a_process_that_may_have_just_ended_makes_no_error() {
    let bench = Bench::on(&[]);
    // Returns how long the overlap lasted at most, which a busy machine can stretch.
    let overlap = |pause| {
        let [mut first, mut second] =
            ["a", "b"].map(|name| Program::start(&bench, name, &[Card::AMD]));
        let start = Instant::now();
        for program in [&mut first, &mut second] {
            for _ in 0..3 {
                program.buffer(1000 * MIB, 0, 0);
            }
            // The two traces' clocks agree only so far.
            thread::sleep(Duration::from_millis(2));
        }
        thread::sleep(pause);
        first.end_as_monitored(End { exit_code: Some(0), ..End::default() });
        second.finish();
        start.elapsed()
    };
    assert!((0..1000).any(|_| overlap(Duration::ZERO) < Duration::from_millis(15)));
    assert_says(&Report::of(&bench, "a b").only("warning[oversubscription]"), "ending just then");
    overlap(Duration::from_millis(50));
    Report::of(&bench, "a b").only(ERROR);
}

#[test]
fn two_processes_that_fill_the_first_of_two_devices_break_two_rules() {
    let bench = small_pocl().with("POCL_DEVICES", "pthread pthread");
    let [full, _] =
        Report::on(&bench, "placement overfill").exactly([ERROR, "warning[wrong-device]"]);
    assert_eq!(figures(&full), [Some(1238 * MIB), Some(1024 * MIB)]);
    Report::on(&bench, "placement overfill fixed").assert_clean();
}
