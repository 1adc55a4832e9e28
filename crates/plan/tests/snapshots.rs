//! The plans of stored traces, with one line for each step. No driver is needed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use cltape_format::Value;
use cltape_format::read::Trace;
use cltape_model::Model;
use cltape_plan::{
    Common, Condition, Expected, Invocation, Lookahead, Operand, Planner, Product, Step,
};

fn plan_of(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../traces/v1").join(name);
    let (trace, mut effects) = (Trace::open(&path).unwrap(), Vec::new());
    let (mut model, mut lookaheads) = (Model::default(), BTreeMap::<u32, Lookahead>::new());
    for event in trace.events() {
        let process = model.apply(&event, &mut effects);
        lookaheads.entry(event.process).or_default().observe(&event, process, &effects);
    }
    let common = Common::new(&trace, &|call, _| !call.action().only_asks());
    let mut text = String::new();
    for (process, lookahead) in &lookaheads {
        writeln!(text, "process {process}").unwrap();
        let (mut model, mut planner) = (Model::default(), Planner::new(&common, lookahead));
        for event in trace.events_of(*process) {
            print(planner.lower(&event, &mut model, &mut effects).as_slice(), 1, &mut text);
        }
    }
    text
}

fn print(steps: &[Step], depth: usize, text: &mut String) {
    for step in steps {
        let line = match step {
            Step::Call(it) => call(it),
            Step::Device(facts) => format!("device {}", facts.device),
            Step::Forget(object) => format!("forget {object}"),
            Step::Reserve(region, range, _) => {
                format!("reserve {} bytes as {region:?}", range.end - range.start)
            }
            Step::Put(put) => format!("put {} bytes into {:?}", put.data.len(), put.region),
            Step::HandOver(exposed, region) => format!("hand {region:?} over to {}", exposed.mem),
            Step::FirstUse { access, fills, .. } => {
                format!("first use of {} bytes, fills: {fills}", access.layout.bytes())
            }
            Step::CompareDelivery { region, layout, .. } => {
                format!("compare {} bytes of {region:?}", layout.bytes())
            }
            Step::CompareSnapshot { region, .. } => format!("compare a snapshot of {region:?}"),
            Step::MapSvm(it) => format!("map {} bytes of {:?}", it.size, it.start.region),
            other => format!("{other:?}"),
        };
        writeln!(text, "{:1$}{line}", "", 2 * depth).unwrap();
        if let Step::Call(it) = step {
            print(&it.fallback, depth + 1, text);
        }
    }
}

fn call(it: &Invocation) -> String {
    let params = it.function.spec().params.iter().zip(&it.values);
    let arguments =
        params.map(|(param, given)| it.operand(param.name).map_or_else(|| value(given), operand));
    let mut line = format!("{}({})", it.function, arguments.collect::<Vec<_>>().join(", "));
    match &it.product {
        Some(Product::Object(id, _)) => line += &format!(" -> {id}"),
        Some(Product::Memory(region, _)) => line += &format!(" -> {region:?}"),
        Some(other) => line += &format!(" -> {other:?}"),
        None => {}
    }
    line.extend(it.event.map(|event| format!(", event {event}")));
    line.extend((it.expected != Expected::Success).then(|| format!(", expects {:?}", it.expected)));
    line.extend((it.condition != Condition::Always).then(|| format!(", only {:?}", it.condition)));
    line.extend(it.reason.as_ref().map(|reason| format!(", as {reason}")));
    line
}

fn value(given: &Value) -> String {
    match given {
        Value::Null => "null".to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Object(id) => id.to_string(),
        Value::List(list) => format!("[{}]", list.iter().map(value).collect::<Vec<_>>().join(" ")),
        Value::Bytes(bytes) => format!("\"{}\"", bytes.escape_ascii()),
        other => format!("<{} bytes>", other.data().unwrap().len()),
    }
}

fn operand(given: &Operand) -> String {
    match given {
        Operand::Pointer(pointer) => format!("{:?}", pointer.region),
        Operand::Pointers(pointers) => format!("<{} pointers>", pointers.len()),
        Operand::Upload(data) => format!("<{} bytes>", data.len()),
        Operand::Source(source) => format!("<{} bytes of source>", source.len()),
        Operand::Options(options) => {
            format!("{:?}, headers: {}", options.text, options.headers.is_some())
        }
        Operand::Argument(value) => match value.meaning([None, None]) {
            cltape_plan::Meaning::Object(id, _) => id.to_string(),
            _ => format!("<{} bytes>", value.bytes.len()),
        },
        other => format!("{other:?}"),
    }
}

#[test]
fn every_kind_of_record() {
    insta::assert_snapshot!(plan_of("tour.cltape"));
}

#[test]
fn crashes_and_hangs_without_data() {
    insta::assert_snapshot!(plan_of("endings.cltape"));
}

#[test]
fn packing_changes_no_step() {
    assert_eq!(plan_of("tour.packed.cltape"), plan_of("tour.cltape"));
}
