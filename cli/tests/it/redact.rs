//! `cltape redact`: nothing secret is left, and all that a failure needs is.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, Run, repository};

/// What `secrets` and its bench plant, each in a place of its own, and the flag that keeps it.
const MARKERS: [(&str, &str); 17] = [
    ("SECRET_UPLOAD", DATA),
    ("SECRET_HOST_PTR", DATA),
    ("SECRET_MAPPED", DATA),
    ("SECRET_SCALAR", DATA),
    ("SECRET_PATTERN", DATA),
    ("SECRET_COMMENT", KERNELS),
    ("SECRET_HEADER", KERNELS),
    ("SECRET_OPTION", KERNELS),
    ("SECRET_LOG", KERNELS),
    ("SECRET_KERNEL", KERNELS),
    ("SECRET_PARAMETER", KERNELS),
    ("SECRET_ARRAY", KERNELS),
    ("SECRET_SYMBOL", NEITHER),
    ("SECRET_LOOKUP", NEITHER),
    ("SECRET_WORD", NEITHER),
    ("SECRET_PROGRAM", NEITHER),
    ("SECRET_VARIABLE", NEITHER),
];
const DATA: &str = "--keep-data";
const KERNELS: &str = "--keep-kernels";
const NEITHER: &str = "";

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

fn secret_trace() -> Bench {
    let bench = Bench::on_cards().with("POCL_SECRET", "SECRET_VARIABLE");
    fs::copy(crate::support::programs().join("secrets"), bench.path("SECRET_PROGRAM")).unwrap();
    bench.record("t", "./SECRET_PROGRAM SECRET_WORD");
    bench
}

#[test]
fn each_marker_is_gone_unless_its_flag_keeps_it() {
    let bench = secret_trace();
    let original = fs::read(bench.path("t")).unwrap();
    for flag in [NEITHER, DATA, KERNELS] {
        bench
            .run(&format!("cltape redact t -o r {flag}"))
            .expect(0)
            .prints("kept:")
            .prints("gone:");
        let redacted = fs::read(bench.path("r")).unwrap();
        for (marker, keeper) in MARKERS {
            assert!(holds(&original, marker), "{marker} was never in the trace");
            assert_eq!(
                holds(&redacted, marker),
                flag == keeper && flag != NEITHER,
                "{marker} with {flag:?}"
            );
        }
        bench.run("cltape replay r").expect(0);
    }
}

#[test]
fn no_name_serial_or_hash_is_left() {
    let bench = secret_trace();
    bench.run("cltape redact t -o r").expect(0);
    let mut outputs = fs::read(bench.path("r")).unwrap();
    for command in ["dump r", "dump r --format jsonl", "info r", "analyze r --format html"] {
        outputs.extend(bench.run(&format!("cltape {command}")).stdout.bytes());
    }
    bench.run("cltape export r -o exported").expect(0);
    outputs.extend(bench.run("grep -r --text . exported").expect(0).stdout.bytes());
    bench.run("make -C exported").expect(0);
    bench.run("exported/repro").expect(0);
    let (process, device) = (&bench.dump("t", "process")[0], &bench.dump("t", "device")[0]);
    let (folder, upload) = (bench.path(""), b"SECRET_UPLOAD...".repeat(256));
    let uuid = device.to_string().split("CL_DEVICE_UUID_KHR\":\"").nth(1).unwrap()[..32].to_owned();
    for secret in ["SECRET", process["loader"].as_str().unwrap(), folder.to_str().unwrap(), &uuid] {
        assert!(!holds(&outputs, secret), "{secret} is left");
    }
    assert_eq!(bench.dump("r", "process")[0]["host"], "");
    let hash = cltape_format::Data::of(&upload).block(0).unwrap().to_le_bytes();
    let has_hash = |bytes: &[u8]| bytes.windows(16).any(|window| window == hash);
    assert!(has_hash(&fs::read(bench.path("t")).unwrap()) && !has_hash(&outputs));
}

/// All of a trace's findings but their words.
fn findings(bench: &Bench, line: &str) -> Vec<Value> {
    let report = bench.run(&format!("cltape analyze --format json {line}")).json();
    let figures = |f: &Value| {
        json!(["rule", "severity", "calls", "bytes", "limit", "count"].map(|key| &f[key]))
    };
    let mut all: Vec<_> = report["findings"].as_array().unwrap().iter().map(figures).collect();
    all.sort_by_key(Value::to_string);
    all
}

