//! Commands, flags, names, JSON keys and exit statuses, against the lists beside this file.

use std::collections::BTreeSet;
use std::{env, fs};

use serde_json::Value;

use super::bench;
use crate::support::{Bench, Driver, Run, repository};

/// Their keys are data, such as the names of functions.
const MAPS: [&str; 7] = [
    "arguments",
    "environment",
    "functions",
    "outputs",
    "properties",
    "unknown_extensions",
    "unreplayable",
];

/// A list can only grow: `UPDATE_DOCS` adds what is new, and nothing takes a line away.
#[track_caller]
fn assert_promised(list: &str, found: &BTreeSet<String>) {
    let path = repository().join("cli/tests/it/released").join(list);
    let promised: BTreeSet<_> =
        fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
    let gone: Vec<_> = promised.difference(found).collect();
    assert!(gone.is_empty(), "a release has promised these: {gone:#?}");
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, found.iter().fold(String::new(), |all, line| all + line + "\n"))
            .unwrap();
    }
    let new: Vec<_> = found.difference(&promised).collect();
    assert!(new.is_empty(), "to promise these, run the tests with UPDATE_DOCS=1: {new:#?}");
}

/// Adds the path to each value, with its type unless it is null.
fn add_keys(path: &str, value: &Value, keys: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(fields) => {
            if !MAPS.iter().any(|map| path.ends_with(&format!(".{map}"))) {
                fields
                    .iter()
                    .for_each(|(key, value)| add_keys(&format!("{path}.{key}"), value, keys));
            }
            "object"
        }
        Value::Array(elements) => {
            elements.iter().for_each(|element| add_keys(&format!("{path}[]"), element, keys));
            "array"
        }
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    keys.insert(format!("{path} {kind}"));
}

/// The first word of each line of a command's output that starts with `indent`.
fn first_words(bench: &Bench, command: &str, indent: &str) -> Vec<String> {
    let text = bench.run(command).expect(0).stdout;
    let lines = text.lines().filter_map(|line| line.strip_prefix(indent)?.split(' ').next());
    lines.filter(|word| !word.is_empty()).map(String::from).collect()
}

#[test]
fn commands_flags_and_names_stay() {
    let bench = bench(&[]);
    let mut found = BTreeSet::new();
    let overview = bench.run("cltape -h").expect(0).stdout;
    let commands = overview.split_once("Options:").unwrap().0;
    let commands = commands.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in commands.filter(|command| !["", "help"].contains(command)) {
        let help = bench.run(&format!("cltape {command} -h")).expect(0).stdout;
        let lines =
            help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let flags =
            lines.flat_map(|line| line.split_whitespace().take_while(|w| w.starts_with('-')));
        found.extend(flags.map(|flag| format!("{command} {}", flag.trim_end_matches(','))));
    }
    let rules = first_words(&bench, "cltape explain", "");
    found.extend(rules.iter().map(|rule| format!("the rule {rule}")));
    let profiles = bench.run("cltape devices --profiles --format json").expect(0).json();
    let profiles = profiles["devices"].as_array().unwrap().iter();
    found
        .extend(profiles.map(|profile| format!("the profile {}", profile["id"].as_str().unwrap())));
    assert_promised("names.txt", &found);
}

#[test]
fn exit_statuses_and_json_keys_stay() {
    let bench = bench(&[Driver::Pocl, Driver::Oclgrind]);
    let pocl = format!("OCL_ICD_VENDORS={}", Driver::Pocl.library());
    let mut keys = BTreeSet::new();
    let script = include_str!("statuses.txt").lines();
    for (status, line) in
        script.filter(|line| !line.starts_with('#')).flat_map(|l| l.split_once(' '))
    {
        let words = shlex::split(line).unwrap();
        // With both drivers in view, either could be the first.
        let mut command = bench.command("env");
        command.args((!line.contains("oclgrind")).then_some(&pocl)).arg("cltape").args(&words);
        let ran = command.run().expect(status.parse().unwrap());
        if line.contains("--format json") || line == "probe" {
            for value in serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>() {
                let value = value.unwrap();
                let kind = value["type"].as_str().map(|kind| format!("({kind})"));
                add_keys(&format!("{}{}", words[0], kind.unwrap_or_default()), &value, &mut keys);
            }
        }
    }
    assert_promised("keys.txt", &keys);
}
