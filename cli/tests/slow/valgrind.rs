//! Memcheck finds nothing wrong in the shim or the player.

use std::fs;

use crate::support::Bench;

const VALGRIND: &str = "valgrind --quiet --trace-children=yes --read-inline-info=no \
                        --num-callers=30 --log-file=memcheck.%p";

/// The reports in which a frame of cltape's comes before any of the driver's or the linker's.
fn own_reports(bench: &Bench) -> Vec<String> {
    let logs = bench.run("ls").stdout;
    let logs: Vec<_> = logs.lines().filter(|name| name.starts_with("memcheck.")).collect();
    assert!(!logs.is_empty());
    let is_ours = |report: &&str| {
        let frames = report.lines().filter(|line| line.contains(" 0x") && line.contains(": "));
        let mut owners = frames.filter_map(|frame| match frame {
            _ if frame.contains("cltape") || frame.contains(".rs:") => Some(true),
            _ if ["(dl-", "pocl", "LLVM", "clang"].iter().any(|name| frame.contains(name)) => {
                Some(false)
            }
            _ => None,
        });
        owners.next() == Some(true)
    };
    let texts = logs.iter().map(|log| fs::read_to_string(bench.path(log)).unwrap());
    texts
        .flat_map(|text| text.split("== \n").filter(is_ours).map(String::from).collect::<Vec<_>>())
        .collect()
}

#[test]
fn recording_and_replaying_are_clean() {
    // Valgrind shows another processor. With one named, a run without it fills PoCL's cache.
    let bench = match std::env::consts::ARCH {
        "x86_64" => Bench::on_pocl()
            .with("POCL_LLVM_CPU_NAME", "haswell")
            .with("POCL_KERNELLIB_NAME", "avx2"),
        _ => Bench::on_pocl(),
    };
    for scenario in ["transfers rect-guard-pages", "svm fine-list", "unwritten blank-reads"] {
        bench.replay(&bench.trace_of(scenario)).matches();
        let trace = bench.trace_of(&format!("{VALGRIND} {scenario}"));
        bench.run(&format!("{VALGRIND} cltape replay {}", trace.display())).expect(0);
        assert_eq!(own_reports(&bench).concat(), "", "{scenario}");
    }
}
