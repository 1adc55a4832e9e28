//! Turns what a pass has read into findings, and into what was not checked.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cltape_analyzer::kernel_rules::{self as rules, DATA_RACE};
use cltape_analyzer::{Finding, KernelReport, LaunchCounts, Launched, Severity, Site};
use cltape_inspect::Replayer;
use cltape_inspect::launches::each_launch;
use cltape_model::text::{Count, Grouped, list};
use cltape_replay::{Fetched, Outcome, Problem};
use cltape_source::Inspector;

use crate::Selection;
use crate::catalog::Catalog;
use crate::checks::{Cited, Logged, floats, loops};
use crate::log::{Fault, MOST_COUNTED, RECORDS, Record};
use crate::programs::Method;
use crate::run::{Activity, Added};
use crate::survey::Survey;

/// Each costs a replay.
const MOST_NANS_TRIED: usize = 4;

const KERNELS_LISTED: usize = 6;

/// Where the passes cannot get further.
pub struct Stop {
    pub activity: Activity,
    pub outcome: Outcome,
    pub problem: Problem,
    /// Whether the launch is run with its loops cut short, instead of being left out.
    pub is_timed: bool,
}

impl Stop {
    pub fn timed_launch(&self) -> Option<u64> {
        if self.is_timed { self.activity.launch } else { None }
    }
}

pub struct Results<'a> {
    pub replayer: Replayer<'a>,
    pub selection: &'a Selection<'a>,
    pub survey: &'a Survey,
    pub catalog: &'a Catalog,
    pub added: &'a Added,
    pub records: &'a [Record],
    pub run: &'a Fetched,
}

