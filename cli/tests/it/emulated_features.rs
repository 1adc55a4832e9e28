//! `--emulate` hides what the card lacks, from queries, from calls and from the compiler.

use std::fs;

use crate::support::{Bench, Driver, Ran};

fn record(bench: &Bench, profile: &str, scenario: &str) -> Ran {
    bench.run(&format!("cltape record -o t --emulate {profile} -- features {scenario}"))
}

/// PoCL, with another driver's `clinfo` as the profile `card`.
fn as_driver(driver: Driver<'_>) -> Bench {
    let bench = Bench::on_pocl();
    fs::write(bench.path("card"), Bench::on(&[driver]).run("clinfo").expect(0).stdout).unwrap();
    bench
}

#[test]
fn queries_show_no_more_than_the_card_has() {
    let bench = as_driver(Driver::Oclgrind);
    record(&bench, "mali-lodx", "report").prints("OpenCL 2.1, fp64 0 0 0, svm 1, images 1 16384");
    let properties = &bench.info("t")["devices"][0]["properties"];
    assert!(!properties.to_string().contains("fp64"), "{properties:#}");
    record(&bench, "card", "report").prints("OpenCL 1.2, fp64 1").prints("svm 0, images 1 8192");
    record(&bench, "tahiti", "report").prints(&bench.run("features report").stdout);

    let bench = as_driver(Driver::Rusticl);
    let listed = bench.run("cltape record -o t --emulate card clinfo --raw").expect(0).stdout;
    assert!(listed.contains("__opencl_c_images"), "{listed}");
    for hidden in ["fp64", "cl_khr_command_buffer", "_SEQ_CST | CL_DEVICE_ATOMIC_SCOPE_WORK_G"] {
        assert!(!listed.contains(hidden), "{hidden} in {listed}");
    }
}

#[test]
fn a_program_takes_its_other_path_and_its_trace_keeps_to_it() {
    for bench in [Bench::on_pocl(), Bench::on(&[Driver::Oclgrind])] {
        for scenario in ["doubles fixed", "asks-for-doubles"] {
            record(&bench, "h200", scenario).expect(0).prints("result 8");
            record(&bench, "mali-lodx", scenario).expect(0).prints("result 4");
            bench.replay(&bench.path("t")).matches_wholly();
            bench.run("cltape replay t --emulate mali-lodx").expect(0);
        }
    }
}

#[test]
fn a_source_fails_as_it_would_there() {
    let bench = Bench::on_pocl();
    let ran = record(&bench, "mali-lodx", "doubles").expect(1);
    ran.remarks(".cl:3:").remarks("double_needs_cl_khr_fp64");
    bench.record("t", "features doubles");
    bench.run("cltape replay t --emulate mali-lodx").expect(1).prints("cl_khr_fp64");

    let source = "kernel void k(global atomic_int *p) { atomic_init(p, 1); }";
    fs::write(bench.path("k.cl"), source).unwrap();
    record(&bench, "h200", "build-file").expect(1).remarks("CL_BUILD_PROGRAM_FAILURE");
    record(&bench, "h200", "build-file -cl-std=CL3.0").expect(0);
    record(&bench, "kaveri", "build-file -cl-std=CL3.0").remarks("CL_INVALID_BUILD_OPTIONS");
}

#[test]
fn the_header_of_the_cards_branch_is_the_one_in_the_trace() {
    let bench = Bench::on_pocl();
    let source =
        "\u{feff}#ifdef cl_khr_fp64\n#include \"wide.h\"\n#else\n#include \"narrow.h\"\n#endif";
    fs::write(bench.path("k.cl"), source).unwrap();
    fs::write(bench.path("narrow.h"), "kernel void k(float x) {}").unwrap();
    record(&bench, "mali-lodx", "build-file -I.").expect(0);
    fs::remove_file(bench.path("narrow.h")).unwrap();
    bench.run("cltape replay t").expect(0);
}

#[test]
fn calls_are_refused_as_they_would_be_there() {
    let bench = as_driver(Driver::Oclgrind);
    fs::write(bench.path("rusticl"), Bench::on(&[Driver::Rusticl]).run("clinfo").stdout).unwrap();
    record(&bench, "radeon-vii", "out-of-order").expect(0);
    for (faulty, twin, profile, failure) in [
        ("fine-svm", "fine-svm fixed", "rtx2080ti", "expected shared != NULL"),
        ("new-function", "new-function fixed", "card", "CL_INVALID_OPERATION"),
        ("wide-image 8193", "wide-image 8192", "card", "CL_INVALID_IMAGE_SIZE"),
        ("out-of-order", "out-of-order fixed", "rusticl", "CL_INVALID_QUEUE_PROPERTIES"),
        ("command-buffer", "new-function", "h200", "lacks clCreateCommandBufferKHR"),
    ] {
        record(&bench, profile, faulty).expect(1).remarks(failure);
        record(&bench, profile, twin).expect(0);
    }
    for scenario in ["command-buffer", "wide-image 8193"] {
        bench.record("t", &format!("features {scenario}"));
        assert_ne!(bench.run("cltape replay t --emulate card").status, 0, "{scenario}");
    }
}
