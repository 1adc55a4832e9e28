//! A report for the terminal, in the manner of a compiler's diagnostics.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Message, Renderer, Snippet};
use cltape_model::text::{Grouped, Printable, wrap};

use crate::{AnalysisReport, Figure, Finding, Quote, Severity, Site, fit, memory};

const WIDTH: usize = 100;
/// The most that stands before a line's label: a margin for line numbers, and `= `.
const MARGIN: usize = 6;
/// Less memory than this is nobody's problem.
const WORTH_A_TABLE: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Coloured,
}

/// Displays a report. Every text passes through [`Printable`] here.
#[derive(Debug, Clone, Copy)]
pub struct TextReport<'a>(pub &'a AnalysisReport, pub Style);

impl fmt::Display for TextReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(report, style) = *self;
        let renderer = match style {
            Style::Plain => Renderer::plain(),
            Style::Coloured => Renderer::styled(),
        };
        for finding in &report.findings {
            writeln!(f, "{}\n", renderer.render(&[diagnostic(report, finding)]))?;
        }
        if !report.skips_calls && report.memory.iter().any(|device| device.asked >= WORTH_A_TABLE) {
            memory::write_table(f, &report.memory)?;
            if report.are_calls_right() {
                writeln!(f, "the calls are right: they put the data where it is computed on")?;
            }
            writeln!(f)?;
        }
        for gap in &report.not_checked {
            let rule = gap.rule.map(|rule| format!("[{rule}]")).unwrap_or_default();
            let text = wrap(&format!("not checked{rule}: {}", gap.message), WIDTH - 2, "");
            writeln!(f, "{}", text.replace('\n', "\n  "))?;
        }
        writeln!(f, "{}", report.summary)?;
        if !report.profiles.is_empty() {
            writeln!(f)?;
            fit::write_table(f, report)?;
        }
        Ok(())
    }
}

fn diagnostic<'a>(report: &AnalysisReport, finding: &'a Finding) -> Group<'a> {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let mut title = printable(&finding.message);
    if finding.count > 1 {
        title += &format!(" ({} times)", Grouped(finding.count));
    }
    let figures: Vec<_> = finding.figures.iter().map(figure).collect();
    Group::with_title(level.primary_title(title).id(finding.rule))
        .elements(finding.quotes().map(snippet))
        .elements(finding.sites.iter().map(|site| line(place(report, site), &site.to_string())))
        .elements((!figures.is_empty()).then(|| line("bytes".into(), &figures.join("; "))))
        .elements(finding.notes.iter().map(|note| line("note".into(), note)))
        .elements(finding.help.iter().map(|help| line("help".into(), help)))
}

fn snippet(quote: &Quote) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
    let [before, name, after] = quote.parts().map(|part| printable(&part.replace('\t', "    ")));
    let underlined = AnnotationKind::Primary.span(before.len()..before.len() + name.len());
    Snippet::source(before + &name + &after)
        .path(printable(&quote.file))
        .line_start(quote.line as usize)
        .annotation(underlined.label(printable(&quote.label)))
}

pub(crate) fn place(report: &AnalysisReport, site: &Site) -> String {
    let call = match report.traces.get(site.trace) {
        Some(trace) if report.traces.len() > 1 => format!("call {} of {}", site.call, trace.path),
        _ => format!("call {}", site.call),
    };
    printable(&match (site.launch, &site.argument) {
        (Some(launch), _) => format!("launch {launch}, {call}"),
        (None, Some(argument)) => format!("`{argument}`, {call}"),
        (None, None) => call,
    })
}

pub(crate) fn figure(figure: &Figure) -> String {
    format!("{} {} ({})", figure.name, Grouped(figure.bytes), figure.standing)
}

fn line(label: String, text: &str) -> Message<'static> {
    let room = WIDTH.saturating_sub(MARGIN + label.len() + ": ".len()).max(WIDTH / 2);
    Level::NOTE.with_name(label).message(wrap(text, room, ""))
}

fn printable(text: &str) -> String {
    Printable(text).to_string()
}
