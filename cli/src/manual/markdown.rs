//! `docs/reference/commands.md`: what the manual pages say, as one page of Markdown.

use std::fmt::{self, Write};
use std::path::Path;
use std::{env, fs};

use clap::{Arg, Command};
use itertools::Itertools;

use super::appendix::{self, ManualItem};
use super::{built, usage, visible};
use crate::overview::TASKS;

fn page() -> Result<String, fmt::Error> {
    let (cltape, mut page) = (built(), String::from("| Task | Commands |\n|---|---|\n"));
    for (task, names) in TASKS {
        let links = names.iter().map(|name| format!("[`{name}`](#{name})"));
        writeln!(page, "| {task} | {} |", links.format(", "))?;
    }
    page += "\n## Exit status\n";
    statuses(&mut page, appendix::exit_statuses("cltape"))?;
    page += "\n## Environment\n\n`shim-path` here stands for a recording by hand.\n";
    variables(&mut page, &cltape)?;
    for command in visible(&cltape) {
        section(&mut page, command)?;
    }
    Ok(page)
}

fn section(page: &mut String, command: &Command) -> fmt::Result {
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default().to_string();
    let about = sentences(&about);
    writeln!(page, "\n## {}\n\n`{}`\n\n{about}", command.get_name(), usage(command))?;
    let mut arguments = command.get_arguments().filter(|arg| arg.get_id() != "help").peekable();
    if arguments.peek().is_some() {
        page.push_str("\n| Argument | Meaning |\n|---|---|\n");
    }
    for arg in arguments {
        let short = arg.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
        writeln!(page, "| {short}`{arg}` | {} |", meaning(arg))?;
    }
    let own = appendix::exit_statuses(command.get_name());
    if own != appendix::USUAL_STATUSES {
        statuses(page, own)?;
    }
    Ok(())
}

fn meaning(arg: &Arg) -> String {
    let help = arg.get_long_help().or(arg.get_help()).unwrap_or_default().to_string();
    let mut text = sentences(&help);
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let names: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !names.is_empty() {
            text += &format!(" One of {}.", names.join(", "));
        }
        if let [default] = arg.get_default_values() {
            text += &format!(" Default: `{}`.", default.display());
        }
    }
    text
}

/// Help leaves out the stop after its first paragraph, and puts a default in brackets.
fn sentences(help: &str) -> String {
    let paragraphs = help.split("\n\n").map(|paragraph| {
        let paragraph = paragraph.replace(" [default:", ". Default:");
        format!("{}.", paragraph.trim_end_matches(['.', ']']))
    });
    paragraphs.format(" ").to_string()
}

fn statuses(page: &mut String, entries: &[ManualItem]) -> fmt::Result {
    page.push_str("\n| Exit status | When |\n|---|---|\n");
    entries.iter().try_for_each(|(status, when)| writeln!(page, "| {status} | {when} |"))
}

fn variables(page: &mut String, cltape: &Command) -> fmt::Result {
    let mut rows: Vec<(ManualItem, Vec<&str>)> = Vec::new();
    for name in visible(cltape).map(Command::get_name) {
        for variable in appendix::variables(name) {
            match rows.iter_mut().find(|(known, _)| *known == variable) {
                Some((_, commands)) => commands.push(name),
                None => rows.push((variable, vec![name])),
            }
        }
    }
    page.push_str("\n| Variable | Meaning | Matters to |\n|---|---|---|\n");
    rows.iter().try_for_each(|((name, meaning), commands)| {
        writeln!(page, "| `{name}` | {meaning} | `{}` |", commands.join("`, `"))
    })
}

#[test]
fn the_page_of_commands_says_what_help_says() {
    const MARK: &str = "<!-- The rest is generated. -->\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference/commands.md");
    let stored = fs::read_to_string(&path).unwrap();
    let fresh = format!("{}{MARK}\n{}", stored.split_once(MARK).unwrap().0, page().unwrap());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, fresh).unwrap();
    } else {
        assert!(
            stored == fresh,
            "docs/reference/commands.md is stale: run the tests with UPDATE_DOCS=1"
        );
    }
}
