//! The list of commands in `cltape --help`, by task.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

pub const TASKS: [(&str, &[&str]); 6] = [
    ("Record a program", &["check", "record"]),
    ("Find the cause", &["analyze", "sanitize", "explain"]),
    ("Look at a run", &["stats", "show", "info", "dump"]),
    ("Run it again, or try a fix", &["replay", "diff", "sources"]),
    ("Make a test case, and send it", &["cut", "reduce", "redact", "export", "pack"]),
    ("This machine", &["doctor", "devices", "probe", "shim-path", "completions"]),
];

/// clap has no headings for subcommands, so the list is part of the template.
pub fn grouped(cltape: Command) -> Command {
    let (styles, mut list) = (cltape.get_styles(), StyledStr::new());
    let (header, literal) = (styles.get_header(), styles.get_literal());
    for (task, names) in TASKS {
        writeln!(list, "{header}{task}:{header:#}").ok();
        for command in names.iter().filter_map(|name| cltape.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
            writeln!(list, "  {literal}{name:12}{literal:#} {about}").ok();
        }
        list.push_str("\n");
    }
    writeln!(list, "{header}More:{header:#}").ok();
    writeln!(list, "  {literal}{:12}{literal:#} Print the options of a command\n", "help").ok();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}{header}Options:{header:#}\n\
         {{options}}{{after-help}}",
        list.ansi()
    );
    cltape.help_template(template)
}

#[test]
fn each_command_has_one_task_and_a_line_that_fits() {
    use clap::CommandFactory;
    use itertools::Itertools;

    let cltape = crate::Cli::command();
    let visible = || cltape.get_subcommands().filter(|command| !command.is_hide_set());
    let listed = TASKS.iter().flat_map(|(_, names)| names.iter().copied());
    assert_eq!(
        listed.sorted().collect_vec(),
        visible().map(Command::get_name).sorted().collect_vec()
    );
    for about in visible().map(|command| command.get_about().unwrap().to_string()) {
        assert!(about.len() <= 65, "{about}");
    }
}
