//! Completions in the shells that they are for, and the manual pages through `man`'s formatter.

use std::fs;

use crate::support::{Bench, Run};

/// Each prints what its shell offers at the end of `$LINE`, one to a line.
const SHELLS: [(&str, &str); 3] = [
    ("bash", include_str!("completions/offer.bash")),
    ("fish", include_str!("completions/offer.fish")),
    ("zsh", include_str!("completions/offer.zsh")),
];

/// The commands that `--help` lists.
fn commands(bench: &Bench) -> Vec<String> {
    let help = bench.run("cltape --help").expect(0).stdout;
    let listed = help.lines().take_while(|line| *line != "Options:");
    let rows = listed.filter(|line| line.starts_with("  "));
    let mut names: Vec<_> = rows.map(|row| row.split_whitespace().next().unwrap().into()).collect();
    names.sort();
    names
}

#[test]
fn shells_offer_the_listed_commands_and_their_values() {
    for (shell, driver) in SHELLS {
        let bench = Bench::on(&[]);
        let script = bench.run(&format!("cltape completions {shell}")).expect(0).stdout;
        fs::write(bench.path("_cltape"), script).unwrap();
        fs::write(bench.path("their-clinfo.txt"), "").unwrap();
        let offered = |line: &str| {
            let mut command = bench.command(&format!("{shell} -c"));
            let ran = command.arg(driver).env("LINE", line).env("HOME", bench.path("")).run();
            let stdout = ran.expect(0).stdout;
            let words = stdout.lines().filter_map(|row| row.split_whitespace().next());
            let mut words: Vec<_> = words.map(|word| word.replace('=', "")).collect();
            words.retain(|word| line.ends_with("--fa") || !word.starts_with('-'));
            words.sort();
            words.dedup();
            words
        };
        assert_eq!(offered("cltape "), commands(&bench), "in {shell}");
        assert_eq!(offered("cltape check --fa"), ["--fail-on"], "in {shell}");
        assert_eq!(offered("cltape analyze --allow priv"), ["private-array"], "in {shell}");
        assert_eq!(offered("cltape explain overs"), ["oversubscription"], "in {shell}");
        assert_eq!(offered("cltape replay --emulate rtx20"), ["rtx2080ti"], "in {shell}");
        assert_eq!(offered("cltape analyze --profile their"), ["their-clinfo.txt"], "in {shell}");
    }
}

#[test]
fn an_unknown_shell_is_refused_with_the_known_ones() {
    Bench::on(&[]).run("cltape completions csh").expect(2).remarks("powershell");
}

#[test]
fn each_listed_command_has_a_manual_page() {
    let bench = Bench::on(&[]);
    bench.run("cltape manual-pages man/man1").expect(0);
    let commands = commands(&bench).into_iter().filter(|command| command != "help");
    let pages: Vec<_> = commands.map(|command| format!("cltape-{command}")).collect();
    assert_eq!(fs::read_dir(bench.path("man/man1")).unwrap().count(), pages.len() + 1);

    let read = |page: &str| {
        let ran = bench.run(&format!("groff -man -ww -Tascii -P-cbou man/man1/{page}.1")).expect(0);
        assert_eq!(ran.stderr, "", "in {page}");
        ran.prints("\nSYNOPSIS\n").prints("\nEXIT STATUS\n").prints("\nEXAMPLES\n       ")
    };
    for page in &pages {
        read(page).prints(&page.replacen('-', " ", 1));
    }
    pages.iter().fold(read("cltape"), |ran, page| ran.prints(&format!("{page}(1)")));
    read("cltape-record").prints("--no-data").prints("124").prints("XDG_CACHE_HOME");
}
