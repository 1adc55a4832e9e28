//! Attempts to fool the verdicts of `replay`, `diff` and the exported program, which must agree.

use std::fs;
use std::path::{Path, PathBuf};

use crate::round_trip::Report;
use crate::support::{Bench, Driver, Ran, Run};

/// PoCL takes its buffers from malloc, which fills them with this byte's complement.
fn pocl_with_memory_of(byte: &str) -> Bench {
    Bench::on_pocl().with("MALLOC_PERTURB_", byte)
}

fn oclgrind() -> Bench {
    Bench::on(&[Driver::Oclgrind])
}

fn both() -> Bench {
    Bench::on(&[Driver::Pocl, Driver::Oclgrind])
}

/// A scenario of `verdicts`, recorded on PoCL.
struct Case {
    name: &'static str,
    bench: Bench,
    trace: PathBuf,
}

impl Case {
    /// Fresh memory holds junk while it is recorded.
    fn new(name: &'static str) -> Self {
        Self::on(pocl_with_memory_of("77"), name)
    }

    fn on(bench: Bench, name: &'static str) -> Self {
        let trace = bench.trace_of(&format!("verdicts {name}"));
        Self { name, bench, trace }
    }

    #[track_caller]
    fn replay(&self, on: &Bench, options: &str) -> Report {
        on.replay_with(options, &self.trace).about(self.name)
    }

    fn first_line(&self, on: &Bench) -> String {
        let ran = on.command("cltape replay").arg(&self.trace).run();
        ran.stdout.lines().next().unwrap().to_owned()
    }

    #[track_caller]
    fn diff(&self) -> Report {
        let line = "cltape diff --device pocl --device oclgrind --format json";
        Report::of(both().command(line).arg(&self.trace).run()).about(self.name)
    }

    fn repro(&self, on: &Bench) -> Ran {
        let folder = self.trace.with_extension("repro");
        on.repro(&if folder.exists() { folder } else { self.bench.export(&self.trace) }, "")
    }

    /// Both `replay` and the exported program must come to this.
    #[track_caller]
    fn is(&self, outcome: &str, on: &Bench) -> Report {
        let (status, word) = match outcome {
            "match" => (0, "PASSED"),
            "mismatch" => (1, "FAILED"),
            _ => (1, "INCONCLUSIVE"),
        };
        let ran = self.repro(on);
        let is_told = ran.stdout.lines().last().is_some_and(|last| last.starts_with(word));
        assert!(is_told && ran.status == status, "{}: expected {word} from {ran}", self.name);
        self.replay(on, "").is(outcome)
    }
}

#[test]
fn a_dead_device_is_no_match() {
    for name in ["all-written", "padded", "copied-on"] {
        let case = Case::new(name);
        let dead = pocl_with_memory_of("1").with_dead_device();
        let report = case.replay(&dead, "");
        assert_ne!(report.json["outcome"], "match", "{name}");
        case.repro(&dead).expect(1);
    }
    let case = Case::new("all-written");
    (case.is("inconclusive", &Bench::on_pocl().with_dead_device()))
        .has("/problem/cause", "unwritten")
        .has("/problem/kernel", "k")
        .says("/problem/message", "kernel `k` wrote nothing here");
    // The layer kills the second driver's launches too, so its word counts for nothing.
    case.replay(&both().with_dead_device(), "--device pocl").is("inconclusive");
}

#[test]
fn one_dead_kernel_does_not_pass_for_padding() {
    for (name, kernel) in
        [("two-halves", "first"), ("two-halves", "second"), ("copied-on", "first")]
    {
        let dead = pocl_with_memory_of("1").with_dead_device().with("DEAD_KERNEL", kernel);
        let report = Case::new(name).is("inconclusive", &dead);
        report.says("/problem/message", &format!("kernel `{kernel}` wrote nothing"));
    }
}

#[test]
fn what_another_driver_leaves_unwritten_is_in_doubt_until_the_recorded_one_writes_it() {
    for name in ["all-written", "half-written", "copied-on"] {
        let case = Case::new(name);
        case.is("inconclusive", &oclgrind()).has("/problem/cause", "unwritten");
        let report = case.replay(&both(), "--device oclgrind").is("mismatch");
        report.says("/problem/message", "(Portable Computing Language) writes as recorded");
    }
}

#[test]
fn padding_matches_on_the_recorded_device() {
    for name in ["padded", "padded-in-place", "padded-input"] {
        let (case, again) = (Case::new(name), pocl_with_memory_of("1"));
        case.is("match", &again).has("/checks/skipped", 1).says("/caveats", "fresh memory");
    }
}

#[test]
fn padding_matches_on_another_driver_only_with_evidence() {
    let case = Case::new("padded");
    case.is("inconclusive", &oclgrind()).says("/problem/message", "a replay on that device");
    case.replay(&both(), "--device oclgrind").is("match").says("/notes", "also ran on");
    // No command could write it.
    Case::new("padded-input").is("match", &oclgrind());
    // A zero fill reproduces the recording.
    let other = Bench::on(&[Driver::Ceiling]).with("MALLOC_PERTURB_", "1");
    Case::on(pocl_with_memory_of("255"), "padded").is("match", &other).has("/checks/skipped", 1);
}

