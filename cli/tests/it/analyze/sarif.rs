//! The SARIF log: what code scanning needs of it.

use std::fs;

use serde_json::{Value, json};

use super::small_pocl;
use super::synthetic::{Card, Program};
use crate::support::{Bench, Run, column, repository};

/// The log's one run. It also checks what must hold of every result.
fn run_of(bench: &Bench, arguments: &[&str]) -> Value {
    let mut command = bench.command("cltape analyze --format sarif --fail-on never");
    let mut log = command.args(arguments).run().expect(0).json();
    assert_eq!(log["version"], "2.1.0");
    let run = log["runs"][0].take();
    for result in run["results"].as_array().unwrap() {
        let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
        assert_eq!(rule["id"], result["ruleId"]);
        for text in ["shortDescription", "fullDescription", "help"].map(|key| &rule[key]["text"]) {
            assert!(text.as_str().unwrap().len() > 10, "{rule}");
        }
        let related = result["relatedLocations"].as_array().unwrap();
        for location in related.iter().chain([&result["locations"][0]]) {
            let location = &location["physicalLocation"];
            assert!(location["artifactLocation"]["uri"].is_string(), "{result:#}");
            assert!(location["region"]["startLine"].as_u64() > Some(0), "{result:#}");
        }
    }
    run
}

fn place(result: &Value) -> &Value {
    &result["locations"][0]["physicalLocation"]
}

#[test]
fn a_finding_lies_at_its_host_line_and_keeps_its_fingerprint() {
    let bench = small_pocl();
    let [first, second] = ["a", "b"].map(|trace| {
        bench.record(trace, "private_array");
        run_of(&bench, &[trace])["results"][0].take()
    });
    assert_eq!((&first["ruleId"], &first["level"]), (&json!("private-array"), &json!("warning")));
    assert!(first["message"]["text"].as_str().unwrap().contains("22,400 bytes"));
    assert!(first["partialFingerprints"]["cltapeFinding/v1"].is_string());
    assert_eq!(first["partialFingerprints"], second["partialFingerprints"]);

    let mut from_the_root = bench.command("cltape analyze --format sarif");
    let log = from_the_root.arg(bench.path("a")).current_dir(repository()).run().expect(0).json();
    let at = place(&log["runs"][0]["results"][0]);
    assert_eq!(at["artifactLocation"]["uriBaseId"], "%SRCROOT%");
    let file = repository().join(at["artifactLocation"]["uri"].as_str().unwrap());
    let line = at["region"]["startLine"].as_u64().unwrap() as usize;
    let source = fs::read_to_string(file).unwrap();
    assert!(source.lines().nth(line - 1).unwrap().contains("clEnqueueNDRangeKernel"));
}

#[test]
fn without_a_source_line_it_lies_in_the_trace() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "a run #1?", &[Card::AMD]);
    program.buffer(3 << 30, 0, -61);
    program.finish();
    let run = run_of(&bench, &["a run #1?"]);
    let artifact = json!({"uri": "a%20run%20%231%3F", "uriBaseId": "%SRCROOT%"});
    assert_eq!(column(&run["results"], "level"), ["error"]);
    assert_eq!(place(&run["results"][0])["artifactLocation"], artifact);
}

#[test]
fn what_was_not_checked_is_told() {
    let bench = Bench::on(&[]);
    let trace = fs::read(repository().join("traces/first_gpu.fixed.cltape")).unwrap();
    fs::write(bench.path("cut"), &trace[..trace.len() - 4096]).unwrap();
    let invocation = run_of(&bench, &["cut", "--allow", "wrong-device"])["invocations"][0].take();
    let notice = &invocation["toolExecutionNotifications"][0]["message"]["text"];
    assert!(notice.as_str().unwrap().starts_with("not checked: cut: "), "{notice}");
    let turned_off = &invocation["ruleConfigurationOverrides"][0];
    assert_eq!(turned_off["descriptor"]["id"], "wrong-device");
    assert_eq!(turned_off["configuration"]["enabled"], false);
}
