//! Runs one player for each recorded process, and turns their deaths into outcomes.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cltape_format::read::Trace;
use cltape_format::write::TraceFile;
use cltape_format::{CallId, RunId};
use cltape_source::LocalSizes;
use itertools::{Itertools, izip};

use crate::job::{Halt, Job, Pattern, RunFolder, Spared, Task};
use crate::machine::{Machine, PlayerProcess};
use crate::placement::Placement;
use crate::run::Run;
use crate::shared_progress::{ProgressSlot, SharedProgress};
use crate::survey::{Life, Survey};
use crate::{Device, Error, Observer, Obstacle, Options, Outcome, Problem, obstacles, sandbox};

/// Without `--timeout`, a wait that never ended in the recording gets this long, and twice what
/// it had there.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// A forged trace could fill the machine with processes.
const MAX_PLAYERS: usize = 1024;

const POLL: Duration = Duration::from_millis(2);

/// By slot.
type Deaths = Vec<Option<Halt>>;

/// All that the passes over one trace have in common.
pub struct Stage<'a> {
    pub survey: Survey,
    pub machine: Rc<Machine>,
    /// How long all players together may go without ending a call.
    pub patience: Option<Duration>,
    /// How long a pass may take.
    pub time_limit: Cell<Option<Duration>>,
    pub trace: &'a Trace,
    pub options: &'a Options,
    pub local_sizes: LocalSizes,
    observer: &'a dyn Observer,
    passes: Cell<u32>,
}

impl<'a> Stage<'a> {
    pub fn new(
        trace: &'a Trace,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        Self::on(None, trace, options, observer)
    }

    /// Without a machine it loads one, but only if the trace has something to play.
    pub fn on(
        machine: Option<Rc<Machine>>,
        trace: &'a Trace,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let survey = Survey::of(trace);
        if survey.calls == 0 {
            return Err(Error::NoCalls);
        }
        // Read-backs are compared by their hashes, so nothing else would notice damaged data.
        let machine = std::thread::scope(|scope| {
            scope.spawn(|| trace.check_data());
            machine.map_or_else(|| Machine::load(options), Ok)
        })?;
        let (passes, time_limit) = (Cell::new(0), Cell::new(options.timeout));
        let (patience, local_sizes) = (None, LocalSizes::new(&options.compiler));
        Ok(Self {
            survey,
            machine,
            patience,
            time_limit,
            trace,
            options,
            local_sizes,
            observer,
            passes,
        })
    }

    /// The same for another trace.
    pub fn beside(&self, trace: &'a Trace) -> Result<Self, Error> {
        Self::on(Some(Rc::clone(&self.machine)), trace, self.options, self.observer)
    }

    pub fn announce_obstacles(&self, placement: &Placement) -> Vec<Obstacle> {
        if !placement.shown.iter().any(|placed| placed.is_different) {
            return Vec::new();
        }
        let found = obstacles::find(self, placement);
        found.iter().for_each(|obstacle| self.observer.obstacle(obstacle));
        found
    }

    /// Plays the trace. Where the driver stumbles over something that the result does not depend
    /// on, it is played again without that, and the pass that gets further counts.
    pub fn run(
        &self,
        placement: &Placement,
        task: Task,
        pattern: Option<Pattern>,
    ) -> Result<Run, Error> {
        let mut job = Job {
            trace: self.trace.path().canonicalize().unwrap_or(self.trace.path().into()).into(),
            process: 0,
            slot: 0,
            targets: placement.targets.clone(),
            fallback: placement.fallback,
            devices: self.machine.opencl.devices().iter().map(Device::describe).collect(),
            task,
            pattern,
            spared: Spared::default(),
            lookahead: Default::default(),
            folder: RunFolder::default(),
            is_confined: self.machine.is_confined(),
        };
        let (mut best, mut reasons) = (self.pass(&job)?, Vec::new());
        while let Some((_, problem)) = best.problem(self.trace) {
            let Problem { call, function, .. } = problem;
            let reason = if best.suspects.invalid_calls && !job.spared.invalid_calls {
                job.spared.invalid_calls = true;
                format!(
                    "calls that had failed as invalid were left out: with them, the driver \
                     crashed in call {call}, {function}"
                )
            } else if best.suspects.argument_info && !job.spared.argument_info {
                job.spared.argument_info = true;
                format!("builds did not ask for argument info: with it, call {call} failed")
            } else {
                break;
            };
            let next = self.pass(&job)?;
            if next.calls <= best.calls {
                break;
            }
            best = next;
            reasons.push(reason);
        }
        best.adaptations.extend(reasons);
        Ok(best)
    }

