//! Local sizes that the device refuses. PoCL takes 4,096 work-items in a group, and the others 1,024.

use std::fs;
use std::path::PathBuf;

use crate::round_trip::Report;
use crate::support::{Bench, Driver, Run};

const ADAPTED: &str = "was left to the driver";

/// Its branches differ between PoCL and Oclgrind.
const BY_VERSION: &str =
    "#if __OPENCL_VERSION__ >= 300\n#define ID NEW\n#else\n#define ID OLD\n#endif";

/// The trace of one launch of `k`, which has `body` after `head`.
fn trace_of(pocl: &Bench, head: &str, body: &str) -> PathBuf {
    let script = format!(
        "{head}\nkernel void k(global int *a)\n{{\n    size_t i = get_global_id(0);\n    {body}\n}}\n\
         kernel void other(global int *a, local int *l) {{ a[get_local_id(0)] = *l; }}\n\
         //! buffer a int 2048 ramp\n//! launch k 2048 2048 a\n//! read a\n"
    );
    fs::write(pocl.path("k.cl"), script).unwrap();
    pocl.trace_of("run_kernels k.cl")
}

#[test]
fn it_changes_where_the_kernel_cannot_depend_on_it() {
    let pocl = Bench::on_pocl();
    let head = "#ifndef PI\n#define PI M_PI_F\n#endif\n// get_local_id\n\
                int barrier_free(int x) { return mad24(x, 3, as_int(PI)); }";
    let body = "a[i] = barrier_free(a[i]) + (a[i] < INFINITY) + isnan(NAN); \
                if (i == 7) printf(\"%d\\n\", a[i]);";
    let trace = trace_of(&pocl, head, body);
    pocl.replay(&trace).matches_wholly().has("/adaptations", Vec::<u8>::new());
    let folder = pocl.export(&trace);
    for driver in [Driver::Oclgrind, Driver::Rusticl] {
        let lesser = Bench::on(&[driver]);
        let report = lesser.replay(&trace).matches_wholly().says("/adaptations", ADAPTED);
        report.has("/obstacles", Vec::<u8>::new());
        lesser.repro(&folder, "").expect(0).prints("left to the driver");
    }
    let source = folder.join("kernels/k.cl");
    fs::write(&source, fs::read_to_string(&source).unwrap() + "\n").unwrap();
    Bench::on(&[Driver::Oclgrind]).repro(&folder, "").expect(2).remarks("was edited");
}

#[test]
fn it_stays_where_the_kernel_can() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    let pasted = "#define GET(what) get_##what\nint id(void) { return GET(group_id)(0); }";
    for (head, body, why) in [
        (pasted, "a[i] = id();", "get_group_id"),
        ("", "local int l[4]; l[0] = 1; a[i] = l[0];", "local memory"),
        ("", "a[i]++; if (__OPENCL_VERSION__ < 300) barrier(CLK_GLOBAL_MEM_FENCE);", "barrier"),
        (
            "#define FIXED reqd_work_group_size(2048, 1, 1)\n__attribute__((FIXED))",
            "a[i]++;",
            "reqd_",
        ),
        ("#if __has_builtin(__builtin_expect)\n#endif", "a[i]++;", "an #if depends"),
        ("//! options -cl-kernel-arg-info -DID=get_num_groups", "a[i] = ID(0);", "get_num_groups"),
    ] {
        let trace = trace_of(&pocl, head, body);
        let report = oclgrind.replay(&trace).about(why).is("failed").says("/problem/message", why);
        report.says("/problem/message", "record --emulate").says("/obstacles", "local size");
    }
    let folder = pocl.export(&trace_of(&pocl, pasted, "a[i] = id();"));
    oclgrind.repro(&folder, "").expect(1).prints("CL_INVALID_WORK");
}

#[test]
fn linked_units_count() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    for (id, outcome) in [("get_global_id", "match"), ("get_local_id", "failed")] {
        fs::write(pocl.path("id.cl"), format!("int id(void) {{ return {id}(0); }}")).unwrap();
        let trace = trace_of(&pocl, "//! link id.cl\nint id(void);", "a[i] = id();");
        oclgrind.replay(&trace).about(id).is(outcome);
    }
}

