//! The calls of unknown functions, which no trace holds.

use cltape_format::read::EventKind;
use cltape_format::record::Fact;
use serde_json::json;

use crate::forgery::forge;
use crate::support::{Bench, Driver};

#[test]
fn a_call_of_an_unknown_function_passes_through_and_ends_the_replay() {
    let bench = Bench::on(&[Driver::Quirky]);
    bench.record("t", "quirks unknown-extension");
    assert_eq!(bench.info("t")["unknown_extensions"], json!({"clWeighQUIRK": true}));
    bench.replay(&bench.path("t")).is("incomplete").says("/problem/message", "called clWeighQUIRK");
    bench.run("cltape diff t --device 0:0 --device 0:0").expect(1).prints("incomplete");
    bench.run("cltape export t -o out").refuses("called clWeighQUIRK");

    bench.run("cltape redact t -o redacted").expect(0);
    bench.replay(&bench.path("redacted")).is("incomplete").says("/problem/message", "clUnknown");
}

#[test]
fn a_lookup_or_a_query_spoils_nothing() {
    let bench = Bench::on(&[Driver::Quirky]);
    bench.record("t", "quirks unused-extension");
    for command in ["replay", "analyze"] {
        let printed = bench.run(&format!("cltape {command} t")).expect(0).stdout;
        assert!(!printed.contains("QUIRK"), "{printed}");
    }
}

#[test]
fn where_a_trace_holds_only_the_lookup_calls_may_be_missing() {
    let bench = Bench::on(&[Driver::Quirky]);
    bench.record("new", "quirks unknown-extension");
    let old = forge(
        &bench.path("new"),
        |event, _| !matches!(event, EventKind::Fact(fact) if matches!(**fact, Fact::UnknownFunction(_))),
    );
    std::fs::rename(old, bench.path("t")).unwrap();
    const CAVEAT: &str = "calls of clWeighQUIRK may be missing";
    let printed = bench.run("cltape replay t").stdout;
    assert!(printed.lines().next().unwrap().contains(CAVEAT), "{printed}");
    bench.run("cltape analyze t").prints(CAVEAT);
}
