//! All of `tests/corpus/`, with each program's cache of kernels empty and then filled.

use std::path::PathBuf;

use crate::round_trip::Report;
use crate::support::{Bench, Run};

/// The cold trace and the warm one, whose runs both printed what the script prints alone.
fn record(script: &str) -> (Bench, [PathBuf; 2]) {
    let alone = Bench::on_pocl().corpus(script).run().expect(0);
    assert_ne!(alone.stdout, "");
    let bench = Bench::on_pocl().with("CORPUS_CACHE", "cache");
    let traces = ["cold", "warm"].map(|cache| {
        let (trace, recorded) = bench.trace_with("", &bench.corpus(script), 0);
        assert_eq!(recorded.stdout, alone.stdout, "{cache}");
        trace
    });
    (bench, traces)
}

macro_rules! scripts {
    ($($name:ident: $script:literal => $judge:expr,)*) => { $(
        #[test]
        fn $name() {
            let (bench, traces) = record($script);
            for trace in traces {
                $judge(bench.replay(&trace)).assert_dead_device_shows(&trace);
            }
        }
    )* };
}

/// For a program that reads nothing back.
fn runs_through(report: Report) -> Report {
    report.is("match")
}

scripts! {
    clblast: "clblast-test" => Report::matches,
    clfft: "clfft" => Report::matches,
    clinfo: "clinfo" => runs_through,
    clpeak: "clpeak" => runs_through,
    ffmpeg: "ffmpeg" => Report::matches,
    opencv: "opencv" => Report::matches,
    piglit: "piglit" => Report::matches,
    pyopencl: "pyopencl" => Report::matches,
    pyopencl_wheel: "pyopencl-wheel" => Report::matches,
}

/// An empty folder covers hashcat's kernels, in a mount namespace that only the replay sees.
#[test]
fn hashcat_without_its_kernel_folder() {
    const HIDDEN: &str = "mount -t tmpfs none /usr/share/hashcat/OpenCL && exec \"$@\"";
    let (bench, traces) = record("hashcat");
    for trace in traces {
        let mut hiding = bench.command("unshare --map-root-user --mount sh -c");
        hiding.args([HIDDEN, "sh", "cltape", "replay", "--format", "json"]).arg(&trace);
        Report::of(hiding.run()).matches().assert_dead_device_shows(&trace);
    }
}
