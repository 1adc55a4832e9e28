//! The findings, and what was not checked.

use std::collections::HashMap;

use cltape_model::text::{Count, Grouped, Size};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::Page;
use super::words::{capitalized, number_cell, prose, table};
use crate::{AnalysisReport, Finding, Fit, Quote, Rule};

pub(super) fn section(page: Page) -> Markup {
    let report = page.report;
    let numbered = || report.findings.iter().enumerate().map(|(index, found)| (index + 1, found));
    let firsts = numbered().rev().map(|(number, finding)| (finding.rule, number)).collect();
    html! {
        @for (number, finding) in numbered() { (article(page, number, finding, &firsts)) }
        @if !report.not_checked.is_empty() {
            aside .gaps {
                h3 { "Not checked" }
                ul {
                    @for gap in &report.not_checked {
                        li {
                            @if let Some(rule) = gap.rule { code { (rule) } ": " }
                            (prose(&gap.message))
                        }
                    }
                }
            }
        }
        (silent_rules(report))
        @if !report.profiles.is_empty() {
            @let headings = ["Profile", "Device", "#Memory", "Verdict"];
            (table("Other cards", &headings, &fits(&report.profiles)))
        }
    }
}

/// The rules that were applied in full, and found nothing.
fn silent_rules(report: &AnalysisReport) -> Markup {
    let is_silent = |rule: &&&str| {
        !report.findings.iter().any(|finding| finding.rule == **rule)
            && !report.not_checked.iter().any(|gap| gap.rule == Some(**rule))
    };
    let silent: Vec<_> = report.rules.iter().filter(is_silent).collect();
    let noun = if silent.len() < report.rules.len() { "other rule" } else { "rule" };
    let is_partial = report.not_checked.iter().any(|gap| gap.rule.is_none());
    html! {
        @if !silent.is_empty() {
            details .rules {
                summary {
                    (Count(silent.len() as u64, noun)) " found nothing"
                    @if is_partial { " in the part of the run that could be checked" }
                }
                p { @for rule in silent { code { (rule) } " " } }
            }
        }
    }
}

fn fits(fits: &[Fit]) -> Markup {
    html! {
        @for fit in fits {
            tr {
                td { code { (fit.profile) } }
                td { (fit.device) }
                (number_cell(fit.memory, Size))
                td .name {
                    @if let Some(obstacle) = fit.obstacle.as_ref().filter(|_| fit.fits == Some(false)) {
                        code .over { (obstacle.rule) } " " (prose(&obstacle.message))
                        @for rule in &fit.warnings { "; warning[" (rule) "]" }
                    } @else {
                        (prose(&fit.verdict))
                    }
                }
            }
        }
    }
}

/// `firsts` has the number of each rule's first finding.
fn article(page: Page, number: usize, finding: &Finding, firsts: &HashMap<&str, usize>) -> Markup {
    let cause = finding.cause.and_then(|rule| firsts.get_key_value(rule));
    html! {
        article .finding .(finding.severity.to_string()) id={ "finding-" (number) } {
            p .kind {
                b { (finding.severity.to_string()) }
                code { (finding.rule) }
                @if finding.count > 1 { span { (Grouped(finding.count)) " times" } }
                @if let Some((rule, first)) = cause {
                    a href={ "#finding-" (first) } { "follows from " (rule) }
                }
            }
            h3 { (prose(&capitalized(&finding.message))) }
            @for quote in finding.quotes() { (source(quote)) }
            dl {
                @for site in &finding.sites {
                    dt { (page.call(site)) }
                    dd title=[site.host.as_ref().and_then(|host| host.file.as_ref())] {
                        (prose(&site.to_string()))
                    }
                }
                @if !finding.figures.is_empty() {
                    dt { "bytes" }
                    dd .figures {
                        @for figure in &finding.figures {
                            span {
                                (figure.name) " " b { (Grouped(figure.bytes)) } " "
                                small { (figure.standing.to_string()) }
                            }
                        }
                    }
                }
                @for note in &finding.notes { dt { "note" } dd { (prose(note)) } }
                @if let Some(help) = &finding.help {
                    dt .help { "help" }
                    dd { (prose(help)) }
                }
            }
            // Once for each rule, since a run may break one many times.
            @if firsts.get(finding.rule) == Some(&number)
                && let Ok(rule) = Rule::named(finding.rule)
            {
                details {
                    summary { "About " code { (rule.name) } }
                    div .explanation { (explanation(rule)) }
                }
            }
        }
    }
}

fn source(quote: &Quote) -> Markup {
    let [before, name, after] = quote.parts();
    html! {
        figure .quote {
            pre { span .gutter { (quote.line) } code { (before) mark { (name) } (after) } }
            figcaption { code { (quote.file) ":" (quote.line) } " " (prose(&quote.label)) }
        }
    }
}

/// Its links lead to other pages of the manual, so only their text is kept.
fn explanation(rule: &Rule) -> Markup {
    let events = Parser::new_ext(rule.explanation, Options::ENABLE_TABLES).filter(|event| {
        !matches!(event, Event::Start(Tag::Link { .. }) | Event::End(TagEnd::Link))
    });
    let mut markup = String::new();
    pulldown_cmark::html::push_html(&mut markup, events);
    PreEscaped(markup)
}
