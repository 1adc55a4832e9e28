//! A report as one web page, which needs no other file, no network and no script.
//!
//! `maud` escapes every text that it is given. Only the style sheet, the script and the rules' own
//! explanations pass it unescaped, and the page's policy admits no other style or script.

mod buffers;
mod chart;
mod findings;
mod kernels;
mod machine;
mod memory;
mod queues;
mod time;
mod title;
mod words;

use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use cltape_format::facts::End;
use cltape_model::privacy::Privacy;
use cltape_model::residency::{PoolId, ProcessId};
use cltape_model::text::{Count, Printable};
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use self::words::Nanos;
use crate::text::place;
use crate::{AnalysisReport, RunHistory, Site};

const STYLE: &str = include_str!("report.css");
const SCRIPT: &str = include_str!("report.js");

/// What every part of the page draws on.
#[derive(Clone, Copy)]
struct Page<'a> {
    report: &'a AnalysisReport,
    history: &'a RunHistory,
}

/// The page for a report, and for the history that the same analysis filled.
pub fn html(report: &AnalysisReport, history: &RunHistory) -> String {
    let page = Page { report, history };
    let sections = [
        ("findings", "Findings", findings::section(page)),
        ("time", "Time", time::section(page)),
        ("memory", "Memory", memory::section(page)),
        ("queues", "Queues", queues::section(page)),
        ("buffers", "Buffers", buffers::section(page)),
        ("kernels", "Kernels", kernels::section(page)),
        ("devices", "Devices", machine::devices(page)),
        ("processes", "Processes", machine::processes(page)),
    ];
    let body = html! {
        nav aria-label="Sections" {
            b { "cltape" }
            div { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
        }
        main data-duration=(page.duration()) {
            (page.header())
            @for (id, title, content) in &sections {
                section id=(id) { h2 { (title) } (content) }
            }
        }
        footer { "Written by cltape " (env!("CARGO_PKG_VERSION")) "." }
    };
    let body = hide_personal(&body.0, &report.privacy);
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy());
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (Printable(&report.privacy.hide(page.title()))) " – cltape report" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (PreEscaped(spell_out_controls(&body)))
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    document.0 + "\n"
}

fn policy() -> String {
    // A browser hashes the text after it has normalized the line ends.
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text.replace("\r\n", "\n")));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; base-uri 'none'; \
         form-action 'none'",
        hash(STYLE),
        hash(SCRIPT)
    )
}

/// One pass over all text between tags, so that no section can forget it. The report's own texts,
/// some of which stand in attributes, have had theirs.
fn hide_personal(markup: &str, privacy: &Privacy) -> String {
    let pieces = markup.split_inclusive('>').map(|piece| {
        let (text, tag) = piece.split_at(piece.find('<').unwrap_or(piece.len()));
        privacy.hide(text) + tag
    });
    pieces.collect()
}

/// Control characters would hide or reorder text in a browser, as in a terminal. Markup has none
/// but line breaks and tabs, so one pass over it serves every text.
fn spell_out_controls(markup: &str) -> String {
    markup.lines().map(|line| line.split('\t').map(Printable).format("\t")).join("\n")
}

impl<'a> Page<'a> {
    fn header(self) -> Markup {
        let Self { report, history } = self;
        let started = UNIX_EPOCH + Duration::from_nanos(history.started);
        let started = humantime::format_rfc3339_seconds(started).to_string();
        let verdict = report.worst().map(|severity| severity.to_string());
        let otherwise = if report.complete { "clean" } else { "note" };
        html! {
            header {
                h1 { (self.title()) }
                (self.ending())
                p .verdict .(verdict.as_deref().unwrap_or(otherwise)) {
                    (words::prose(&words::capitalized(&report.summary)))
                }
                ul .meta {
                    @for trace in &report.traces { li { code { (trace.path) } } }
                    li { (started.replace('T', " ").replace('Z', " UTC")) }
                }
            }
        }
    }

    /// How the run ended: the processes that failed, or else the first.
    fn ending(self) -> Markup {
        const SHOWN: usize = 3;
        let processes = &self.history.processes;
        let has_failed =
            |end: End| end.signal.is_some() || end.timed_out || end.exit_code.unwrap_or(0) != 0;
        let failed: Vec<_> = processes.iter().filter(|(_, it)| has_failed(it.end)).collect();
        let is_plural = processes.len() > 1;
        html! {
            p .ending {
                "Ran for " b { (Nanos(self.history.duration)) } ". "
                @for &(&id, process) in failed.iter().take(SHOWN) {
                    span .over {
                        @if is_plural { (words::capitalized(&self.process(id))) } @else { "It" }
                        " " (process.end) "."
                    } " "
                }
                @if let Some(more @ 1..) = failed.len().checked_sub(SHOWN) {
                    (Count(more as u64, "more process")) " failed."
                }
                @if failed.is_empty() {
                    @match processes.values().map(|it| it.end).all_equal_value() {
                        Ok(end) => { @if is_plural { "Each process " } @else { "It " } (end) "." }
                        Err(_) => { "No process is known to have failed." }
                    }
                }
            }
        }
    }

    /// The name of the first process's program.
    fn title(self) -> &'a str {
        let first = self.history.processes.keys().next().and_then(|&id| self.program(id));
        first.or(self.report.traces.first().map(|trace| &*trace.path)).unwrap_or_default()
    }

    /// The length of the time axis.
    fn duration(self) -> u64 {
        self.history.duration.max(1)
    }

    fn program(self, id: ProcessId) -> Option<&'a str> {
        title::program_name(&self.history.processes.get(&id)?.facts)
    }

    /// `process 2`, with its trace where there are several.
    fn process(self, id: ProcessId) -> String {
        match self.report.traces.get(id.trace) {
            Some(trace) if self.report.traces.len() > 1 => {
                format!("process {} of {}", id.number, trace.path)
            }
            _ => format!("process {}", id.number),
        }
    }

    /// `device 1`, by the number that it has in the first trace to use it.
    fn device(self, pool: PoolId) -> String {
        format!("device {}", self.history.pools[&pool].device.id)
    }

    /// A call's number, which leads to its moment in the charts.
    fn call(self, site: &Site) -> Markup {
        html! {
            a .call href="#memory" data-time=(self.history.time_of(site)) {
                (words::prose(&place(self.report, site)))
            }
        }
    }
}
