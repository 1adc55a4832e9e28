//! `cltape stats`: on real runs, and on traces whose times are written by hand.

mod exact;
pub mod script;

use serde_json::Value;

use crate::support::{Bench, column};

#[track_caller]
fn stats(bench: &Bench, trace: &str) -> Value {
    let stats = bench.run(&format!("cltape stats {trace} --format json")).expect(0).json();
    let parts: f64 = stats["split"].as_object().unwrap().values().map(number).sum();
    assert!((parts - number(&stats["seconds"])).abs() < 1e-6, "{stats:#}");
    stats
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The element of a list whose `key` is `name`, or null.
fn named(list: &Value, key: &str, name: &str) -> Value {
    list.as_array().unwrap().iter().find(|it| it[key] == name).cloned().unwrap_or_default()
}

/// The advice of one kind on a run of `slow`, or null.
fn advice(bench: &Bench, options: &str, scenario: &str, rule: &str) -> Value {
    bench.run(&format!("cltape record -o t {options} -- slow {scenario}")).expect(0);
    named(&stats(bench, "t")["advice"], "rule", rule)
}

/// The twin runs first, and so fills the driver's cache: a compilation would dwarf the waste.
fn assert_advised(scenario: &str, rule: &str, options: &[&str]) {
    let bench = Bench::on_pocl().with("POCL_MAX_PTHREAD_COUNT", "2");
    for options in options {
        assert_eq!(advice(&bench, options, &format!("{scenario} fixed"), rule), Value::Null);
        let found = advice(&bench, options, scenario, rule);
        let message =
            found["message"].as_str().unwrap_or_else(|| panic!("{:#}", stats(&bench, "t")));
        assert!(message.contains(".c:") && message.contains("at stake"), "{message}");
    }
}

macro_rules! advised {
    ($($test:ident: $scenario:literal, $rule:literal;)*) => {
        $(#[test]
        fn $test() {
            assert_advised($scenario, $rule, &["--timing", ""]);
        })*
    };
}

advised! {
    a_repeated_build: "repeated-build", "repeated-build";
    a_repeated_upload: "repeated-upload", "repeated-upload";
    a_round_trip: "round-trip", "round-trip";
    small_transfers: "small-transfers", "small-transfers";
    a_wait_after_each_launch: "wait-after-each-launch", "wait-after-each-launch";
    an_allocation_in_a_loop: "allocation-in-loop", "allocation-in-loop";
    many_small_launches: "small-launch", "small-launch";
    a_launch_of_one_group: "one-group", "small-launch";
    polling: "polling", "polling";
    an_idle_device: "idle-device", "idle-device";
}

#[test]
fn lookalikes_get_no_such_advice() {
    let bench = Bench::on_pocl();
    for (scenario, rules) in [
        ("upload-after-a-write", &["repeated-upload", "round-trip"][..]),
        ("changed-on-the-host", &["repeated-upload", "round-trip"]),
        ("other-options", &["repeated-build"]),
        ("result-of-each-launch", &["wait-after-each-launch", "small-transfers"]),
    ] {
        bench.run(&format!("cltape record -o t --timing -- slow {scenario}")).expect(0);
        let given = column(&stats(&bench, "t")["advice"], "rule");
        assert!(!rules.iter().any(|&rule| given.contains(&rule.into())), "{scenario}: {given:?}");
    }
}

#[test]
fn what_a_trace_has_left_out_is_not_known() {
    let bench = Bench::on_pocl();
    assert_eq!(advice(&bench, "--no-data", "repeated-upload", "repeated-upload"), Value::Null);
    bench.run("cltape stats t").expect(0).prints("not known: whether uploads repeat");
    bench.record("t", "slow other-options");
    bench.run("cltape redact t -o redacted").expect(0);
    bench.run("cltape stats redacted").expect(0).prints("not known: whether builds repeat");
    assert_eq!(named(&stats(&bench, "redacted")["advice"], "rule", "repeated-build"), Value::Null);
}

#[test]
fn counts_agree_with_the_dump_for_threads_processes_and_crashes() {
    let bench = Bench::on_pocl();
    for program in ["hardships crowd", "endings kernel-crash", "events profiling"] {
        bench.run(&format!("cltape record -o t --timing -- {program}"));
        let calls = bench.dump("t", "call");
        let stats = stats(&bench, "t");
        assert_eq!(stats["calls"], calls.len());
        for row in stats["functions"].as_array().unwrap() {
            let own: Vec<_> =
                calls.iter().filter(|call| call["function"] == row["function"]).collect();
            assert_eq!(row["calls"], own.len());
            let durations =
                own.iter().map(|call| Some(call["exited"].as_u64()? - call["entered"].as_u64()?));
            if let Some(total) = durations.sum::<Option<u64>>() {
                assert!((number(&row["seconds"]) - total as f64 / 1e9).abs() < 1e-9, "{row}");
            }
        }
    }
}

#[test]
fn a_trace_without_calls_is_refused() {
    let bench = Bench::on(&[]);
    script::Script::empty(&bench, "t");
    bench.run("cltape stats t").refuses("holds no OpenCL call");
    bench.run("cltape stats missing").refuses("cannot read missing");
}
