//! Runs one player for each recorded process, and turns their deaths into outcomes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use cltape_format::read::Trace;
use cltape_format::write::TraceFile;
use cltape_format::{CallId, RunId};
use tempfile::TempDir;

use crate::board::{Board, Seat};
use crate::job::{Folder, Halt, Job, Message, Pattern};
use crate::placement::Placement;
use crate::survey::{Life, Survey};
use crate::{Options, Outcome, RecordedFailures, sys};

/// Without `--timeout`, a wait that never ended in the recording gets this long, and twice what
/// it had there.
const LAST_WAIT: Duration = Duration::from_secs(10);

const POLL: Duration = Duration::from_millis(2);

pub struct Supervisor<'a> {
    trace: &'a Trace,
    survey: &'a Survey,
    placement: &'a Placement,
    options: &'a Options,
}

/// What one pass over the trace came to.
#[derive(Debug)]
pub struct Run {
    pub calls: u64,
    pub launches: u64,
    pub exact: u64,
    pub recorded_failures: RecordedFailures,
    /// The gravest reason for which a process stopped early, with its last call.
    pub halt: Option<(Halt, CallId)>,
    pub adaptations: Vec<String>,
    pub notes: Vec<String>,
    pub differences: Trace,
    _folder: TempDir,
}

/// A running child. Dropping it ends the child.
struct Player {
    child: Child,
    last_wait_since: Option<Instant>,
}

impl Drop for Player {
    fn drop(&mut self) {
        sys::kill(&mut self.child);
    }
}

impl<'a> Supervisor<'a> {
    pub fn new(
        trace: &'a Trace,
        survey: &'a Survey,
        placement: &'a Placement,
        options: &'a Options,
    ) -> Self {
        Self { trace, survey, placement, options }
    }

