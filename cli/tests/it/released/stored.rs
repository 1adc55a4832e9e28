//! The traces and the profile of `traces/v1`, which are never made again.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use cltape_format::read::{EventKind, Flaw, Trace};
use cltape_format::{Data, Stop, Value};
use serde::Serialize;
use serde_json::Value as Json;

use super::bench;
use crate::support::{Driver, Run, column, repository};

fn stored(name: &str) -> PathBuf {
    repository().join("traces/v1").join(name)
}

fn traces() -> Vec<PathBuf> {
    let files = fs::read_dir(stored("")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension() == Some("cltape".as_ref())).collect()
}

fn json_values(text: &str) -> Json {
    serde_json::Deserializer::from_str(text).into_iter::<Json>().map(Result::unwrap).collect()
}

/// A later version may say more about a thing, and never less.
#[track_caller]
fn assert_keeps(now: &Json, then: &Json, place: &str) {
    match (now, then) {
        (Json::Object(now), Json::Object(then)) => then.iter().for_each(|(key, value)| {
            let kept = now.get(key).unwrap_or_else(|| panic!("{place}/{key} is gone"));
            assert_keeps(kept, value, &format!("{place}/{key}"));
        }),
        (Json::Array(now), Json::Array(then)) => {
            assert_eq!(now.len(), then.len(), "the length of {place}");
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_keeps(now, then, &format!("{place}/{index}"));
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// The kinds of record and of value in a trace, all of whose data has been read on the way.
struct Census {
    trace: Trace,
    kinds: BTreeSet<String>,
}

impl Census {
    fn of(path: &Path) -> Self {
        let mut census = Self { trace: Trace::open(path).unwrap(), kinds: BTreeSet::new() };
        let events: Vec<_> = census.trace.events().collect();
        for event in events {
            match &event.kind {
                EventKind::Enter(call) => {
                    census.add(if call.returned().is_some() { "exit" } else { "unfinished" });
                    census.kinds.extend(call.stack.map(|_| "caller".into()));
                    call.values.iter().for_each(|value| census.add_value(value));
                    for returned in call.returned().iter() {
                        returned.outputs.iter().for_each(|(_, value)| census.add_value(value));
                    }
                }
                EventKind::Exit(_) => {}
                EventKind::Fact(fact) => {
                    census.add_variant(fact);
                    fact.data().into_iter().for_each(|data| census.add_data(data));
                }
                EventKind::Ended(_) => census.add("end"),
            }
        }
        let notes: Vec<_> = census.trace.notes().collect();
        notes.iter().for_each(|(_, note)| census.add_variant(note));
        census.trace.check_data();
        census
    }

    fn add(&mut self, kind: &str) {
        self.kinds.insert(kind.into());
    }

    fn add_variant(&mut self, record: &impl Serialize) {
        let json = serde_json::to_value(record).unwrap();
        self.kinds.extend(json.as_object().unwrap().keys().cloned());
    }

    fn add_value(&mut self, value: &Value) {
        let debug = format!("{value:?}").to_lowercase();
        self.add(debug.split('(').next().unwrap());
        value.list().iter().for_each(|element| self.add_value(element));
        value.data().into_iter().for_each(|data| self.add_data(data));
    }

    fn add_data(&mut self, data: &Data) {
        self.trace.read(data).unwrap();
        self.add(if data.inline().is_some() { "inline" } else { "blocks" });
    }
}

#[test]
fn none_has_changed_and_none_is_left_out() {
    let bench = bench(&[]);
    let checked = bench.command("sha256sum --check SHA256SUMS").current_dir(stored("")).run();
    assert_eq!(checked.expect(0).stdout.matches(".cltape: OK").count(), traces().len());
}

#[test]
fn each_opens_whole() {
    for path in traces() {
        let stopped = path.ends_with("partial.cltape").then_some(Flaw::Stopped(Stop::SizeLimit));
        assert_eq!(Census::of(&path).trace.flaws(), Vec::from_iter(stopped), "{path:?}");
    }
}

#[test]
fn they_hold_every_kind_of_record_and_value_of_version_1() {
    const KINDS: &str = "exit caller \
        process end device context headers build kernel done refill stored seen callback timing \
        usage module stack resolved \
        null int bytes list object data memory lookalike inline blocks";
    let kinds = |name| Census::of(&stored(name)).kinds;
    let all: BTreeSet<_> = KINDS.split_whitespace().map(String::from).collect();
    assert_eq!(kinds("tour.cltape"), all);
    assert_eq!(kinds("tour.packed.cltape"), all);
    let redacted = kinds("tour.redacted.cltape");
    let removed = ["caller", "headers", "inline", "module", "resolved", "seen", "stack"];
    assert_eq!(Vec::from_iter(all.difference(&redacted)), removed);
    assert!(kinds("endings.cltape").contains("unfinished"));
}

#[test]
fn each_still_says_all_that_it_said() {
    let bench = bench(&[]);
    for path in traces() {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let lines = name.trim_end_matches(".packed");
        for (command, then) in [
            ("dump --format jsonl", format!("{lines}.jsonl")),
            ("info --format json", format!("{name}.json")),
        ] {
            let now = bench.run(&format!("cltape {command} traces/v1/{name}.cltape")).expect(0);
            let said = fs::read_to_string(stored(&then)).unwrap();
            assert_keeps(&json_values(&now.stdout), &json_values(&said), &then);
        }
    }
}

#[test]
fn the_tour_replays_in_each_form() {
    let bench = bench(&[Driver::Pocl]);
    for name in ["tour.cltape", "tour.packed.cltape"] {
        bench.replay(&stored(name)).matches_wholly();
    }
    bench.replay(&stored("tour.redacted.cltape")).is("match");
}

#[test]
fn the_profile_opens_whole_and_judges_a_trace() {
    let bench = bench(&[]);
    let now = bench.run("cltape devices --profile traces/v1/profile.json --format json").expect(0);
    let then = fs::read_to_string(stored("profile.json")).unwrap();
    assert_keeps(&json_values(&now.stdout), &json_values(&then), "profile.json");

    let line = "cltape analyze traces/apu_limit.cltape --format json";
    let rules =
        |options| column(&bench.run(&format!("{line} {options}")).json()["findings"], "rule");
    assert!(rules("").contains(&"allocation-too-large".into()));
    assert!(!rules("--profile traces/v1/profile.json").contains(&"allocation-too-large".into()));
}
