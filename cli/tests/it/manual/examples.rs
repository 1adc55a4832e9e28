//! Runs the pages' examples as a reader would: in order, in a shell, in one folder.
//!
//! A `console` block shows commands after `$ `, each with all that it prints. There `…` stands for
//! any text, or on a line of its own for any lines. In a script or a message, the lines that run
//! `cltape` must succeed.

use std::fs;
use std::os::unix::fs::symlink;

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::parse;
use crate::support::{Bench, Driver, Ran, Run, programs, repository};

/// Someone at a shell, in a checkout in which `make -C kernels` has run.
struct Reader {
    bench: Bench,
    /// What `$?` gives.
    status: i32,
}

impl Reader {
    fn on(drivers: &[Driver<'_>]) -> Self {
        let bench = Bench::on(drivers);
        fs::create_dir(bench.path("target")).unwrap();
        symlink(programs(), bench.path("target/kernels")).unwrap();
        symlink(repository().join("traces"), bench.path("traces")).unwrap();
        symlink(repository().join("kernels"), bench.path("kernels")).unwrap();
        fs::write(bench.path("my-program"), "#!/bin/sh\nexec unwritten blank-argument\n").unwrap();
        bench.run("chmod +x my-program").expect(0);
        Self { bench, status: 0 }
    }

    /// With a CPU and a GPU, a trace of `my-program`, which draws a warning, and a `clinfo`.
    fn with_a_trace() -> Self {
        let reader = Self::on(&[Driver::Card, Driver::Rusticl]);
        let bench = &reader.bench;
        bench.record("run.cltape", "./my-program");
        fs::write(bench.path("their-clinfo.txt"), bench.run("clinfo").expect(0).stdout).unwrap();
        reader
    }

    fn follow(&mut self, page: &str) {
        let mut followed = 0;
        for pair in parse(&repository().join(page)).windows(2) {
            if let [
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))),
                Event::Text(text),
            ] = pair
            {
                followed += match &**language {
                    "console" => self.follow_session(text),
                    "sh" | "yaml" | "markdown" => self.follow_script(text),
                    _ => 0,
                };
            }
        }
        assert!(followed > 0, "{page} has no example");
    }

    /// Returns the number of commands.
    fn follow_session(&mut self, text: &str) -> usize {
        let lines: Vec<_> = text.lines().collect();
        let steps: Vec<_> = lines.chunk_by(|_, next| !next.starts_with("$ ")).collect();
        for step in &steps {
            let (command, shown) = (step[0].strip_prefix("$ ").expect("a command"), &step[1..]);
            let ran = self.enter(command);
            let printed: Vec<_> = ran.stdout.lines().map(str::trim_end).collect();
            assert!(fits(shown, &printed), "the manual shows\n{}\nfor {ran}", shown.join("\n"));
        }
        steps.len()
    }

    fn follow_script(&mut self, text: &str) -> usize {
        let lines =
            text.lines().map(|line| line.split_once("run: ").map_or(line, |it| it.1).trim());
        let commands = lines.filter(|line| {
            ["cltape ", "oclgrind "].iter().any(|it| line.starts_with(it))
                || line.contains("(cltape ")
        });
        commands.map(|command| self.enter(command).expect(0)).count()
    }

    fn enter(&mut self, command: &str) -> Ran {
        let script = format!("exec 2>&1; (exit {}); {command}", self.status);
        let ran = self.bench.command("sh -c").arg(script).run();
        self.status = ran.status;
        ran
    }
}

fn fits(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        (["…", rest @ ..], _) => {
            (0..=printed.len()).any(|skipped| fits(rest, &printed[skipped..]))
        }
        ([line, rest @ ..], [real, more @ ..]) => line_fits(line, real) && fits(rest, more),
        _ => shown.is_empty() && printed.is_empty(),
    }
}

fn line_fits(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return shown == printed };
    let Some(more) = printed.strip_prefix(start) else { return false };
    (0..=more.len()).filter_map(|skipped| more.get(skipped..)).any(|end| line_fits(rest, end))
}

#[test]
fn only_an_ellipsis_lets_output_differ() {
    assert!(fits(&["a … c", "…", "d"], &["a b c", "x", "y", "d"]));
    assert!(!fits(&["a … c"], &["a b", "c"]));
    assert!(!fits(&["a"], &["a", "b"]));
    assert!(!fits(&["…", "b", "…"], &["a", "ab"]));
}

#[test]
fn the_readme() {
    Reader::with_a_trace().follow("README.md");
}

/// These would run the tests within a test.
#[test]
fn the_readmes_make_commands_have_recipes() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let targets = readme.lines().filter_map(|line| line.strip_prefix("make ")?.split(' ').next());
    let targets: Vec<_> = targets.collect();
    assert!(targets.contains(&"test"));
    let mut make = Bench::on(&[]).command("make --dry-run");
    make.args(targets).current_dir(repository()).run().expect(0).prints("test --workspace");
}

#[test]
fn the_guides_to_crashes_and_memory() {
    Reader::on(&[Driver::Pocl]).follow("docs/guides/crashes.md");
    Reader::on(&[Driver::Pocl]).follow("docs/guides/memory.md");
}

#[test]
fn the_guide_to_wrong_results() {
    Reader::on(&[Driver::Pocl]).follow("docs/guides/wrong-results.md");
}

#[test]
fn the_other_guides() {
    for page in ["other-cards", "speed", "long-runs", "ci"] {
        Reader::with_a_trace().follow(&format!("docs/guides/{page}.md"));
    }
}

#[test]
fn the_pages_on_each_command() {
    let mut reader = Reader::with_a_trace();
    for page in [
        "recording",
        "analyzing",
        "reports",
        "profiles",
        "emulation",
        "replay",
        "reduce",
        "redact",
        "export",
    ] {
        reader.follow(&format!("docs/reference/{page}.md"));
    }
}
