//! Limits against the built-in profiles, as their drivers' models have them.

use std::fs;

use cltape_format::Value;
use cltape_format::api::{Arg, Function};
use serde_json::Value as Json;

use super::synthetic::{Card, Program};
use super::{MIB, Report, assert_says, figures};
use crate::support::{Bench, Driver};

fn against(bench: &Bench, program: &str, profile: &str) -> Report {
    bench.record("t", program);
    Report::of(bench, &format!("t --profile {profile}"))
}

fn synthetic(options: &str, script: impl FnOnce(&mut Program)) -> Report {
    const LARGE: Card = Card {
        platform: "a large device",
        name: "large",
        numbers: &[
            ("CL_DEVICE_GLOBAL_MEM_SIZE", 64 << 30),
            ("CL_DEVICE_MAX_MEM_ALLOC_SIZE", 16 << 30),
        ],
    };
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[LARGE]);
    script(&mut program);
    program.finish();
    Report::of(&bench, &format!("t {options}"))
}

fn card<'a>(report: &'a Report, name: &str) -> &'a Json {
    report.0["profiles"].as_array().unwrap().iter().find(|card| card["profile"] == name).unwrap()
}

#[test]
fn all_shows_a_warning_instead_of_fits() {
    let fill = |size| {
        synthetic("--profile all", |program| {
            let buffer = program.buffer(2048 * MIB, 0, 0);
            program.fill(buffer, size);
        })
    };
    let run = |milliseconds| {
        synthetic("--profile all", |program| {
            let kernel = program.kernel("grind", 0);
            program.launch(kernel, &[], 0);
            program.time_launch(milliseconds);
        })
    };
    for (faulty, twin, rule) in [
        (fill(2048 * MIB), fill(1024 * MIB), "address-limit"),
        (run(4500), run(100), "long-kernel"),
    ] {
        let warned = card(&faulty, "rtx2080ti");
        assert!(warned["fits"].is_null() && warned["warnings"][0] == rule, "{warned:#}");
        assert_says(&warned["verdict"], &format!("warning[{rule}]: "));
        assert_eq!(card(&twin, "rtx2080ti")["fits"], true);
    }
}

#[test]
fn a_limit_that_was_asked_for_beforehand_is_a_warning() {
    let bench = Bench::on_pocl();
    let report = against(&bench, "features asks-for-group", "m1-pro");
    assert_says(&report.only("warning[work-group-size]"), "may adapt");
    against(&bench, "features asks-for-group-of-tile", "m1-pro")
        .exactly(["warning[local-memory]", "warning[work-group-size]"]);
    against(&bench, "features asks-for-group-too-late", "m1-pro").only("error[work-group-size]");
}

#[test]
fn amd_raises_the_group_size_for_a_kernel_that_requires_it() {
    let bench = Bench::on_pocl();
    against(&bench, "features required-group 512", "rx7900xtx").assert_clean();
    Report::of(&bench, "t --profile kaveri").only("error[work-group-size]");
    let beyond = against(&bench, "features required-group 2048", "rx7900xtx");
    assert_eq!(beyond.only("error[work-group-size]")["limit"], 1024);
    against(&bench, "limits group-size 512", "rx7900xtx").only("error[work-group-size]");

    let emulated = |program, status| {
        Report::ending_with(&bench, &format!("--emulate rx7900xtx {program}"), status)
    };
    emulated("features required-group 512", 0).assert_clean();
    emulated("features required-group 2048", 1).only("error[work-group-size]");
    emulated("limits group-size 512", 1).only("error[work-group-size]");
}

#[test]
fn gfx11_has_a_limit_on_scratch() {
    let launch = |bytes| {
        synthetic("--profile rx7900xtx", |program| {
            let kernel = program.kernel("k", bytes);
            program.launch(kernel, &[], 0);
        })
    };
    assert_eq!(launch(300_000).only("error[private-array]")["limit"], 262_136);
    launch(262_136).only("warning[private-array]");
}

#[test]
fn intel_refuses_a_large_buffer_without_its_flag() {
    let report = synthetic("--profile iris-xe", |program| _ = program.buffer(5 << 30, 0, 0));
    let finding = report.only("error[allocation-too-large]");
    assert_says(&finding, "would refuse it");
    assert_says(&finding["help"], "-cl-intel-greater-than-4GB-buffer-required");
}

#[test]
fn usm_has_that_flag_among_its_properties() {
    let report = |flags: u64, options| {
        synthetic("--profile iris-xe", |program| {
            let properties = [0x10001, flags].into_iter().collect();
            let args = [(Arg::properties, properties), (Arg::size, Value::Int(5 << 30))];
            let address = Value::Int(1 << 40);
            program.call_with(Function::clDeviceMemAllocINTEL, &args, address.clone());
            let kernel = program.kernel_built_with(options);
            let args = [(Arg::kernel, Value::Object(kernel)), (Arg::arg_value, address)];
            program.call_with(Function::clSetKernelArgMemPointerINTEL, &args, Value::Null);
            program.launch(kernel, &[], 0);
        })
    };
    const OPTION: &str = "-cl-intel-greater-than-4GB-buffer-required";
    report(1 << 23, OPTION).exactly([]);
    report(1 << 23, "").only("error[address-limit]");
    report(0, OPTION).only("error[allocation-too-large]");
}

#[test]
fn rusticls_doubled_figure_gives_way_to_the_source() {
    let bench = Bench::on(&[Driver::Rusticl]);
    against(&bench, "features launched-tile 5000", "kaveri").assert_clean();
    Report::of(&bench, "t").assert_clean();
    fs::write(bench.path("card"), "Local memory size 16384").unwrap();
    let finding = Report::of(&bench, "t --profile card").only("error[local-memory]");
    assert_eq!(figures(&finding), [Some(20_000), Some(16_384)]);
    bench.run("cltape replay t --emulate kaveri").expect(0);
    bench.run("cltape replay t --emulate card").expect(1).prints("CL_OUT_OF_RESOURCES");
}

#[test]
fn a_kernel_that_is_only_built_counts_where_the_build_would_fail() {
    let bench = Bench::on_pocl();
    for scenario in ["built-tile", "created-tile", "launched-tile"] {
        against(&bench, &format!("features {scenario} 5000"), "radeon-vii").assert_clean();
        let report = against(&bench, &format!("features {scenario} 34322"), "radeon-vii");
        assert_eq!(figures(&report.only("error[local-memory]")), [Some(137_288), Some(65_536)]);
    }
    against(&bench, "features built-tile 34322", "mali-lodx").assert_clean();

    let source = "kernel void k(global int *a) { int p[N]; p[a[0]] = 1; a[1] = p[a[2]]; }";
    fs::write(bench.path("k.cl"), source).unwrap();
    against(&bench, "features build-file -DN=75000", "radeon-vii").only("error[private-array]");
    against(&bench, "features build-file -DN=7500", "radeon-vii").assert_clean();
}
