//! `dump`'s filters, and its trace for Perfetto.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Bench, Run, repository};

fn lines(bench: &Bench, filters: &str) -> Vec<Value> {
    let ran = bench.run(&format!("cltape dump t --format jsonl {filters}")).expect(0);
    ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn calls(bench: &Bench, filters: &str) -> Vec<Value> {
    lines(bench, filters).into_iter().filter(|line| line["type"] == "call").collect()
}

fn events(bench: &Bench, filters: &str) -> Vec<Value> {
    let ran = bench.run(&format!("cltape dump t --format perfetto {filters}")).expect(0);
    ran.json()["traceEvents"].as_array().unwrap().clone()
}

fn function(call: &Value) -> &str {
    call["function"].as_str().unwrap()
}

/// The start and end of a slice, in nanoseconds.
fn extent(slice: &Value) -> [u64; 2] {
    let [start, length] = ["ts", "dur"].map(|key| (slice[key].as_f64().unwrap() * 1e3).round());
    [start as u64, (start + length) as u64]
}

/// Perfetto drops a slice that starts inside another of its thread and ends outside it.
fn assert_slices_nest(events: &[Value]) {
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for slice in events.iter().filter(|event| event["ph"] == "X") {
        let thread = ["pid", "tid"].map(|key| slice[key].as_u64());
        threads.entry(thread).or_default().push(extent(slice));
    }
    for slices in threads.values() {
        for ([start, end], other) in slices.iter().flat_map(|a| slices.iter().map(move |b| (a, b)))
        {
            assert!(!(*start < other[0] && other[0] < *end && *end < other[1]), "{other:?}");
        }
    }
}

fn commands(events: &[Value]) -> Vec<&Value> {
    events.iter().filter(|event| event["cat"] == "command" && event["ph"] != "e").collect()
}

#[test]
fn filters_pick_the_calls_that_pass_them_all() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    bench.record("t", "two_processes");
    let all = calls(&bench, "");
    let number = |call: &Value| call["call"].as_u64().unwrap();
    let expect = |filters: &str, passes: &dyn Fn(&Value) -> bool| {
        let expected: Vec<_> = all.iter().filter(|call| passes(call)).cloned().collect();
        assert!((1..all.len()).contains(&expected.len()), "{filters}");
        assert_eq!(calls(&bench, filters), expected, "{filters}");
        let slices = events(&bench, filters).into_iter().filter(|event| event["cat"] == "call");
        assert!(slices.map(|slice| number(&slice["args"])).eq(expected.iter().map(number)));
    };
    expect("--function clCreateBuffer", &|call| function(call) == "clCreateBuffer");
    expect("--function clenqueue*,clCreateKernel", &|call| {
        function(call).starts_with("clEnqueue") || function(call) == "clCreateKernel"
    });
    expect("--process 2", &|call| call["process"] == 2);
    expect("--calls ..2,5-6 --calls 9,30..", &|call| {
        matches!(number(call), 1 | 2 | 5 | 6 | 9 | 30..)
    });
    expect("--process 1 --function *Release*", &|call| {
        call["process"] == 1 && function(call).contains("Release")
    });
    assert!(lines(&bench, "--process 2").iter().any(|line| line["type"] == "end"));
    assert_eq!(bench.run("cltape dump t --calls 3..4").expect(0).stdout.matches(" = ").count(), 2);
}

#[test]
fn an_object_is_followed_from_its_creation_into_launches() {
    let bench = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    bench.record("t", "first_gpu");
    let buffer = calls(&bench, "--function clCreateBuffer")[0]["result"].take();
    let picked = calls(&bench, &format!("--object {}", buffer.as_str().unwrap()));
    let mut functions: Vec<_> = picked.iter().map(function).collect();
    functions.dedup();
    let life = "clCreateBuffer clEnqueueWriteBuffer clSetKernelArg clEnqueueNDRangeKernel \
                clReleaseMemObject";
    assert_eq!(functions.join(" "), life);
}

#[test]
fn errors_come_with_their_build_logs_and_include_unfinished_calls() {
    let bench = Bench::on_pocl();
    bench.record("t", "programs failed-build");
    let picked = lines(&bench, "--errors --function clBuildProgram");
    assert_eq!(Vec::from_iter(picked.iter().map(|line| &line["type"])), ["call", "build"]);

    let dump = |options: &str| {
        let trace = repository().join("traces/ceiling.cltape");
        bench.command(&format!("cltape dump {options}")).arg(trace).run().expect(0)
    };
    assert_eq!(dump("--errors").prints("<unfinished>").stdout.lines().count(), 1);
    dump("--errors --format perfetto").prints(r#""ph":"B","name":"clEnqueueNDRangeKernel""#);
    assert_eq!(dump("--errors --calls 1").remarks("no call passes").stdout, "");
}

#[test]
fn a_filter_that_can_match_nothing_is_refused() {
    let bench = Bench::on_pocl();
    bench.record("t", "processes plain");
    for (filters, complaint) in [
        ("--function clFinsh", "no OpenCL function has such a name"),
        ("--function ReadBuffer", "part of clEnqueueReadBuffer"),
        ("--object queue", "an object's number"),
        ("--calls 9..3", "holds no call"),
        ("--calls first", "such as 7"),
        ("--process 2", "no process 2: the trace has 1 process"),
    ] {
        let ran = bench.run(&format!("cltape dump t {filters}")).expect(2).remarks(complaint);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn perfetto_gets_every_command_however_many_overlap() {
    let bench = Bench::on_pocl();
    for (options, shown) in [("", "learnt of the end"), ("--timing", "timed by the device")] {
        bench.run(&format!("cltape record -o t {options} -- churn 1 40")).expect(0);
        let (events, enqueued) = (events(&bench, ""), calls(&bench, "--function clEnqueue*"));
        assert_slices_nest(&events);
        let mut commands = commands(&events);
        commands.sort_by_key(|command| command["args"]["call"].as_u64());
        assert_eq!(commands.len(), enqueued.len());
        for (command, call) in commands.iter().zip(&enqueued) {
            assert_eq!(command["args"]["call"], call["call"]);
            assert!(command["args"]["shown"].as_str().unwrap().contains(shown), "{command}");
            let start = (command["ts"].as_f64().unwrap() * 1e3).round();
            assert!(Some(start) >= call["entered"].as_f64(), "{command} precedes {call}");
        }
        let count = |phase| events.iter().filter(|event| event["ph"] == phase).count();
        assert_eq!((count("b"), count("b") > 0), (count("e"), options.is_empty()));
    }
}

#[test]
fn perfetto_counts_each_process_s_memory() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    bench.record("t", "two_processes");
    let events = events(&bench, "");
    assert_slices_nest(&events);
    for process in [1, 2] {
        let levels = |name: &str| {
            let own = events.iter().filter(|event| event["pid"] == process && event["ph"] == "C");
            let named = own.filter(|event| event["name"].as_str().unwrap().starts_with(name));
            Vec::from_iter(named.map(|event| event["args"]["bytes"].as_u64().unwrap() >> 20))
        };
        let asked = levels("asked of device 0");
        assert_eq!((asked.iter().max(), asked.last()), (Some(&600), Some(&0)));
        assert!(!levels("measured on the host").is_empty());
    }
}
