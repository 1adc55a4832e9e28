//! What passes between the supervisor and a player.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use cltape_compare::Parameter;
use cltape_format::facts::KernelParam;
use cltape_format::{CallId, Data};
use cltape_source::DeviceMacros;
use serde::{Deserialize, Serialize};

use crate::{Outcome, Total};

/// A player's orders.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub trace: OsString,
    pub process: u32,
    /// Its index in the shared progress.
    pub slot: usize,
    /// As in [`Placement`](crate::placement::Placement).
    pub targets: BTreeMap<String, usize>,
    pub fallback: usize,
    /// The devices that these indices mean.
    pub devices: Vec<String>,
    pub task: Task,
    pub pattern: Option<Pattern>,
    pub spared: Spared,
    pub lookahead: cltape_plan::Lookahead,
    pub folder: RunFolder,
    pub is_confined: bool,
}

/// What a driver is spared, once it has shown that it cannot take it.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spared {
    /// The calls that the recorded driver had rejected as invalid.
    pub invalid_calls: bool,
    /// The build option for argument info, which is cltape's and not the program's.
    pub argument_info: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Task {
    /// Compare the read-backs with the recording, and keep those that differ.
    Replay { keep_all: bool, timing: bool },
    /// The same, and tell which kernels change any memory.
    Watch,
    /// Keep what these reads deliver.
    Fetch(HashSet<CallId>),
    /// Keep each launch's outputs. With the folder of a run to follow, keep only those that differ
    /// from that run's, and go on from that run's.
    Inspect {
        follow: Option<RunFolder>,
        /// The arguments that kernels write to against their declarations, by name and index.
        undeclared: HashSet<(String, u64)>,
    },
    /// Replay, and wait for each command at once, so that a crash or a hang comes in the call that
    /// is to blame.
    Stepwise,
}

impl Task {
    pub const RERUN: Self = Self::Replay { keep_all: false, timing: false };
    pub const KEEP_ALL: Self = Self::Replay { keep_all: true, timing: false };

    /// Whether to keep a piece even if it is as recorded.
    pub fn keeps(&self, piece: Piece) -> bool {
        match (self, piece) {
            (Self::Fetch(reads), Piece::Delivery(read)) => reads.contains(&read),
            _ => matches!(self, Self::Replay { keep_all: true, .. }),
        }
    }

    pub fn inspects(&self) -> bool {
        matches!(self, Self::Inspect { .. })
    }

    pub fn times(&self) -> bool {
        matches!(self, Self::Replay { timing: true, .. })
    }
}

/// Names bytes that a player keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Piece {
    /// What a read or a map delivered.
    Delivery(CallId),
    /// Memory that the host reads without a call, at the time of the trace's snapshot.
    Snapshot(u64),
    /// What a launch left in the memory of one of its accesses.
    Output(CallId, usize),
}

/// What fresh memory is filled with. No bit is the same in the first and the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    First = 0x5a,
    Second = 0xa5,
    Zero = 0,
}

/// One line of a player's log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Message {
    /// Something incidental was changed to suit the device.
    Adapted(String),
    Note(String),
    /// From this call on, the player does not do what the program did. It says why.
    Departed(CallId, String),
    Halt(Halt),
    Kept(Piece, Data),
    /// What this driver says of a parameter, where the recorded one said nothing.
    Parameter(Parameter, KernelParam),
    /// This launch was inspected together with so many, itself included.
    Together(CallId, usize),
    Timing(String, Total),
    Retried(Retry),
    /// This kernel has changed some memory in a launch that could write this allocation.
    Active(String, u64),
    /// The player waits for the answer.
    Refused(RefusedLaunch),
}

/// The device refuses the local size of the call that is being played. May it change?
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RefusedLaunch {
    /// The device's, for each unit of the kernel's program. `None` where they could not be had.
    pub macros: Option<Vec<DeviceMacros>>,
    pub device: usize,
    /// The kernel's own limit, where the group is beyond that and within the device's.
    pub kernel_limit: Option<u64>,
}

/// A call that had failed, and what it returned now. Of those alike, only the first is told.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Retry {
    pub call: CallId,
    pub function: String,
    pub recorded: i32,
    pub replayed: i32,
}

/// Why a process was not played to its end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Halt {
    pub outcome: Outcome,
    pub reason: String,
    /// The compiler's log, or the driver's last words.
    pub log: Option<String>,
}

impl Halt {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into(), log: None }
    }

    pub fn incomplete(reason: impl Into<String>) -> Self {
        Self::new(Outcome::Incomplete, reason)
    }
}

impl From<cltape_format::read::MissingData> for Halt {
    fn from(error: cltape_format::read::MissingData) -> Self {
        Self::incomplete(error.to_string())
    }
}

/// The private folder of a run, and the files in it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunFolder(pub OsString);

impl RunFolder {
    pub fn shared_progress(&self) -> PathBuf {
        Path::new(&self.0).join("shared_progress")
    }

    /// A trace without calls, which holds the bytes that players keep.
    pub fn store(&self) -> PathBuf {
        Path::new(&self.0).join("store")
    }

    pub fn log(&self, process: u32) -> PathBuf {
        Path::new(&self.0).join(format!("{process}.log"))
    }

    /// A player's log, up to where its death may have cut it.
    pub fn messages(&self, process: u32) -> impl Iterator<Item = Message> + use<> {
        let lines =
            File::open(self.log(process)).into_iter().flat_map(|log| BufReader::new(log).lines());
        lines.map_while(|line| serde_json::from_str(&line.ok()?).ok())
    }

    /// A player's stdout, to which drivers print for kernels.
    pub fn printed(&self, process: u32) -> PathBuf {
        Path::new(&self.0).join(format!("{process}.printed"))
    }

    /// What a confined player may read and write.
    pub fn policy(&self, process: u32) -> PathBuf {
        Path::new(&self.0).join(format!("{process}.policy"))
    }

    /// The one folder here that confined players may write to. The supervisor reads nothing in it.
    pub fn scratch(&self) -> PathBuf {
        Path::new(&self.0).join("scratch")
    }

    /// Where a player builds programs.
    pub fn workshop(&self, process: u32) -> PathBuf {
        self.scratch().join(format!("{process}.builds"))
    }
}
