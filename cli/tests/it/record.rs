//! `record` as a wrapper: the program runs as it would alone.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Bench, Run};

#[test]
fn the_program_prints_the_same_and_one_remark_follows() {
    let bench = Bench::on_pocl();
    let alone = bench.run("processes fork-first").expect(0);
    let recorded = bench.record("run.cltape", "processes fork-first");
    assert_eq!(recorded.stdout, alone.stdout);
    assert_eq!(recorded.stderr.lines().count(), 1, "{recorded}");
    recorded.remarks("cltape: recorded 3 processes in run.cltape (");
    assert_eq!(bench.info("run.cltape")["processes"], 3);
}

#[test]
fn the_program_keeps_its_input_arguments_and_status() {
    let bench = Bench::on(&[]);
    let mut command = bench.command("cltape record -o t sh -c");
    command.args([r#"cat; echo "$0|$1"; exit 42"#, "--timeout", "two words"]);
    let mut started = command.stdin(Stdio::piped()).start();
    started.child.stdin.as_mut().unwrap().write_all(b"input\n").unwrap();
    assert_eq!(started.finish().expect(42).stdout, "input\n--timeout|two words\n");
}

#[test]
fn the_program_inherits_no_descriptor_or_limit_of_ours() {
    let bench = Bench::on(&[]);
    let report = |wrapper| {
        let script = format!("ulimit -Sn 100; {wrapper} sh -c 'ls /proc/self/fd; ulimit -n'");
        bench.command("sh -c").arg(script).run().expect(0).stdout
    };
    assert_eq!(report("cltape record -o t --"), report(""));
}

#[test]
fn a_program_without_opencl_calls_is_reported_as_such() {
    let bench = Bench::on_pocl();
    bench.record("t", "true").remarks("true made no OpenCL call").remarks("cltape doctor");
    let cause = "the `oclgrind` command replaces the OpenCL library";
    bench.record("t", "oclgrind clinfo --list").remarks(cause);
    bench.run("oclgrind cltape record -o t -- clinfo --list").remarks(cause);
    let info = bench.info("t");
    assert_eq!((&info["calls"], &info["processes"]), (&json!(0), &json!(0)));
    bench.run("cltape info t").expect(0).prints("No OpenCL call");
}

#[test]
fn a_program_that_cannot_start_destroys_nothing_and_leaves_nothing() {
    let bench = Bench::on_pocl();
    bench.record("old", "endings exit-pending");
    let old = fs::read(bench.path("old")).unwrap();
    fs::write(bench.path("text"), "words").unwrap();
    fs::write(bench.path("script"), "#!/no/such/interpreter\n").unwrap();
    bench.run("chmod +x script").expect(0);
    for (program, advice) in [
        ("no-such-program", "check its name"),
        ("./no-such-program", "check its path"),
        ("text", "write ./text"),
        ("./text", "chmod +x"),
        ("./script", "#! line"),
        ("/", "folder"),
    ] {
        for output in ["", "-o new", "-o old"] {
            bench.run(&format!("cltape record {output} -- {program}")).refuses(advice);
        }
    }
    assert_eq!(bench.run("ls").stdout, "old\nscript\ntext\n");
    assert!(fs::read(bench.path("old")).unwrap() == old);
}

#[test]
fn only_the_variables_that_steer_opencl_are_recorded() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1").with("API_TOKEN", "swordfish");
    bench.record("t", "processes plain");
    assert_eq!(bench.info("t")["process_list"][0]["environment"]["POCL_MEMORY_LIMIT"], "1");
    let trace = fs::read(bench.path("t")).unwrap();
    assert!(!String::from_utf8_lossy(&trace).contains("swordfish"));
}

#[test]
fn no_data_keeps_sizes_without_contents() {
    let bench = Bench::on_pocl();
    bench.record("full", "transfers large");
    bench.run("cltape record -o bare --no-data -- transfers large").expect(0);
    let (full, bare) = (bench.info("full"), bench.info("bare"));
    assert_eq!(bare["transferred_bytes"], full["transferred_bytes"]);
    assert!(bare["stored_bytes"].as_u64().unwrap() < full["stored_bytes"].as_u64().unwrap() / 10);
    assert_eq!(bare["process_list"][0]["no_data"], true);
}

#[test]
fn timing_adds_each_commands_times() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t --timing --sync -- processes plain").expect(0);
    let timings = bench.dump("t", "timing");
    assert!(!timings.is_empty());
    assert!(timings.iter().all(|timing| timing["started"].as_u64() <= timing["ended"].as_u64()));
}

#[test]
fn an_inner_record_replaces_the_settings_of_an_outer_one() {
    let bench = Bench::on(&[]);
    let outer = "cltape record -o outer --no-data --sync --timing --force-source --";
    let flags = |line: &str| {
        let environment = bench.run(line).expect(0).stdout;
        let is_flag = |line: &&str| line.starts_with("CLTAPE_") && line.ends_with("=1");
        (environment.lines().filter(is_flag).count(), environment.matches("cltape_shim").count())
    };
    assert_eq!(flags(&format!("{outer} env")), (4, 2));
    assert_eq!(flags(&format!("{outer} cltape record -o inner -- env")), (0, 2));

    bench.run(&format!("{outer} cltape record -o inner -- endings kill 1")).expect(137);
    assert_eq!(
        (bench.info("outer")["calls"].take(), bench.info("inner")["calls"].take()),
        (json!(0), json!(1))
    );
}
