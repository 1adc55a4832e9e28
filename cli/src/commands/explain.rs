//! `cltape explain`

use cltape_analyzer::{RULES, Rule};

use crate::output;

/// Say what a rule finds, why that matters, and how to fix it
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape explain private-array")]
pub struct Args {
    /// The rule to explain; without it, each rule is listed
    #[arg(value_name = "RULE", value_parser = Rule::named)]
    rule: Option<&'static Rule>,
}

pub fn run(args: &Args) -> std::io::Result<()> {
    let summary = |rule: &Rule| format!("{}\n    {}\n", rule.name, rule.summary());
    output::print(match args.rule {
        Some(rule) => format!("# {}\n\n{}", rule.name, rule.explanation),
        None => RULES.iter().map(summary).collect(),
    })
}