    fn pass(&self, job: &Job) -> Result<Run, Error> {
        let temporary = cltape_process::private_temporary_folder("cltape-replay-")?;
        let folder = RunFolder(std::path::absolute(temporary.path())?.into());
        let shared_progress =
            SharedProgress::create(&folder.shared_progress(), self.survey.processes.len())?;
        // Held open, so that the players join it.
        let _store = TraceFile::open(&folder.store(), RunId::random()).map_err(io::Error::other)?;
        let job = Job { folder, ..job.clone() };
        self.passes.set(self.passes.get() + 1);
        let mut run = Run::default();
        let deaths = self.supervise(shared_progress.slots(), &job, &mut run)?;
        let processes = self.survey.processes.keys().copied();
        run.gather(temporary, izip!(processes, shared_progress.slots(), deaths))?;
        if let Some((halt, call)) = run.halt.as_mut().filter(|_| job.is_confined) {
            sandbox::explain(halt, *call != CallId(0, 0), run.driver_output.text().as_deref());
        }
        Ok(run)
    }

    /// Starts each process once those that had ended before its start are done. Returns how those
    /// died that did not finish.
    fn supervise(&self, slots: &[ProgressSlot], job: &Job, run: &mut Run) -> Result<Deaths, Error> {
        let lives: Vec<_> = self.survey.processes.iter().map(|(&id, life)| (id, life)).collect();
        for ((_, life), slot) in lives.iter().zip(slots) {
            slot.time.set(life.time.start);
        }
        let start = |&slot: &usize| Reverse(lives[slot].1.time.start);
        let mut waiting: Vec<_> = (0..lives.len()).sorted_by_key(start).collect();
        let mut running = BTreeMap::<usize, PlayerProcess>::new();
        let mut deaths: Deaths = vec![None; lives.len()];
        let (mut began, mut most_played) = (Instant::now(), 0);
        while !(waiting.is_empty() && running.is_empty()) {
            while let Some(&next) = waiting.last()
                && running.keys().all(|&slot| lives[slot].1.time.end >= lives[next].1.time.start)
            {
                if running.len() == MAX_PLAYERS {
                    let reason = format!("the trace has more than {MAX_PLAYERS} processes at once");
                    return Err(io::Error::other(reason).into());
                }
                let (process, lookahead) = (lives[next].0, lives[next].1.lookahead.clone());
                let job = Job { process, slot: next, lookahead, ..job.clone() };
                running.insert(next, self.machine.start(&job)?);
                waiting.pop();
            }
            std::thread::sleep(POLL);
            for &slot in running.keys() {
                // The time that libclang takes is not the trace's.
                began += self.answer((lives[slot].0, &slots[slot]), &job.folder, run);
            }
            let played = slots.iter().map(|slot| slot.calls.get()).sum();
            self.observer.progress(self.passes.get(), played, self.survey.calls);
            if self.observer.is_interrupted() {
                return Err(Error::Interrupted);
            }
            let elapsed = began.elapsed();
            if played > most_played {
                (most_played, run.busy) = (played, elapsed);
            }
            let stalled = self.patience.filter(|&limit| elapsed - run.busy >= limit);
            let overdue = self.time_limit.get().filter(|&limit| elapsed >= limit).or(stalled);
            if overdue.is_some() {
                waiting.clear();
            }
            for (index, mut player) in std::mem::take(&mut running) {
                let ((_, life), slot) = (lives[index], &slots[index]);
                let death = match player.try_wait()? {
                    Some(_) if slot.finished.get() != 0 => None,
                    Some(end) => Some((Outcome::Crashed, format!("the replay {end}"))),
                    None => {
                        let since = &mut player.last_wait_since;
                        let Some(limit) = overdue.or_else(|| self.stuck_for(since, slot, life))
                        else {
                            running.insert(index, player);
                            continue;
                        };
                        let reason = format!("the replay was still running after {limit:.1?}");
                        Some((Outcome::Timeout, reason))
                    }
                };
                if let Some((outcome, reason)) = death {
                    deaths[index] = Some(Halt { outcome, reason, log: player.last_words() });
                } else {
                    run.driver_output.read(&player.output);
                }
                drop(player);
                slot.time.set(u64::MAX);
            }
        }
        Ok(deaths)
    }

    /// The limit that a player has overstayed in the wait from which the recording never returned.
    fn stuck_for(
        &self,
        since: &mut Option<Instant>,
        slot: &ProgressSlot,
        life: &Life,
    ) -> Option<Duration> {
        if self.options.timeout.is_some() || slot.in_last_wait.get() == 0 {
            return None;
        }
        let recorded = Duration::from_nanos(life.time.end.saturating_sub(life.last_call));
        let limit = LAST_WAIT + 2 * recorded;
        (since.get_or_insert_with(Instant::now).elapsed() >= limit).then_some(limit)
    }
}
