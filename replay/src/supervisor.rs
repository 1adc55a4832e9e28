//! Runs one player for each recorded process, and turns their deaths into outcomes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cltape_format::notes::DeviceName;
use cltape_format::read::Trace;
use cltape_format::write::TraceFile;
use cltape_format::{CallId, RunId};

use crate::board::{Board, Seat};
use crate::driver_output::DriverOutput;
use crate::job::{Halt, Job, Pattern, RunFolder, Spared, Task};
use crate::machine::{Machine, PlayerProcess};
use crate::placement::{self, Placement};
use crate::run::Run;
use crate::survey::{Life, Survey};
use crate::{Device, Error, Observer, Obstacle, Options, Outcome, Problem, obstacles, sandbox};

/// Without `--timeout`, a wait that never ended in the recording gets this long, and twice what
/// it had there.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// A forged trace could fill the machine with processes.
const MAX_PLAYERS: usize = 1024;

const POLL: Duration = Duration::from_millis(2);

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
    observer: &'a dyn Observer,
    passes: Cell<u32>,
}

/// A player at work.
struct ActivePlayer {
    player: PlayerProcess,
    last_wait_since: Option<Instant>,
}

/// What only the supervisor knows of a pass.
#[derive(Default)]
struct Supervision {
    /// How the players died that did not finish.
    deaths: BTreeMap<u32, Halt>,
    /// What the driver printed in the others.
    driver_output: DriverOutput,
    /// When the last call ended.
    busy: Duration,
}

impl<'a> Stage<'a> {
    pub fn new(
        trace: &'a Trace,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        Self::on(|| Machine::load(options), trace, options, observer)
    }