#[test]
fn the_founding_cases_give_the_same_findings_on_any_card() {
    let bench = Bench::on(&[]);
    for case in ["two_processes", "first_gpu", "ceiling", "apu_limit", "private_array"] {
        fs::copy(repository().join(format!("traces/{case}.cltape")), bench.path("t")).unwrap();
        bench.run("cltape redact t -o r").expect(0);
        assert!(!findings(&bench, "t").is_empty());
        for options in ["", "--profile rtx3050-laptop"] {
            assert_eq!(
                findings(&bench, &format!("r {options}")),
                findings(&bench, &format!("t {options}")),
                "{case}"
            );
        }
    }
}

/// The rules that look at data or at sources, on faulty programs and their lookalikes.
#[test]
fn findings_that_rest_on_data_or_source_stay_the_same() {
    let bench = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    let all = ["host_races", "unwritten", "queue_races", "placement"].map(|p| bench.scenarios(p));
    let mut found = 0;
    for scenario in all.concat() {
        bench.run(&format!("cltape record -o t -- {scenario}"));
        bench.run("cltape redact t -o r").expect(0);
        let expected = findings(&bench, "t");
        assert_eq!(findings(&bench, "r"), expected, "{scenario}");
        found += expected.len();
    }
    assert!(found > 20, "only {found} findings");
}

#[test]
fn stand_ins_take_every_kind_of_argument_and_replay() {
    let bench = Bench::on_pocl();
    let all = ["arguments", "images", "programs"].map(|program| bench.scenarios(program)).concat();
    for scenario in all.iter().map(|s| &**s).chain(["svm coarse", "limits local-memory"]) {
        if bench.run(&format!("cltape record -o t -- {scenario}")).status == 0 {
            bench.run("cltape redact t -o r").expect(0);
            let report = bench.run("cltape replay r --format json").json();
            assert_eq!(report["outcome"], "match", "{scenario}: {report:#}");
            assert_eq!(report["checks"]["exact"], 0);
        }
    }
}

#[test]
fn memory_failures_still_reproduce() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "4");
    let card = json!({ "devices": [{ "name": "Small", "properties": { "CL_DEVICE_GLOBAL_MEM_SIZE": 1 << 30 } }] });
    fs::write(bench.path("card"), card.to_string()).unwrap();
    bench
        .command("cltape redact -o r")
        .arg(repository().join("traces/two_processes.cltape"))
        .run()
        .expect(0);
    bench.run("cltape replay r").expect(0);
    bench
        .run("cltape replay r --emulate card")
        .expect(1)
        .prints("CL_MEM_OBJECT_ALLOCATION_FAILURE");

    bench.run("cltape record -o t -- private_array --local-size 1024").expect(128 + 11);
    bench.run("cltape redact t -o r").expect(0).prints("kernel_1 for walk");
    bench.run("cltape replay r").expect(1).prints("SIGSEGV");
}

#[test]
fn with_both_flags_results_are_compared() {
    let bench = secret_trace();
    bench.run("cltape redact t -o r --keep-kernels --keep-data").expect(0);
    let checks =
        |trace| bench.run(&format!("cltape replay {trace} --format json")).json()["checks"].clone();
    assert_eq!(checks("r"), checks("t"));
    assert!(checks("r")["exact"].as_u64() > Some(0));
}

#[test]
fn no_file_is_harmed_and_a_cut_is_not_hidden() {
    let bench = Bench::on(&[]);
    let whole = fs::read(repository().join("traces/ceiling.fixed.cltape")).unwrap();
    fs::write(bench.path("t"), &whole).unwrap();
    fs::write(bench.path("notes"), "mine").unwrap();
    fs::hard_link(bench.path("t"), bench.path("link")).unwrap();
    bench.run("cltape redact t -o link").refuses("is the input");
    bench.run("cltape redact t -o notes").refuses("is not a cltape trace");
    bench.run("cltape redact t -o missing/r").refuses("cannot write");
    bench.run("cltape redact notes -o r").refuses("cannot read");
    assert_eq!(fs::read(bench.path("t")).unwrap(), whole);
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 3);

    fs::write(bench.path("cut"), &whole[..whole.len() - 4096]).unwrap();
    bench.run("cltape redact cut -o r").expect(0).remarks("cut short");
    bench.run("cltape info r").expect(0).remarks("partial");
}
