//! `--sources`, for the commands that can run a trace with edited kernels.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cltape_edit::Edited;
use cltape_format::read::Trace;
use cltape_inspect::{Replayer, sources};
use cltape_replay::{Observer, Options};

use crate::{commands, output, traces};

#[derive(Debug, Default, clap::Args)]
pub struct SourcesOption {
    /// Build the edited files in this folder, which `cltape sources` wrote, instead of the recorded
    /// programs
    #[arg(long, value_name = "DIR")]
    sources: Option<PathBuf>,
}

/// A trace, and what edited sources have made of it.
pub struct OpenTrace {
    pub recorded: Trace,
    edited: Option<Edited>,
    pub changed_kernels: BTreeSet<String>,
}

impl SourcesOption {
    pub fn is_given(&self) -> bool {
        self.sources.is_some()
    }

    pub fn open(&self, trace: &Path) -> anyhow::Result<OpenTrace> {
        self.open_as(trace, self.sources.as_deref().unwrap_or(Path::new("")))
    }

    /// For a result that may be sent, and so must not hold the folder's path.
    pub fn open_for_output(&self, trace: &Path) -> anyhow::Result<OpenTrace> {
        self.open_as(trace, Path::new(""))
    }

    fn open_as(&self, trace: &Path, shown_as: &Path) -> anyhow::Result<OpenTrace> {
        let recorded = traces::open(trace)?;
        let Some(folder) = &self.sources else {
            return Ok(OpenTrace { recorded, edited: None, changed_kernels: BTreeSet::new() });
        };
        let applied = sources::apply(&recorded, folder, shown_as, &commands::compiler()?)?;
        applied.remarks.iter().for_each(output::remark);
        Ok(OpenTrace { recorded, edited: applied.edited, changed_kernels: applied.kernels })
    }
}

impl OpenTrace {
    /// With the edits, if there are any.
    pub fn trace(&self) -> &Trace {
        self.edited.as_ref().map_or(&self.recorded, |edited| &edited.trace)
    }

    pub fn is_edited(&self) -> bool {
        self.edited.is_some()
    }

    pub fn replayer<'a>(
        &'a self,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Replayer<'a> {
        Replayer { trace: self.trace(), options, observer, is_edited: self.is_edited() }
    }
}