    /// The machine is asked for only if the trace has something to play.
    pub fn on(
        machine: impl FnOnce() -> Result<Rc<Machine>, Error>,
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
            machine()
        })?;
        let (passes, time_limit) = (Cell::new(0), Cell::new(options.timeout));
        Ok(Self { survey, machine, patience: None, time_limit, trace, options, observer, passes })
    }

    /// The same for another trace.
    pub fn beside(&self, trace: &'a Trace) -> Result<Self, Error> {
        Self::on(|| Ok(Rc::clone(&self.machine)), trace, self.options, self.observer)
    }

    pub fn cast(&self, device: Option<&str>, map: &[(String, String)]) -> Result<Placement, Error> {
        self.machine.admit(placement::place(&self.survey, &self.machine.opencl, device, map)?)
    }

    pub fn is_own_driver(&self, placement: &Placement) -> bool {
        placement.is_own_driver(&self.survey, self.machine.opencl.devices())
    }

    /// The first device that does work.
    pub fn device_of(&self, placement: &Placement) -> &Device {
        let here = self.machine.opencl.devices();
        let first = placement.devices(&self.survey, here).first().copied();
        first.unwrap_or(&here[placement.fallback])
    }

    pub fn name_of(&self, placement: &Placement) -> DeviceName {
        DeviceName::of(&self.device_of(placement).info)
    }

    /// The first device whose results the trace holds.
    pub fn source_of_results(&self, placement: &Placement) -> DeviceName {
        self.survey.sources_of_results().next().unwrap_or_else(|| self.name_of(placement))
    }

    pub fn other_drivers(&self, placement: &Placement) -> Vec<&Device> {
        placement.other_drivers(&self.survey, self.machine.opencl.devices())
    }

    pub fn announce_obstacles(&self, placement: &Placement) -> Vec<Obstacle> {
        let is_moved = placement.shown.iter().any(|placed| placed.is_different);
        let found = if is_moved {
            obstacles::find(self.trace, placement, &self.machine.opencl)
        } else {
            Vec::new()
        };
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
        let (mut spared, mut reasons) = (Spared::default(), Vec::new());
        let mut best = self.pass(placement, task.clone(), pattern, spared)?;
        while let Some((_, problem)) = best.problem(self.trace) {
            let Problem { call, function, .. } = problem;
            let reason = if best.suspects.invalid_calls && !spared.invalid_calls {
                spared.invalid_calls = true;
                format!(
                    "calls that had failed as invalid were left out: with them, the driver \
                     crashed in call {call}, {function}"
                )
            } else if best.suspects.argument_info && !spared.argument_info {
                spared.argument_info = true;
                format!("builds did not ask for argument info: with it, call {call} failed")
            } else {
                break;
            };
            let next = self.pass(placement, task.clone(), pattern, spared)?;
            if next.calls <= best.calls {
                break;
            }
            best = next;
            reasons.push(reason);
        }
        best.adaptations.extend(reasons);
        Ok(best)
    }

    fn pass(
        &self,
        placement: &Placement,
        task: Task,
        pattern: Option<Pattern>,
        spared: Spared,
    ) -> Result<Run, Error> {
        let temporary = cltape_process::private_temporary_folder("cltape-replay-")?;
        let folder = RunFolder(temporary.path());
        let board = Board::create(&folder.board(), self.survey.processes.len())?;
        // Held open, so that the players join it.
        let _store = TraceFile::open(&folder.store(), RunId::random()).map_err(io::Error::other)?;
        let job = Job {
            trace: self.trace.path().canonicalize().unwrap_or(self.trace.path().into()).into(),
            process: 0,
            seat: 0,
            targets: placement.targets.clone(),
            fallback: placement.fallback,
            devices: self.machine.opencl.devices().iter().map(Device::describe).collect(),
            task,
            pattern,
            spared,
            lookahead: Default::default(),
            folder: std::path::absolute(folder.0)?.into(),
            is_confined: self.machine.is_confined(),
        };
        self.passes.set(self.passes.get() + 1);
        let Supervision { mut deaths, driver_output, busy } = self.supervise(&board, &job)?;
        let players = self.survey.processes.keys().zip(board.seats());
        let players = players.map(|(&process, seat)| (process, seat, deaths.remove(&process)));
        let mut run = Run::gather(temporary, players)?;
        if let Some((halt, call)) = run.halt.as_mut().filter(|_| job.is_confined) {
            sandbox::explain(halt, *call != CallId(0, 0), driver_output.text().as_deref());
        }
        (run.driver_output, run.busy) = (driver_output, busy);
        Ok(run)
    }

    /// Starts each process once those that had ended before its start are done.
    fn supervise(&self, board: &Board, job: &Job) -> Result<Supervision, Error> {
        let lives: Vec<_> = self.survey.processes.iter().map(|(&id, life)| (id, life)).collect();
        lives
            .iter()
            .zip(board.seats())
            .for_each(|((_, life), seat)| seat.time.set(life.time.start));
        let mut waiting: Vec<_> = (0..lives.len()).collect();
        waiting.sort_by_key(|&seat| std::cmp::Reverse(lives[seat].1.time.start));
        let (mut running, mut watched) =
            (BTreeMap::<usize, ActivePlayer>::new(), Supervision::default());
        let (began, mut headway) = (Instant::now(), (0, Duration::ZERO));
        while !(waiting.is_empty() && running.is_empty()) {
            while let Some(&next) = waiting.last()
                && running.keys().all(|&seat| lives[seat].1.time.end >= lives[next].1.time.start)
            {
                if running.len() == MAX_PLAYERS {
                    let reason = format!("the trace has more than {MAX_PLAYERS} processes at once");
                    return Err(io::Error::other(reason).into());
                }
                let (process, lookahead) = (lives[next].0, lives[next].1.lookahead.clone());
                let job = Job { process, seat: next, lookahead, ..job.clone() };
                running.insert(
                    next,
                    ActivePlayer { player: self.machine.start(&job)?, last_wait_since: None },
                );
                waiting.pop();
            }
            std::thread::sleep(POLL);
            let played = board.seats().iter().map(|seat| seat.calls.get()).sum();
            self.observer.progress(self.passes.get(), played, self.survey.calls);
            if self.observer.is_interrupted() {
                return Err(Error::Interrupted);
            }
            let elapsed = began.elapsed();
            if played > headway.0 {
                headway = (played, elapsed);
            }
            let stalled = self.patience.filter(|&limit| elapsed - headway.1 >= limit);
            let overdue = self.time_limit.get().filter(|&limit| elapsed >= limit).or(stalled);
            if overdue.is_some() {
                waiting.clear();
            }
            for index in running.keys().copied().collect::<Vec<_>>() {
                let ((process, life), seat) = (lives[index], &board.seats()[index]);
                let Some(ActivePlayer { player, last_wait_since }) = running.get_mut(&index) else {
                    continue;
                };
                let halt = match player.try_wait()? {
                    Some(_) if seat.finished.get() != 0 => None,
                    Some(end) => {
                        let reason = format!("the replay {end}");
                        Some(Halt::new(Outcome::Crashed, reason))
                    }
                    None => match overdue.or_else(|| self.stuck_for(last_wait_since, seat, life)) {
                        Some(limit) => {
                            let reason = format!("the replay was still running after {limit:.1?}");
                            Some(Halt::new(Outcome::Timeout, reason))
                        }
                        None => continue,
                    },
                };
                if let Some(halt) = halt {
                    watched.deaths.insert(process, Halt { log: player.last_words(), ..halt });
                } else {
                    watched.driver_output.read(player.output());
                }
                running.remove(&index);
                seat.time.set(u64::MAX);
            }
        }
        Ok(Supervision { busy: headway.1, ..watched })
    }

    /// The limit that a player has overstayed in the wait from which the recording never returned.
    fn stuck_for(&self, since: &mut Option<Instant>, seat: &Seat, life: &Life) -> Option<Duration> {
        if self.options.timeout.is_some() || seat.in_last_wait.get() == 0 {
            return None;
        }
        let recorded = Duration::from_nanos(life.time.end.saturating_sub(life.last_call));
        let limit = LAST_WAIT + 2 * recorded;
        (since.get_or_insert_with(Instant::now).elapsed() >= limit).then_some(limit)
    }
}
