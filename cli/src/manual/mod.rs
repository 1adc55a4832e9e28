//! The manual pages: what `--help` says, with exit statuses and environment variables.

mod appendix;
#[cfg(test)]
mod markdown;

use std::{io, iter};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use self::appendix::ManualItem;
use crate::Cli;

/// Each page's file name and text.
pub fn pages(date: &str) -> io::Result<Vec<(String, Vec<u8>)>> {
    let cltape = built();
    iter::once(&cltape).chain(visible(&cltape)).map(|command| page(command, date)).collect()
}

fn built() -> Command {
    let mut cltape = Cli::command().disable_help_subcommand(true);
    cltape.build();
    cltape
}

fn usage(command: &Command) -> String {
    command.clone().render_usage().to_string().replace("Usage: ", "")
}

fn page(command: &Command, date: &str) -> io::Result<(String, Vec<u8>)> {
    let name = page_name(command);
    // The generator's own synopsis leaves out the options' values.
    let man = Man::new(command.clone().override_usage(usage(command)))
        .title(name.to_uppercase())
        .date(date)
        .source(concat!("cltape ", env!("CARGO_PKG_VERSION")))
        .manual("User Commands");
    let mut text = Vec::new();
    man.render_title(&mut text)?;
    man.render_name_section(&mut text)?;
    man.render_synopsis_section(&mut text)?;
    man.render_description_section(&mut text)?;
    man.render_options_section(&mut text)?;
    closing_sections(command).to_writer(&mut text)?;
    Ok((format!("{name}.1"), text))
}

fn closing_sections(command: &Command) -> Roff {
    let mut roff = Roff::new();
    if command.has_subcommands() {
        roff.control("SH", ["COMMANDS"]);
    }
    for command in visible(command) {
        roff.control("TP", []).text([bold(page_name(command)), roman("(1)")]);
        roff.text([roman(command.get_about().unwrap_or_default().to_string())]);
    }
    list(&mut roff, "EXIT STATUS", appendix::exit_statuses(command.get_name()));
    list(&mut roff, "ENVIRONMENT", &appendix::variables(command.get_name()));
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for example in examples(command) {
        roff.text([roman(example)]);
    }
    roff.control("fi", []).control("SH", ["SEE ALSO"]);
    if !command.has_subcommands() {
        roff.text([bold("cltape"), roman("(1)")]).control("PP", []);
    }
    roff.text([roman("The full manual is installed in share/doc/cltape.")]);
    roff
}

fn list(roff: &mut Roff, heading: &str, entries: &[ManualItem]) {
    if !entries.is_empty() {
        roff.control("SH", [heading]);
    }
    for &(term, meaning) in entries {
        roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
}

fn visible(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| !command.is_hide_set())
}

fn page_name(command: &Command) -> &str {
    command.get_display_name().unwrap_or(command.get_name())
}

/// The command lines at the end of `--help`, where they follow a heading.
fn examples(command: &Command) -> Vec<String> {
    let text = command.get_after_help().unwrap_or_default().to_string();
    text.lines().skip(1).map(|line| line.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The runs of cltape in a line of shell.
    fn invocations(line: &str) -> Vec<Vec<String>> {
        let parts = line.split(['&', '|', '>', '(', ')']).map(|part| shlex::split(part).unwrap());
        parts.filter(|words| words.first().is_some_and(|first| first == "cltape")).collect()
    }

    #[test]
    fn every_help_has_examples_that_parse() {
        let cltape = Cli::command();
        for command in iter::once(&cltape).chain(visible(&cltape)) {
            let (name, examples) = (command.get_name(), examples(command));
            assert!(!examples.is_empty(), "{name} has no example");
            for example in examples {
                let invocations = invocations(&example);
                let is_shown = invocations.iter().flatten().any(|word| word == name);
                assert!(is_shown, "`{example}` does not run {name}");
                for words in invocations {
                    if let Err(error) = cltape.clone().try_get_matches_from(words) {
                        panic!("`{example}` gives {error}");
                    }
                }
            }
        }
    }

    #[test]
    fn every_argument_is_explained() {
        let cltape = Cli::command();
        for command in visible(&cltape) {
            for arg in command.get_arguments() {
                assert!(arg.get_help().is_some(), "{} of {command} has no help", arg.get_id());
            }
        }
    }
}
