//! All of `tests/corpus/` becomes C programs that build and pass.

use crate::support::Bench;

#[test]
fn corpus() {
    let bench = Bench::on_pocl();
    let scripts = "clblast-test clfft clinfo clpeak ffmpeg hashcat opencv piglit pyopencl";
    for script in scripts.split(' ') {
        let (trace, _) = bench.trace_with("", &bench.corpus(script), 0);
        // piglit makes invalid calls on purpose, and they fail again.
        let ran = bench.repro(&bench.export(&trace), "").expect(i32::from(script == "piglit"));
        let mut failures = ran.stdout.lines().filter(|line| line.contains(" failed with "));
        assert!(failures.all(|line| line.ends_with("in the recording too")), "{ran}");
    }
}

#[test]
fn a_crash_of_pyopencl_becomes_one_of_c() {
    const SCRIPT: &str = r#"
import pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, """kernel void walk(global uint *out) {
    volatile uint visits[8192];
    for (uint i = 0; i < 8192; i++) visits[i] = i;
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[get_global_id(0)] = visits[get_global_id(0)];
}""").build()
out = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4096)
program.walk(queue, (1024,), (1024,), out)
queue.finish()
"#;
    let bench = Bench::on_pocl().with("PYOPENCL_NO_CACHE", "1");
    let (trace, _) = bench.trace_with("", bench.command("/usr/bin/python3 -c").arg(SCRIPT), 139);
    bench.repro(&bench.export(&trace), "").expect(-11);
}