#[test]
fn the_branches_are_those_of_the_replaying_device() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    let with = |new, old| {
        trace_of(&pocl, &BY_VERSION.replace("NEW", new).replace("OLD", old), "a[i] = ID(0);")
    };
    let trace = with("get_global_id", "get_local_id");
    oclgrind.replay(&trace).is("failed").says("/problem/message", "get_local_id");
    oclgrind.repro(&pocl.export(&trace), "").expect(2).remarks("other macros");
    oclgrind.replay(&with("get_local_id", "get_global_id")).matches_wholly();

    // Only the device's compiler knows of this one.
    let head = "#ifdef POCL_DEVICE_ADDRESS_BITS\n#define ID get_local_id\n#else\n#define ID get_global_id\n#endif";
    let trace = trace_of(&pocl, head, "a[i] = ID(0);");
    let report = pocl.replay_with("--emulate h100", &trace).is("failed");
    report.says("/problem/message", "get_local_id").says("/problem/message", "--emulate h100 --");
    oclgrind.replay(&trace).matches_wholly();
}

#[test]
fn diff_show_and_sanitize_change_it_too() {
    let (pocl, both) = (Bench::on_pocl(), Bench::on(&[Driver::Pocl, Driver::Oclgrind]));
    let trace = trace_of(&pocl, "", "int four[4] = {0}; a[i] += four[i == 9 ? a[4] + 4 : 0] * 0;");
    let sanitized = both.command("cltape sanitize --device oclgrind").arg(&trace).run();
    sanitized.expect(1).prints("out-of-bounds").prints("four");

    let trace = trace_of(&pocl, "", "a[i] *= 3;");
    let mut diff = both.command("cltape diff --format json --device pocl --device oclgrind");
    Report::of(diff.arg(&trace).run()).is("match").says("/adaptations", ADAPTED);
    let shown = |device| {
        both.shown_bytes(&format!("{} --launch 1 --arg a --device {device}", trace.display()))
    };
    assert_eq!(shown("oclgrind"), shown("pocl"));
}

#[test]
fn the_commands_in_the_message_make_a_trace_that_fits() {
    let pocl = Bench::on_pocl();
    let trace = pocl.trace_of("portability asked-group");
    let within = pocl.trace_with("--emulate h100", &pocl.command("portability asked-group"), 0).0;
    let short_of_registers =
        Bench::on_pocl().with_other_compiler().with("COMPILER_GROUP_LIMIT", "256");
    let among_others = Bench::on(&[Driver::Pocl, Driver::Oclgrind]);
    for (lesser, options, trace) in
        [(among_others, "--device oclgrind", &trace), (short_of_registers, "", &within)]
    {
        let report = lesser.replay_with(options, trace).is("failed");
        let message = report.json["problem"]["message"].as_str().unwrap();
        let [record, _, describe] = message.rsplit('`').skip(1).take(3).collect::<Vec<_>>()[..]
        else {
            panic!("{message}");
        };
        lesser.command("sh -c").arg(describe).run().expect(0);
        let record = record.replace("-- PROGRAM", "-o fits -- portability asked-group");
        pocl.command("sh -c").arg(record).current_dir(lesser.path("")).run().expect(0);
        lesser.replay_with(options, &lesser.path("fits")).matches_wholly();
    }
}

#[test]
fn a_kernels_own_limit_refuses_it_too() {
    let pocl = Bench::on_pocl();
    let lesser = Bench::on_pocl().with_other_compiler().with("COMPILER_GROUP_LIMIT", "256");
    let trace = trace_of(&pocl, "", "a[i] *= 3;");
    lesser.replay(&trace).matches_wholly().says("/adaptations", ADAPTED);
    lesser.repro(&pocl.export(&trace), "").expect(0).prints("left to the driver");
}