    pub fn run(&self, pattern: Option<Pattern>) -> io::Result<Run> {
        let temporary = tempfile::Builder::new().prefix("cltape-replay-").tempdir()?;
        let folder = Folder(temporary.path());
        let board = Board::create(&folder.board(), self.survey.processes.len())?;
        // Held open, so that the players join it.
        let _differences =
            TraceFile::open(&folder.differences(), RunId::random()).map_err(io::Error::other)?;
        let mut deaths = self.supervise(&folder, &board, pattern)?;

        let total = |count: fn(&Seat) -> u64| board.seats().iter().map(count).sum();
        let (mut halts, mut adaptations, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for (&process, seat) in self.survey.processes.keys().zip(board.seats()) {
            halts.extend(deaths.remove(&process).map(|death| (death, seat.call())));
            let log = fs::read_to_string(folder.log(process)).unwrap_or_default();
            for message in log.lines().filter_map(|line| serde_json::from_str(line).ok()) {
                match message {
                    Message::Halt(halt) => halts.push((halt, seat.call())),
                    Message::Adapted(text) if !adaptations.contains(&text) => {
                        adaptations.push(text)
                    }
                    Message::Note(text) if !notes.contains(&text) => notes.push(text),
                    _ => {}
                }
            }
        }
        Ok(Run {
            calls: total(|seat| seat.calls.get()),
            launches: total(|seat| seat.launches.get()),
            exact: total(|seat| seat.exact.get()),
            recorded_failures: RecordedFailures {
                reproduced: total(|seat| seat.reproduced.get()),
                gone: total(|seat| seat.gone.get()),
            },
            halt: halts.into_iter().min_by_key(|(halt, call)| (halt.outcome, call.1)),
            adaptations,
            notes,
            differences: Trace::open(&folder.differences()).map_err(io::Error::other)?,
            _folder: temporary,
        })
    }

    /// Starts each process once those that had ended before its start are done. Returns how the
    /// players died that did not finish.
    fn supervise(
        &self,
        folder: &Folder<'_>,
        board: &Board,
        pattern: Option<Pattern>,
    ) -> io::Result<BTreeMap<u32, Halt>> {
        let lives: Vec<_> = self.survey.processes.iter().map(|(&id, life)| (id, life)).collect();
        lives
            .iter()
            .zip(board.seats())
            .for_each(|((_, life), seat)| seat.time.set(life.time.start));
        let mut waiting: Vec<_> = (0..lives.len()).collect();
        waiting.sort_by_key(|&seat| std::cmp::Reverse(lives[seat].1.time.start));
        let (mut running, mut deaths) = (BTreeMap::<usize, Player>::new(), BTreeMap::new());
        let began = Instant::now();
        while !(waiting.is_empty() && running.is_empty()) {
            while let Some(&next) = waiting.last()
                && running.keys().all(|&seat| lives[seat].1.time.end >= lives[next].1.time.start)
            {
                running.insert(next, self.start(folder, lives[next].0, next, pattern)?);
                waiting.pop();
            }
            std::thread::sleep(POLL);
            let overdue = self.options.timeout.filter(|&limit| began.elapsed() >= limit);
            if overdue.is_some() {
                waiting.clear();
            }
            for index in running.keys().copied().collect::<Vec<_>>() {
                let ((process, life), seat) = (lives[index], &board.seats()[index]);
                let Some(player) = running.get_mut(&index) else { continue };
                let halt = match player.child.try_wait()? {
                    Some(_) if seat.finished.get() != 0 => None,
                    Some(status) => {
                        let reason = format!("the replay {}", sys::end_of(status));
                        Some(Halt::new(Outcome::Crashed, reason))
                    }
                    None => match overdue.or_else(|| self.stuck_for(player, seat, life)) {
                        Some(limit) => {
                            let reason = format!("the replay was still running after {limit:.1?}");
                            Some(Halt::new(Outcome::Timeout, reason))
                        }
                        None => continue,
                    },
                };
                running.remove(&index);
                seat.time.set(u64::MAX);
                let log = last_words(&folder.output(process));
                deaths.extend(halt.map(|halt| (process, Halt { log, ..halt })));
            }
        }
        Ok(deaths)
    }

    /// The limit that a player has overstayed in the wait from which the recording never returned.
    fn stuck_for(&self, player: &mut Player, seat: &Seat, life: &Life) -> Option<Duration> {
        if self.options.timeout.is_some() || seat.in_last_wait.get() == 0 {
            return None;
        }
        let recorded = Duration::from_nanos(life.time.end.saturating_sub(life.last_call));
        let limit = LAST_WAIT + 2 * recorded;
        (player.last_wait_since.get_or_insert_with(Instant::now).elapsed() >= limit)
            .then_some(limit)
    }

    fn start(
        &self,
        folder: &Folder<'_>,
        process: u32,
        seat: usize,
        pattern: Option<Pattern>,
    ) -> io::Result<Player> {
        let job = Job {
            trace: self.trace.path().into(),
            process,
            seat,
            targets: self.placement.targets.clone(),
            fallback: self.placement.fallback,
            pattern,
            folder: std::path::absolute(folder.0)?.into(),
        };
        let mut orders = tempfile::tempfile_in(folder.0)?;
        serde_json::to_writer(&orders, &job)?;
        orders.rewind()?;
        // A kernel's `printf` is a stranger's text, and must not mix with cltape's results.
        let output = File::create(folder.output(process))?;
        let (program, arguments) =
            self.options.player.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut command = Command::new(program);
        command.envs(self.options.environment.iter().cloned());
        command.args(arguments).stdin(orders).stdout(Stdio::null()).stderr(output);
        Ok(Player { child: sys::isolate(&mut command).spawn()?, last_wait_since: None })
    }
}

/// The end of what a player printed, if anything.
fn last_words(path: &std::path::Path) -> Option<String> {
    const KEPT: u64 = 2000;
    let (mut file, mut tail) = (File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(KEPT))).ok()?;
    file.read_to_end(&mut tail).ok()?;
    Some(String::from_utf8_lossy(&tail).trim().to_owned()).filter(|text| !text.is_empty())
}
