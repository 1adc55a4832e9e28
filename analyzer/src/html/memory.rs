//! Each device's memory over time.

use std::collections::BTreeSet;
use std::fmt::Write;

use cltape_model::residency::ProcessId;
use cltape_model::text::{Count, Size};
use maud::{Markup, html};

use super::Page;
use super::chart::{self, Mark, WIDTH, rounded};
use super::words::{Nanos, capitalized};
use crate::history::curve::Curve;
use crate::history::gauges::{GaugeTarget, Gauges};
use crate::history::memory::{DeviceHistory, OWN_BANDS};
use crate::run::total;

const HEIGHT: usize = 1000;
/// A line that is more times the peak than this would flatten the chart, and is only named.
const IN_VIEW: u64 = 4;
const MARKS_LISTED: usize = 4;

pub(super) fn section(page: Page) -> Markup {
    let history = page.history;
    // What was measured on the recorded devices says nothing of a profile's.
    let measured = Some(&history.gauges).filter(|_| page.report.profile.is_none());
    let asked = history.memory.keys().map(|&pool| GaugeTarget::Device(pool));
    let places: BTreeSet<_> =
        asked.chain(measured.into_iter().flat_map(|m| m.keys().cloned())).collect();
    if places.is_empty() {
        return html! { p .lead { "No memory was placed on any device." } };
    }
    let (marks, unasked, unmeasured) =
        (chart::marks(page), DeviceHistory::default(), Gauges::default());
    let charts = places.iter().map(|place| {
        let memory = match place {
            GaugeTarget::Device(pool) => history.memory.get(pool),
            GaugeTarget::Unseen(_) => None,
        };
        let gauges = measured.and_then(|measured| measured.get(place)).unwrap_or(&unmeasured);
        Chart { page, place, memory: memory.unwrap_or(&unasked), gauges }
    });
    let unmarked = history.failure_count - history.failures.len() as u64;
    html! {
        p .lead {
            "Estimated memory use. "
            @if history.failure_count > 0 { "A refused allocation shows as a spike. " }
            @match measured {
                None => { "Against a profile, nothing is measured." }
                Some(measured) if measured.is_empty() => { "Real use was not measured." }
                Some(_) => {}
            }
            @if page.report.are_calls_right() {
                " The calls are right: they put the data where it is computed on."
            }
            @if unmarked > 0 { " Not marked: " (Count(unmarked, "later failure")) "." }
        }
        @for chart in charts { (chart.draw(&marks)) }
    }
}

struct Chart<'a> {
    page: Page<'a>,
    place: &'a GaugeTarget,
    memory: &'a DeviceHistory,
    gauges: &'a Gauges,
}

/// One of a chart's areas or lines.
struct ChartSeries {
    name: String,
    remark: String,
    class: String,
    points: Vec<(u64, u64)>,
}

/// From bytes to the height of a plot.
#[derive(Clone, Copy)]
struct Scale {
    top: u64,
}

impl Scale {
    fn y(self, bytes: u64) -> f64 {
        rounded((1.0 - bytes as f64 / self.top as f64) * HEIGHT as f64, 0)
    }

    fn percent(self, bytes: u64) -> String {
        format!("{}%", self.y(bytes) * 100.0 / HEIGHT as f64)
    }

    fn ticks(self) -> impl Iterator<Item = u64> {
        let step = self.top.div_ceil(6).next_power_of_two();
        (0..=self.top / step).map(move |tick| tick * step)
    }
}

