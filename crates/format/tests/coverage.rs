//! Keeps `docs/coverage.md` equal to the API table.

use std::path::Path;
use std::{env, fs};

use cltape_format::api::{Action, Function, Returns, Spec, Work};

const INTRODUCTION: &str = "\
# API coverage

This page is generated from the API table in `crates/format/src/api`. To bring it up to date:

```sh
UPDATE_DOCS=1 cargo test -p cltape-format --test coverage
```

| Column | Meaning |
|---|---|
| Origin | The version or extension that brought the function. |
| Logged | Each call is in the trace, with its arguments, result, thread and times. |
| Replayed | `yes`, `no` with the reason, or `not compared`: the query is issued again where the replay has the recorded driver, and its answer is never compared. |
| Exported | Whether [`cltape export`](export.md) writes the call. `if it fails`: only where it never returned, or its failure is the bug. |
| Reached by | `export`: the shim exports the symbol, and has its slot as a layer. `lookup`: the program asks for its address, and the shim hands out a stand-in. |

A successful call that cannot be replayed makes the outcome `incomplete`. So do arguments that no
trace can hold, such as a pointer to system SVM, or a binary for another device whose source was
never seen. An extension function that is not listed here passes through unrecorded, and
`cltape info` names it.
";

fn row(spec: &Spec) -> String {
    let replayed = match (spec.action.unreplayable(), spec.action) {
        (Some(reason), _) => format!("no: {reason}"),
        (None, Action::Query | Action::Enumerate | Action::Lookup) => "not compared".to_owned(),
        (None, Action::Import) if spec.returns == Returns::Status => "left out".to_owned(),
        (None, Action::Import | Action::Enqueue(Work::Acquire | Work::Relinquish)) => {
            "[in a plain form](replay.md#imported-memory)".to_owned()
        }
        (None, _) => "yes".to_owned(),
    };
    let exported = match (spec.action.unreplayable(), spec.action) {
        (Some(_), _) => "no",
        (None, Action::Import) if spec.returns == Returns::Status => "no",
        (None, Action::Query | Action::Enumerate | Action::Lookup) => "if it fails",
        (None, Action::SetCallback) if spec.name != "clSetEventCallback" => "if it fails",
        (None, _) => "yes",
    };
    let way = if spec.exported { "export" } else { "lookup" };
    format!("| `{}` | {} | yes | {replayed} | {exported} | {way} |\n", spec.name, spec.origin)
}

fn section(title: &str, is_core: bool) -> String {
    let all = Function::ALL.iter().map(|function| function.spec());
    let mut specs: Vec<_> = all.filter(|spec| spec.origin.extension.is_none() == is_core).collect();
    specs.sort_by_key(|spec| (spec.origin.extension, spec.name));
    // A function with two signatures has two rows in the table.
    specs.dedup_by_key(|spec| spec.name);
    let head = "| Function | Origin | Logged | Replayed | Exported | Reached by |\n|---|---|---|---|---|---|\n";
    let rows: String = specs.iter().copied().map(row).collect();
    format!("\n## {title}: {} functions\n\n{head}{rows}", specs.len())
}

#[test]
fn the_page_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/coverage.md");
    let page = [INTRODUCTION, &section("Core", true), &section("Extensions", false)].concat();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    let is_fresh = fs::read_to_string(path).is_ok_and(|stored| stored == page);
    assert!(is_fresh, "docs/coverage.md is stale: run this test with UPDATE_DOCS=1");
}
