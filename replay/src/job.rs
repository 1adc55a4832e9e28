//! What passes between the supervisor and a player.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cltape_format::CallId;
use serde::{Deserialize, Serialize};

use crate::Outcome;

/// A player's orders, which it reads from stdin.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub trace: OsString,
    pub process: u32,
    /// Its place on the board.
    pub seat: usize,
    /// As in [`Placement`](crate::placement::Placement).
    pub targets: BTreeMap<String, usize>,
    pub fallback: usize,
    pub pattern: Option<Pattern>,
    /// The private folder of this run.
    pub folder: OsString,
}

/// What fresh memory is filled with. No bit is the same in both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    First = 0x5a,
    Second = 0xa5,
}

/// One line of a player's log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Message {
    /// Something incidental was changed to suit the device.
    Adapted(String),
    Note(String),
    Halt(Halt),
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

/// The files in a run's folder.
pub struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    pub fn board(&self) -> PathBuf {
        self.0.join("board")
    }

    /// A trace that holds, as `Done` facts, each read-back that differs from the recording.
    pub fn differences(&self) -> PathBuf {
        self.0.join("differences")
    }

    pub fn log(&self, process: u32) -> PathBuf {
        self.0.join(format!("{process}.log"))
    }

    /// What the driver and the kernels print.
    pub fn output(&self, process: u32) -> PathBuf {
        self.0.join(format!("{process}.output"))
    }

    /// Where a player builds programs.
    pub fn workshop(&self, process: u32) -> PathBuf {
        self.0.join(format!("{process}.builds"))
    }
}

/// Names a snapshot of shared memory, which no call delivers, as calls name other read-backs.
/// No call is in lane 0.
pub fn snapshot_id(time: u64) -> CallId {
    CallId(0, time)
}