impl Chart<'_> {
    fn draw(&self, marks: &[Mark]) -> Markup {
        let (page, (name, product, limit)) = (self.page, self.device());
        let (bands, lines, peak) = (self.bands(), self.lines(), self.memory.asked.peak());
        let measured = lines.iter().flat_map(|line| &line.points).map(|&(_, bytes)| bytes);
        let highest = measured.fold(peak, u64::max);
        let shown_limit = limit.filter(|limit| limit / IN_VIEW <= highest);
        let highest = highest.max(shown_limit.unwrap_or(0));
        let scale = Scale { top: highest.saturating_add(highest / 12).max(1) };
        let marks: Vec<_> = marks.iter().filter(|mark| self.concerns(mark)).collect();
        let overlay = html! {
            @for bytes in scale.ticks() {
                svg .tick y=(scale.percent(bytes)) {
                    line x2="100%" {}
                    text x="-8" y="4" { (Size(bytes)) }
                }
            }
            @if let Some(limit) = shown_limit {
                svg .limit y=(scale.percent(limit)) {
                    line x2="100%" {}
                    text x="6" y="-5" { "device memory, " (Size(limit)) }
                }
            }
            (chart::draw_labelled(page, &marks))
        };
        let figures: Vec<_> = bands.iter().chain(&lines).map(|s| (&s.name, &s.points)).collect();
        html! {
            figure .chart {
                figcaption {
                    h3 { (name) " " span { (product) } }
                    p .over[limit.is_some_and(|limit| peak > limit)] {
                        "predicted " b { (Size(peak)) }
                        @if let Some(limit) = limit { " of " (Size(limit)) }
                        " at the peak"
                    }
                }
                div .plot .memory role="img" aria-label={ (name) ": memory over time" }
                    data-series=(serde_json::json!(figures))
                {
                    (chart::layers(HEIGHT, &self.shapes(scale, &bands, &lines), &overlay))
                }
                (chart::time_axis(page))
                ul .legend {
                    @for ChartSeries { name, remark, class, .. } in bands.iter().chain(&lines) {
                        li { i .swatch .(class) {} (name) " " small { (remark) } }
                    }
                    @for mark in marks.iter().take(MARKS_LISTED) { (mark.key(page)) }
                }
                @if let Some(slot) = self.resolution() {
                    p .folded {
                        "Folded: each " (Nanos(slot)) " keeps its lowest, highest and last level. "
                        "Peaks are exact."
                    }
                }
            }
        }
    }

    fn shapes(&self, scale: Scale, bands: &[ChartSeries], lines: &[ChartSeries]) -> Markup {
        let (page, asked) = (self.page, self.memory.asked.points());
        let up_to = |band| asked.iter().map(move |(t, l)| (*t, total(l[..=band].iter().copied())));
        html! {
            // Each area reaches the floor, and the lower ones cover the higher.
            @for (band, ChartSeries { class, .. }) in bands.iter().enumerate().rev() {
                path .area .(class) d={ (steps(page, scale, up_to(band))) "V" (HEIGHT) } {}
            }
            path .total d=(steps(page, scale, asked.iter().map(|(t, l)| (*t, total(*l))))) {}
            @for line in lines.iter().filter(|line| !line.points.is_empty()) {
                path .(line.class) d=(steps(page, scale, line.points.iter().copied())) {}
            }
        }
    }

    /// What the page calls it, what its maker does, and its memory.
    fn device(&self) -> (String, &str, Option<u64>) {
        match self.place {
            GaugeTarget::Device(pool) => {
                let device = &self.page.history.pools[pool].device;
                (capitalized(&self.page.device(*pool)), device.info.name(), device.memory)
            }
            GaugeTarget::Unseen(card) => {
                ("A card that the program never saw".to_owned(), &card.name, self.gauges.capacity)
            }
        }
    }

    fn concerns(&self, mark: &Mark) -> bool {
        match (mark.pools, self.place) {
            ([], _) => self.memory.holders.contains_key(&mark.site.process_id()),
            (pools, GaugeTarget::Device(pool)) => pools.contains(pool),
            (_, GaugeTarget::Unseen(_)) => false,
        }
    }

    fn bands(&self) -> Vec<ChartSeries> {
        let GaugeTarget::Device(pool) = *self.place else { return Vec::new() };
        let peak = |id: &ProcessId| self.page.history.pools[&pool].share_of(*id).predicted.peak();
        let (mut own, others): (Vec<_>, Vec<_>) =
            self.memory.holders.iter().partition(|&(_, &band)| band < OWN_BANDS);
        own.sort_by_key(|&(_, band)| band);
        let own = own.iter().map(|&(id, _)| {
            let measured = self.gauges.peaks.get(id).map(|&b| format!(", measured {}", Size(b)));
            let remark = match self.memory.holders.len() {
                // Its peaks are those of the chart.
                1 => String::new(),
                _ => format!("peak {}{}", Size(peak(id)), measured.unwrap_or_default()),
            };
            (self.page.process(*id), remark)
        });
        let rest = others.iter().map(|(id, _)| peak(id)).max().map(|most| {
            let name = Count(others.len() as u64, "other process").to_string();
            (name, format!("up to {} each", Size(most)))
        });
        let bands = own.chain(rest).enumerate().map(|(band, (name, remark))| {
            let points = self.memory.asked.points().iter();
            let mut points: Vec<_> = points.map(|(time, levels)| (*time, levels[band])).collect();
            points.dedup_by_key(|(_, bytes)| *bytes);
            ChartSeries { name, remark, class: format!("band-{band}"), points }
        });
        bands.collect()
    }

    fn lines(&self) -> Vec<ChartSeries> {
        let Gauges { own, all, .. } = self.gauges;
        let lines = [(own, "measured", "measured"), (all, "all programs", "measured all")];
        let lines = lines.into_iter().filter_map(|(gauge, name, class)| {
            let gauge = gauge.as_ref()?;
            let remark = format!("peak {}, by {}", Size(gauge.peak), gauge.source);
            let asked = self.memory.asked.peak();
            let is_drawn = asked == 0 || gauge.peak / IN_VIEW <= asked;
            let points = if is_drawn { gauge.curve.points() } else { &[] };
            Some(ChartSeries {
                name: name.to_owned(),
                remark: if is_drawn { remark } else { remark + "; too high to draw" },
                class: class.to_owned(),
                points: points.iter().map(|&(time, [bytes])| (time, bytes)).collect(),
            })
        });
        lines.collect()
    }

    fn resolution(&self) -> Option<u64> {
        let curves = self.gauges.own.iter().chain(&self.gauges.all).map(|gauge| &gauge.curve);
        curves.map(Curve::resolution).fold(self.memory.asked.resolution(), Option::max)
    }
}

/// A path that starts on the floor, and holds each level until the next.
fn steps(page: Page, scale: Scale, points: impl Iterator<Item = (u64, u64)>) -> String {
    let (mut path, mut height) = (format!("M0 {HEIGHT}"), scale.y(0));
    for (time, bytes) in points {
        if scale.y(bytes) != height {
            height = scale.y(bytes);
            write!(path, "H{}V{height}", chart::x(page, time)).ok();
        }
    }
    format!("{path}H{WIDTH}")
}
