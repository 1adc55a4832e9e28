//! Keeps `docs/reference/functions.md` equal to the API table.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use cltape_format::api::Function;

const INTRODUCTION: &str = "\
# OpenCL functions

cltape records, replays and exports these functions, but for the exceptions below. Answers to queries are
not compared, and [imported memory](replay.md#imported-memory) becomes plain memory. An extension function
that is not listed passes through unrecorded. `cltape info` names it, and a replay is `incomplete`.

<!-- Generated from the API table, by `UPDATE_DOCS=1 make test`. -->

| Version or extension | Functions |
|---|---|
";

fn page() -> String {
    let specs = || Function::ALL.iter().map(|function| function.spec());
    let mut by_origin = BTreeMap::<_, Vec<_>>::new();
    for spec in specs() {
        by_origin.entry(spec.origin.to_string()).or_default().push(spec.name);
    }
    let mut page = INTRODUCTION.to_owned();
    for (origin, mut names) in by_origin {
        // A function with two signatures has two rows in the table.
        names.sort_unstable();
        names.dedup();
        writeln!(page, "| {origin} | `{}` |", names.join("`, `")).unwrap();
    }
    page += "\n| Recorded, but not replayed | Why |\n|---|---|\n";
    for spec in specs() {
        if let Some(reason) = spec.action.unreplayable() {
            writeln!(page, "| `{}` | {reason} |", spec.name).unwrap();
        }
    }
    page
}

#[test]
fn the_page_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/functions.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, page()).unwrap();
    }
    let is_fresh = fs::read_to_string(path).is_ok_and(|stored| stored == page());
    assert!(is_fresh, "docs/reference/functions.md is stale: run this test with UPDATE_DOCS=1");
}
