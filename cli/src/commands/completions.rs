//! `cltape completions`

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_complete::Shell;
use cltape_analyzer::RULES;
use cltape_model::profile;

use crate::{Cli, output};

/// Print a script for a shell's completion
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cltape completions bash > ~/.local/share/bash-completion/completions/cltape
  cltape completions zsh > ~/.zfunc/_cltape
  cltape completions fish > ~/.config/fish/completions/cltape.fish
  cltape completions powershell | Out-String | Invoke-Expression")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // clap takes only names that last as long as the program.
    let profiles: Vec<_> = profile::built_in().into_iter().map(|card| &*card.name.leak()).collect();
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut offered(&profiles), "cltape", &mut script);
    Ok(output::print(mend(String::from_utf8(script)?, args.shell, &profiles))?)
}

/// The command line without its hidden commands, which the generators would offer.
fn offered(profiles: &[&'static str]) -> Command {
    let whole = Cli::command();
    let visible = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    Command::new("cltape")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(visible.map(|command| command.mut_args(|arg| with_suggestions(arg, profiles))))
}

/// These arguments take more than their suggestions, so the real parser cannot list them.
fn with_suggestions(arg: Arg, profiles: &[&'static str]) -> Arg {
    let rules = RULES.iter().map(|rule| rule.name);
    let words = match arg.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
        Some("RULE") => rules.collect(),
        Some("WHAT") => ["failure", "mismatch"].into_iter().chain(rules).collect(),
        Some("PROFILE") => profiles.to_vec(),
        Some("DEVICE") => vec!["cpu", "gpu"],
        Some("PROGRAM") => return arg.value_hint(ValueHint::CommandWithArguments),
        Some("DIR") => return arg.value_hint(ValueHint::DirPath),
        _ => return arg,
    };
    arg.value_parser(PossibleValuesParser::new(words))
}

/// Adds what clap cannot say: that a profile may also be a file, and to fish, a positional value.
fn mend(script: String, shell: Shell, profiles: &[&str]) -> String {
    const EXPLAINING: &str = "__fish_seen_subcommand_from explain";
    let names = profiles.join(" ");
    match shell {
        Shell::Zsh => {
            script.replace(&format!("({names})"), &format!("{{compadd {names}; _files}}"))
        }
        Shell::Fish => {
            let list = format!("-a \"{}\\t''", profiles[0]);
            let rules = RULES.iter().map(|rule| rule.name).collect::<Vec<_>>().join(" ");
            script.replace(&format!("-f {list}"), &format!("-F {list}"))
                + &format!("complete -c cltape -n '{EXPLAINING}' -f -a '{rules}'\n")
        }
        // Bash turns to files where no word fits, and the others complete no values.
        _ => script,
    }
}
