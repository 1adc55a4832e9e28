//! `cltape analyze`: each rule on programs that break it, and on their innocent lookalikes.

mod allocation_too_large;
mod cases;
mod command;
mod failed_call;
mod forbidden_access;
mod gpus;
mod host_races;
mod html;
mod in_flight;
mod last_line;
mod leak;
mod long_kernel;
mod manual;
mod measured;
mod misuse;
mod other_cards;
mod oversubscription;
mod private_array;
mod process_died;
mod profiles;
mod queue_race;
mod sarif;
mod suspicious_argument;
mod synthetic;
mod unfinished_call;
mod uninitialized_read;
mod unsupported_feature;
mod wrong_device;

use serde_json::Value;

use crate::support::Bench;

const MIB: u64 = 1 << 20;

/// One device of 1 GiB, which allows 256 MiB an allocation.
fn small_pocl() -> Bench {
    Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1")
}

/// The JSON of one analysis.
#[derive(Debug)]
struct Report(Value);

impl Report {
    /// It also checks that the exit status tells whether there is an error.
    #[track_caller]
    fn of(bench: &Bench, traces: &str) -> Self {
        let ran = bench.run(&format!("cltape analyze --format json {traces}"));
        let report = Self(ran.json());
        ran.expect(report.headings().iter().any(|heading| heading.starts_with("error")).into());
        report
    }

    /// Records a program that must succeed, as the trace `t`.
    #[track_caller]
    fn on(bench: &Bench, program: &str) -> Self {
        bench.record("t", program);
        Self::of(bench, "t")
    }

    /// The same for a line with `record`'s options, and a recording that ends with this status.
    #[track_caller]
    fn ending_with(bench: &Bench, line: &str, status: i32) -> Self {
        bench.run(&format!("cltape record -o t {line}")).expect(status);
        Self::of(bench, "t")
    }

    fn findings(&self) -> &[Value] {
        self.0["findings"].as_array().unwrap()
    }

    /// `error[oversubscription]` and the like.
    fn headings(&self) -> Vec<String> {
        let heading = |f: &Value| format!("{}[{}]", f["severity"], f["rule"]).replace('"', "");
        self.findings().iter().map(heading).collect()
    }

    /// The findings, which must be exactly these.
    #[track_caller]
    fn exactly<const N: usize>(&self, headings: [&str; N]) -> [Value; N] {
        assert_eq!(self.headings(), headings, "{:#}", self.0);
        std::array::from_fn(|index| self.findings()[index].clone())
    }

    #[track_caller]
    fn only(&self, heading: &str) -> Value {
        let [finding] = self.exactly([heading]);
        finding
    }

    /// Nothing was found, and nothing was left unchecked.
    #[track_caller]
    fn assert_clean(&self) {
        self.exactly([]);
        assert_eq!(self.0["not_checked"], Value::Array(Vec::new()));
    }
}

/// The report on a scenario, as the trace `t`. With the argument `fixed` it must be clean.
#[track_caller]
fn faulty_with_twin(bench: &Bench, scenario: &str) -> Report {
    Report::on(bench, &format!("{scenario} fixed")).assert_clean();
    Report::on(bench, scenario)
}

/// The findings on the trace `t` for a snapshot, without the host's lines, which edits would move.
fn snapshot(bench: &Bench) -> String {
    let mut lines = Vec::new();
    for finding in Report::of(bench, "t").findings() {
        let (sites, notes) = (finding["sites"].as_array(), finding["notes"].as_array());
        let call = |site: &Value| format!("  {} {}", site["function"], site["role"]);
        lines.push(format!("{}: {}", finding["severity"], finding["message"]));
        lines.extend(sites.unwrap().iter().map(call));
        lines.extend(notes.unwrap().iter().map(|note| format!("  note: {note}")));
        lines.extend(finding["help"].as_str().map(|help| format!("  help: {help}")));
    }
    lines.join("\n").replace('"', "")
}

/// `bytes` and `limit`.
fn figures(finding: &Value) -> [Option<u64>; 2] {
    ["bytes", "limit"].map(|key| finding[key].as_u64())
}

#[track_caller]
fn assert_says(json: &Value, text: &str) {
    assert!(json.to_string().contains(text), "expected {text:?} in {json:#}");
}

/// Runs the scenarios of a program whose names do not announce a fault.
fn assert_correct_scenarios_are_clean(program: &str) {
    let bench = Bench::on_pocl();
    for scenario in bench.scenarios(program) {
        if !scenario.contains(" race-") && !scenario.contains(" blank-") {
            println!("{scenario}");
            Report::on(&bench, &scenario).assert_clean();
        }
    }
}
