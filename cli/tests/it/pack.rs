//! `cltape pack`: a smaller file that reads the same.

use std::fs;

use crate::support::Bench;

fn size(bench: &Bench, name: &str) -> u64 {
    bench.path(name).metadata().unwrap().len()
}

#[test]
fn every_command_reads_a_packed_trace_as_it_reads_the_plain_one() {
    let bench = Bench::on_pocl();
    bench.record("t.cltape", "random_calls 3");
    let plain = fs::read(bench.path("t.cltape")).unwrap();
    bench.run("cltape pack t.cltape").expect(0).prints("t.packed.cltape");
    bench.run("cltape pack t.packed.cltape -o twice").expect(0);
    bench.run("cltape pack t.cltape -o t.cltape").refuses("is the input");
    assert_eq!(fs::read(bench.path("t.cltape")).unwrap(), plain);

    let output =
        |command: &str, trace| bench.run(&format!("cltape {command} {trace}")).expect(0).stdout;
    for command in ["dump", "analyze", "replay", "diff --device 0:0 --device 0:0", "redact -o r"] {
        let expected = output(command, "t.cltape");
        assert_eq!(output(command, "t.packed.cltape"), expected, "{command}");
        assert_eq!(output(command, "twice"), expected, "{command}");
    }
    assert_eq!(bench.info("twice")["functions"], bench.info("t.cltape")["functions"]);
}

#[test]
fn a_call_takes_at_most_32_bytes_and_8_when_packed() {
    let bench = Bench::on_pocl();
    for program in ["set_arg 200000", "load calls 30000"] {
        bench.record("t", program);
        bench.run("cltape pack t -o p").expect(0);
        let calls = bench.info("p")["calls"].as_u64().unwrap();
        let sizes = ["t", "p"].map(|name| size(&bench, name));
        assert!(sizes[0] <= 32 * calls && sizes[1] <= 8 * calls, "{sizes:?} for {calls} calls");
    }
}

#[test]
fn data_is_stored_once_and_then_compressed() {
    let bench = Bench::on_pocl();
    bench.record("t", "load same-data 20");
    assert!((4 << 20..5 << 20).contains(&size(&bench, "t")));
    bench.run("cltape pack t -o p").expect(0);
    assert!(size(&bench, "p") < 200 << 10);
    bench.run("cltape replay p").expect(0);
}

#[test]
fn damage_costs_its_chunk_and_is_never_hidden() {
    let bench = Bench::on_pocl();
    bench.record("t", "load calls 3000");
    bench.run("cltape pack t -o p").expect(0);
    let all = bench.info("t")["calls"].as_u64().unwrap();
    for name in ["t", "p"] {
        let mut bytes = fs::read(bench.path(name)).unwrap();
        let starts: Vec<_> =
            (0..bytes.len()).step_by(64).filter(|&at| bytes[at..].starts_with(b"CHNK")).collect();
        bytes[starts[starts.len() / 2] + 70] ^= 1;
        fs::write(bench.path("damaged"), &bytes).unwrap();
        fs::write(bench.path("cut"), &bytes[..starts[starts.len() / 2] + 60]).unwrap();
        for (flawed, remark, least) in
            [("damaged", "damaged at", all * 8 / 10), ("cut", "cut short", 1)]
        {
            bench.run(&format!("cltape pack {flawed} -o again")).expect(0).remarks(remark);
            let calls =
                bench.run("cltape info again --format json").remarks("partial").json()["calls"]
                    .as_u64();
            assert!((least..all).contains(&calls.unwrap()), "{name} {flawed}: {calls:?} of {all}");
        }
    }
}