#[test]
fn a_result_that_depends_on_fresh_memory_says_so_in_the_first_line() {
    let again = pocl_with_memory_of("1");
    for name in ["not-zeroed", "cleared-short"] {
        let (on_junk, on_zeros) = (Case::new(name), Case::on(pocl_with_memory_of("255"), name));
        on_junk.is("inconclusive", &again).has("/problem/cause", "fresh_memory");
        on_zeros.is("match", &again);
        on_zeros.repro(&again).prints("PASSED: a result depends on fresh memory");
        for case in [on_junk, on_zeros] {
            assert!(case.first_line(&again).contains("depends on fresh memory"), "{name}");
        }
    }
    Case::on(pocl_with_memory_of("255"), "added-to").is("inconclusive", &oclgrind());
}

#[test]
fn a_wrong_result_after_more_padding_than_fits_in_memory_still_fails() {
    let (pocl, case) = (pocl_with_memory_of("1"), Case::new("late-fault"));
    case.is("mismatch", &oclgrind());
    let folder = pocl.export(&pocl.trace_of("verdicts late-fault 70"));
    let kernel = folder.join("kernels/k.cl");
    fs::write(&kernel, fs::read_to_string(&kernel).unwrap().replace("42", "43")).unwrap();
    let ran = pocl_with_memory_of("2").repro(&folder, "").expect(1);
    ran.prints("expected 42, got 43").prints("1 different, 70 skipped").prints("FAILED");
}

#[test]
fn no_number_is_excused_by_its_large_neighbours() {
    for name in ["small-lane", "small-field", "interleaved", "small-block", "sentinels"] {
        let case = Case::new(name);
        case.is("mismatch", &oclgrind()).has("/problem/difference/type", "float");
        case.diff().is("mismatch");
    }
}

#[test]
fn ids_in_floats_are_no_subnormals() {
    for name in ["packed-ids", "large-ids"] {
        let case = Case::new(name);
        case.is("mismatch", &oclgrind());
        case.diff().is("mismatch");
    }
}

#[test]
fn cancellation_and_underflow_are_rounding() {
    for name in ["cancelled", "flushed"] {
        let case = Case::new(name);
        case.is("match", &oclgrind()).has("/checks/close", 1);
        case.diff().is("match").has("/close", 1);
    }
    Case::new("cancelled").replay(&oclgrind(), "--rtol 1e-4").is("mismatch");
}

#[test]
fn a_match_gives_the_worst_difference_that_it_let_pass() {
    let case = Case::new("indices");
    case.is("match", &oclgrind()).has("/within_tolerance/worst/actual", "1000064.0");
    assert!(case.first_line(&oclgrind()).ends_with("1000000.0 recorded, 1000064.0 replayed"));
    case.repro(&oclgrind()).prints("is 1000064, and 1000000 was expected");
    case.diff().says("/caveats", "1000000.0 on A, 1000064.0 on B");
}

#[test]
fn another_order_of_atomics_is_a_match() {
    for (name, atomic) in [("appended", "atomic_inc"), ("float-sum", "atomic_cmpxchg")] {
        let case = Case::on(pocl_with_memory_of("255"), name);
        case.is("match", &oclgrind()).says("/caveats", atomic);
        case.is("match", &Bench::on_pocl());
        case.diff().is("match").says("/caveats", atomic);
        case.replay(&oclgrind(), "--exact").is("inconclusive");
    }
}

#[test]
fn what_atomics_may_explain_is_inconclusive_and_names_them() {
    for name in ["torn", "tickets"] {
        let case = Case::on(pocl_with_memory_of("255"), name);
        for report in [case.is("inconclusive", &oclgrind()), case.diff().is("inconclusive")] {
            let report = report.has("/problem/cause", "atomics");
            report.says("/problem/message", "`atomic_inc` in kernel `k`");
        }
    }
}

#[test]
fn atomics_whose_order_cannot_show_excuse_nothing() {
    let case = Case::new("histogram");
    case.is("mismatch", &oclgrind());
    case.diff().is("mismatch");
}

#[test]
fn rounding_that_adds_up_is_inconclusive_and_diff_settles_it() {
    let case = Case::new("pendulums");
    let report = case.is("inconclusive", &oclgrind()).has("/problem/cause", "rounding");
    report.says("/problem/message", "over 1,000 launches, and `cltape diff`");
    case.diff().is("match");
    case.is("mismatch", &Bench::on_pocl().with_dead_device());
}

#[test]
fn the_first_line_says_whether_a_recorded_crash_came_back() {
    let (faulty, pocl) = (Bench::on(&[Driver::Ceiling]), Bench::on_pocl());
    let (trace, _) = faulty.trace_with("--no-data", &faulty.command("ceiling"), 139);
    faulty.replay(&trace).is("crashed").says("/caveats", "the recorded crash came back");
    let ran = pocl.command("cltape replay").arg(&trace).run().expect(0);
    let first = ran.stdout.lines().next().unwrap();
    assert!(first.ends_with("did not come back: the program was killed by SIGSEGV"), "{ran}");
    pocl.repro(&pocl.export(&trace), "").expect(0).prints("the recorded crash did not come back");
}

