//! What the charts share: the time axis, and the calls that are marked on it.
//!
//! A plot has two layers. Shapes are drawn in a box of [`WIDTH`] units that stretches with the
//! window, and that the script narrows to zoom. Text is placed by percentages, to keep its shape.

use cltape_format::api::names;
use cltape_model::residency::PoolId;
use itertools::Itertools;
use maud::{Markup, html};

use super::Page;
use super::words::prose;
use crate::Site;
use crate::text::place;

pub const WIDTH: f64 = 1000.0;
const TICKS: u64 = 8;

/// A call that failed, or that a finding cites.
pub struct Mark<'a> {
    pub site: &'a Site,
    /// The devices that a failed call was meant for; none where any may be concerned.
    pub pools: &'a [PoolId],
    pub is_failure: bool,
    pub is_cited: bool,
}

/// The most telling first.
pub fn marks(page: Page<'_>) -> Vec<Mark<'_>> {
    const CITED: usize = 24;
    let failures = &page.history.failures;
    let cited = page.report.findings.iter().flat_map(|finding| &finding.sites).take(CITED);
    let cited = cited.map(|site| (site, true));
    let all = cited.chain(failures.iter().map(|failure| (&failure.site, false)));
    let marks = all.unique_by(|(site, _)| site.key()).map(|(site, is_cited)| {
        let failure = failures.iter().find(|failure| failure.site.key() == site.key());
        let pools = failure.map_or(&[][..], |failure| &failure.pools);
        Mark { site, pools, is_failure: failure.is_some() || site.error.is_some(), is_cited }
    });
    marks.sorted_by_key(|mark| (!mark.is_cited, !mark.is_failure)).collect()
}

impl Mark<'_> {
    fn describe(&self, page: Page) -> String {
        let site = self.site;
        let what = match site.code() {
            Some(code) => format!("returns {}", names::status(code)),
            None if site.error.is_some() => "returns null".to_owned(),
            None if self.is_failure => "never returns".to_owned(),
            None => site.role.clone(),
        };
        format!("{}: {} {what}", place(page.report, site), site.function)
    }

    /// A line through the plot, with the call's number above it if `is_labelled`.
    pub fn draw(&self, page: Page, is_labelled: bool) -> Markup {
        let time = page.history.time_of(self.site);
        let is_late = time > page.duration() / 2;
        html! {
            svg .mark .failure[self.is_failure] x=(percent(page, time)) data-time=(time) {
                title { (self.describe(page)) }
                line y2="100%" {}
                @if is_labelled {
                    path d="M-4 -7h8l-4 7z" {}
                    text .late[is_late] x=(if is_late { -8 } else { 8 }) y="-4" {
                        "call " (self.site.call)
                    }
                }
            }
        }
    }

    /// Its entry in a legend.
    pub fn key(&self, page: Page) -> Markup {
        html! { li { i .swatch .mark .failure[self.is_failure] {} (prose(&self.describe(page))) } }
    }
}

/// Draws marks, and labels each that is far enough from those labelled before it.
pub fn draw_labelled(page: Page, marks: &[&Mark]) -> Markup {
    let mut labelled: Vec<u64> = Vec::new();
    let drawn = marks.iter().map(|mark| {
        let time = page.history.time_of(mark.site);
        let has_room = labelled.iter().all(|other| other.abs_diff(time) > page.duration() / 3);
        labelled.extend(has_room.then_some(time));
        mark.draw(page, has_room)
    });
    html! { @for mark in drawn { (mark) } }
}

/// A time, in the units of a plot's box.
pub fn x(page: Page, time: u64) -> f64 {
    rounded(time as f64 / page.duration() as f64 * WIDTH, 4)
}

pub fn rounded(number: f64, decimals: i32) -> f64 {
    (number * 10_f64.powi(decimals)).round() / 10_f64.powi(decimals)
}

fn percent(page: Page, time: u64) -> String {
    format!("{:.3}%", time as f64 / page.duration() as f64 * 100.0)
}

/// The two layers of a plot, in a box of `height` units.
pub fn layers(height: usize, shapes: &Markup, overlay: &Markup) -> Markup {
    html! {
        svg .shapes viewBox={ "0 0 " (WIDTH) " " (height) } preserveAspectRatio="none" { (shapes) }
        svg .overlay { (overlay) }
    }
}

pub fn time_axis(page: Page) -> Markup {
    let least = page.duration().div_ceil(TICKS);
    let power = 10_u64.pow(least.ilog10());
    let step = [1, 2, 5].map(|factor| factor * power).into_iter().find(|&step| step >= least);
    let step = step.unwrap_or(power * 10);
    let decimals = 9_usize.saturating_sub(step.ilog10() as usize);
    html! {
        svg .axis aria-hidden="true" {
            @for time in (0..=page.duration() / step).map(|tick| tick * step) {
                svg x=(percent(page, time)) {
                    line y2="4" {}
                    text y="16" { (format!("{:.decimals$} s", time as f64 / 1e9)) }
                }
            }
        }
    }
}