impl Results<'_> {
    fn cite(&self, wanted: &BTreeSet<u64>) -> HashMap<u64, Cited> {
        let (trace, mut cited) = (self.replayer.trace, HashMap::new());
        let inspector = Inspector::new(&self.replayer.options.compiler);
        each_launch(trace, |found| {
            let (launch, process) = (found.launch, found.process);
            if wanted.contains(&launch.number) {
                let params = found.params(trace, &inspector);
                let launched = Launched::with_params(launch, &params, &process.objects);
                let site = Site::of_launch(found.process_number, &found.command.call, &launched);
                let traits = self
                    .survey
                    .programs
                    .layout(&launch.kernel)
                    .map(|it| it.traits)
                    .unwrap_or_default();
                cited.insert(launch.number, Cited { site, launched, traits });
            }
            (cited.len() == wanted.len()).then_some(())
        });
        cited
    }

    pub fn report(&self, stop: Option<&Stop>) -> KernelReport {
        let (records, trace) = (self.records, self.replayer.trace);
        let delivered = |read| self.run.delivered_anyway(read);
        let symptoms = self.added.guarded.iter().flat_map(|it| {
            it.symptoms(trace, &delivered).into_iter().map(|found| (it.launch, found))
        });
        let symptoms: Vec<_> = symptoms.collect();
        let launches = records
            .iter()
            .map(|it| it.launch)
            .chain(symptoms.iter().map(|it| it.0))
            .chain(stop.and_then(|it| it.activity.launch));
        let cited = self.cite(&launches.collect());
        let logged = records.iter().filter_map(|record| {
            let (catalog, cited) = (self.catalog, cited.get(&record.launch)?);
            let (site, object) = (catalog.site(record.site)?, catalog.object(record.object));
            Some(Logged { record, site, object, kernel: &cited.launched.kernel, cited, catalog })
        });
        let logged: Vec<_> = logged.collect();

        let mut found = Vec::new();
        for entry in logged.iter().filter(|entry| !follows_from_another(entry.record, records)) {
            found.extend(entry.describe().and_then(|finding| place(finding, entry)));
        }
        found.extend(self.first_nan(&logged));
        for (launch, symptom) in &symptoms {
            let Some(cited @ Cited { launched, .. }) = cited.get(launch) else { continue };
            let argument = launched.arguments.iter().find(|it| it.index == symptom.index);
            let name = argument.map(|it| it.label()).unwrap_or_default();
            found.push(cited.add_to(symptom.describe(&launched.kernel, &name)));
        }
        if let Some((stop, launch)) =
            stop.and_then(|stop| Some((stop, cited.get(&stop.activity.launch?)?)))
        {
            let ended = logged.iter().filter(|it| it.record.fault == Fault::Endless);
            found.extend(self.describe_stop(stop, launch).map(|mut finding| {
                loops::name_loop(&mut finding, ended);
                launch.add_to(finding)
            }));
        }
        found.retain(|finding| self.selection.allowed.iter().all(|rule| rule.name != finding.rule));
        let mut report = KernelReport { findings: fold(found), ..KernelReport::default() };
        self.add_gaps(&mut report, &logged, stop);
        report
    }

    fn first_nan(&self, logged: &[Logged<'_>]) -> Option<Finding> {
        let of = |fault| logged.iter().filter(move |it| it.record.fault == fault);
        let candidates = of(Fault::Nan).filter(|it| !it.site.allows(rules::NOT_A_NUMBER.name));
        candidates.take(MOST_NANS_TRIED).find_map(|nan| {
            let mut finding = floats::confirm(nan, self.replayer)?;
            let has_read_infinity = nan.record.values[1] != 0;
            if let Some(infinity) = of(Fault::Infinite)
                .next()
                .filter(|it| has_read_infinity && it.record.launch <= nan.record.launch)
            {
                floats::mention_infinity(&mut finding, infinity);
            } else if has_read_infinity {
                finding
                    .note("the work-item had read an infinity, which no checked launch had stored");
            }
            place(finding, nan).map(|finding| Finding { count: 1, ..finding })
        })
    }

    /// A launch that a device refuses is no fault inside it.
    fn describe_stop(&self, stop: &Stop, launch: &Cited) -> Option<Finding> {
        let what = match stop.outcome {
            Outcome::Timeout => "does not end",
            Outcome::Crashed => "crashes",
            Outcome::Failed if stop.problem.function == "clFinish" => "fails",
            _ => return None,
        };
        let message = format!(
            "a launch of kernel `{}` {what} on {}",
            launch.launched.kernel, self.run.device
        );
        let is_maybe_slow = stop.outcome == Outcome::Timeout && !self.survey.is_unfinished;
        let mut finding = Finding::new(
            &rules::UNFINISHED_CALL,
            if is_maybe_slow { Severity::Warning } else { Severity::Error },
            message,
        );
        finding.note(&stop.problem.message);
        if is_maybe_slow {
            finding.note(
                "it ended when it was recorded; if it is only slow here, \
                 give it more time with --timeout",
            );
        }
        Some(finding)
    }

    fn add_gaps(&self, report: &mut KernelReport, logged: &[Logged<'_>], stop: Option<&Stop>) {
        let (mut checked, mut reached, mut sampled) = (0, 0, 0);
        // The kernels and their launches, by what was not done and why.
        let mut gaps = BTreeMap::<_, (BTreeSet<_>, u64)>::new();
        for ((family, name), tally) in &self.added.kernels {
            let mut add = |why: String, count| {
                if count > 0 {
                    let gap = gaps.entry(why).or_default();
                    gap.0.insert(format!("`{name}`"));
                    gap.1 += count;
                }
            };
            (reached, sampled) = (reached + tally.launches, sampled + tally.sampled);
            let Some(layout) = &tally.layout else {
                let family = self.survey.programs.family(*family);
                let reason = family.map_or("the trace does not hold its build", |it| &it.reason);
                let guarded = if family.is_some_and(|it| it.method < Method::Nothing) {
                    tally.launches - tally.gated
                } else {
                    0
                };
                add(format!("had only guard zones: {reason}"), guarded);
                add(format!("had no check: {reason}"), tally.launches - guarded);
                continue;
            };
            let unknown = logged
                .iter()
                .find(|it| it.record.fault == Fault::Unchecked && it.kernel == &**name);
            let site = layout.traits.unchecked.or(unknown.map(|it| it.record.values[0] as u32));
            match site.and_then(|site| self.catalog.site(site)).map(|site| site.quote("")) {
                Some(at) => add(
                    format!("had an access that cltape cannot follow, at {}:{}", at.file, at.line),
                    tally.launches,
                ),
                None => checked += tally.launches - tally.gated - tally.too_large,
            }
            add(
                "had no check for races or unwritten memory: a user event held commands".into(),
                tally.gated,
            );
            add("had too much memory for the race check".into(), tally.too_large);
        }
        for (why, (kernels, count)) in gaps {
            let kernels = list(kernels, KERNELS_LISTED);
            report
                .gaps
                .push((kernels.clone(), format!("{} of {kernels} {why}", Count(count, "launch"))));
        }
        let left = self.survey.wanted.saturating_sub(reached);
        if let Some(Stop { activity: Activity { call, .. }, problem, .. }) =
            stop.filter(|_| left > 0)
        {
            let message = format!(
                "{} did not run: on {}, at call {call}, {}",
                Count(left, "launch"),
                self.run.device,
                problem.message
            );
            report.gaps.push(("the launches that did not run".into(), message));
            report.is_cut_short = true;
        }
        if let Some((_, departure)) = &self.run.problem {
            report.gaps.push(("the program as it was recorded".into(), departure.message.clone()));
        }
        report.gaps.extend(self.survey.refusals());
        if self.replayer.trace.lacks_start() {
            let message = "--keep-last has dropped the start of the run; a NaN or other damage from \
                           there is no finding, but `cltape show --before` counts a launch's NaNs";
            report.gaps.push(("the start of the run".into(), message.into()));
        }
        if self.survey.lacks_data {
            let message =
                "the trace holds no data, so the kernels ran on other numbers than the program's";
            report.gaps.push(("the program's data".into(), message.into()));
        }
        if logged.len() as u64 >= RECORDS - 1 {
            report.gaps.push((
                "faults beyond a full log".into(),
                format!("the log is full after {} places", Grouped(RECORDS)),
            ));
        }
        let device = Some(self.run.device.to_string());
        report.launches = LaunchCounts {
            checked,
            unchecked: self.survey.wanted.saturating_sub(checked),
            sampled,
            device,
        };
    }
}

/// What a fault leads to is not reported beside it.
fn follows_from_another(record: &Record, all: &[Record]) -> bool {
    all.iter().any(|other| match (record.fault, other.fault) {
        (
            Fault::Race | Fault::Unfenced | Fault::Unwritten,
            Fault::Divergence | Fault::UnequalCopy,
        ) => other.launch == record.launch,
        // A read that comes too early finds nothing written.
        (Fault::Unwritten, Fault::Race) => {
            other.object == record.object && other.launch <= record.launch
        }
        _ => false,
    })
}

/// Adds where and how often it happened. `None` where a comment allows it.
fn place(mut finding: Finding, logged: &Logged<'_>) -> Option<Finding> {
    const MOST_QUOTED: usize = 160;
    let Logged { record, site, cited: launch, .. } = logged;
    if !site.syntax.lines.is_as_written(&site.syntax.text, site.span.clone())
        && site.text().len() <= MOST_QUOTED
    {
        finding.note(format!("with its macros expanded, that is `{}`", site.text()));
    }
    let [x, y, z] = record.work_item;
    let sizes = launch.launched.global_size.len().clamp(1, 3);
    finding.notes.insert(
        0,
        format!(
            "the first was work-item ({})",
            [x, y, z].map(|it| it.to_string())[..sizes].join(", ")
        ),
    );
    if record.count == MOST_COUNTED {
        finding.note(format!("counting stopped at {}", Grouped(MOST_COUNTED)));
    }
    if finding.rule == DATA_RACE.name && launch.traits.has_atomics && launch.traits.has_fences {
        finding.severity = Severity::Warning;
        finding.note(
            "the kernel has atomics and fences, which may order the two; \
             cltape follows only barriers",
        );
    }
    (finding.count, finding.work_item) = (record.count, Some(record.work_item));
    (!site.allows(finding.rule)).then(|| launch.add_to(finding))
}

/// One finding for each place, and for a race each pair of lines. The earliest stands for all.
fn fold(found: Vec<Finding>) -> Vec<Finding> {
    let (mut folded, mut places) = (Vec::<Finding>::new(), HashMap::new());
    for finding in found {
        let is_race = finding.rule == DATA_RACE.name;
        let quotes: BTreeSet<_> = finding
            .quotes()
            .map(|it| {
                (
                    it.file.clone(),
                    it.line,
                    it.text.clone(),
                    (!is_race).then_some((it.span.start, it.span.end)),
                )
            })
            .collect();
        let words = quotes.is_empty().then(|| finding.message.replace(char::is_numeric, ""));
        let index = *places.entry((finding.rule, quotes, words)).or_insert(folded.len());
        match folded.get_mut(index) {
            Some(first) => first.count += finding.count,
            None => folded.push(finding),
        }
    }
    folded
}