#[test]
fn the_first_line_says_whether_a_recorded_failure_came_back() {
    let [small, roomy] = ["1", "2"].map(|size| Bench::on_pocl().with("POCL_MEMORY_LIMIT", size));
    let trace = small.trace_of("unportable large-buffer");
    small.replay(&trace).says("/caveats", "came back: clCreateBuffer returned CL_INVALID_BUFFER");
    roomy.replay(&trace).says("/caveats", "did not come back: clCreateBuffer had returned");
}

#[test]
fn a_drivers_errors_are_folded_and_counted_in_the_first_line() {
    let bench = both();
    let trace = Bench::on_pocl().trace_in(&bench, "verdicts overrun");
    for line in ["cltape replay --device oclgrind", "cltape diff --device pocl --device oclgrind"] {
        let ran = bench.command(line).arg(&trace).run();
        assert!(ran.stdout.lines().next().unwrap().contains("first \"Invalid write"), "{ran}");
        assert_eq!(ran.stdout.matches("| Invalid write").count(), 1, "{ran}");
        ran.prints("(and 23 more like it)");
    }
}

impl Bench {
    /// Records a program here, into another bench's folder.
    fn trace_in(&self, other: &Self, program: &str) -> PathBuf {
        fs::copy(self.trace_of(program), other.path("t")).unwrap();
        other.path("t")
    }
}

fn readme(folder: &Path) -> String {
    fs::read_to_string(folder.join("README.md")).unwrap()
}

/// The recording is the one that is wrong here: 1.75 on Oclgrind, where PoCL gives 1.5.
fn wrongly_recorded() -> Bench {
    let bench = both();
    oclgrind().trace_in(&bench, "verdicts small-lane");
    bench
}

#[track_caller]
fn assert_names_both(text: &str) {
    for fact in ["two devices differ", "kernel `k`", "1.75 on Oclgrind", "1.5 on pthread"] {
        assert!(text.contains(fact), "{fact} in {text}");
    }
    assert!(!text.contains("wrong") && !text.contains("ended normally"), "{text}");
}

#[test]
fn where_two_devices_differ_neither_is_called_wrong() {
    let bench = wrongly_recorded();
    let ran = bench.run("cltape reduce t -o small --device pocl").expect(0).prints("--good");
    assert_names_both(&(ran.stdout + &ran.stderr));
    let report = readme(&bench.export(&bench.path("small")));
    assert_names_both(&report);
    assert!(report.contains("Nothing here shows which is right"), "{report}");

    bench.run("cltape export t -o whole --device pocl").expect(0);
    assert_names_both(&readme(&bench.path("whole")));
    bench.run("cltape export t -o same --device oclgrind").refuses("no result on Oclgrind");
}

#[test]
fn a_good_device_takes_the_place_of_the_recording() {
    let bench = wrongly_recorded();
    let ran = bench.run("cltape reduce t -o small --good pocl").expect(0);
    assert_names_both(&ran.prints("named as the good one").stdout);
    bench.replay_with("--device pocl", &bench.path("small")).matches_wholly();
    bench.replay(&bench.path("small")).is("mismatch");
    bench.run("cltape reduce t -o same --good oclgrind").refuses("name the other with --device");

    // The recorded device need not be here.
    let pocl = Bench::on_pocl();
    pocl.command("cltape export -o bug --good pocl").arg(bench.path("t")).run().expect(0);
    pocl.command("make -s -C bug").env_remove("MAKEFLAGS").run().expect(0);
    assert_names_both(&readme(&pocl.path("bug")));
    pocl.repro(&pocl.path("bug"), "").expect(0).prints("1 exact");
    oclgrind().repro(&pocl.path("bug"), "").expect(1).prints("expected 1.5, got 1.75");
}

#[test]
fn the_recorded_driver_does_not_vouch_for_a_good_devices_results() {
    let bench = both();
    oclgrind().trace_in(&bench, "verdicts half-written");
    bench.run("cltape reduce t -o small --good pocl").expect(0);
    oclgrind().replay(&bench.path("small")).is("inconclusive");
    oclgrind().repro(&bench.export(&bench.path("small")), "").expect(1).prints("INCONCLUSIVE");
}

#[test]
fn fresh_memory_is_no_mismatch_where_the_reruns_crash() {
    const CRASHES_ON_A_PATTERN: &str = "
        kernel void k(global const volatile int *fresh, global int *out) {
            out[fresh[0] == 0x5a5a5a5a ? 1L << 44 : 0] = 1;
        }
        \n//! buffer fresh int 64 fresh\n//! buffer out int 1 0
        \n//! launch k 1 any fresh out\n//! read fresh\n";
    let recorded = pocl_with_memory_of("1");
    fs::write(recorded.path("k.cl"), CRASHES_ON_A_PATTERN).unwrap();
    recorded.record("t", "run_kernels k.cl");
    let report = pocl_with_memory_of("2").replay(&recorded.path("t")).is("inconclusive");
    report.has("/problem/cause", "unwritten").says("/notes", "SIGSEGV");
}
