//! What a trace's header tells, at a cost that does not grow with the trace.

use std::path::Path;

use super::OpenError;
use super::trace::open_first_page;
use crate::RunId;
use crate::container::{Header, counter, u64_at};

#[derive(Debug, Clone, Copy)]
pub struct Overview {
    pub run: RunId,
    /// How many processes have joined.
    pub processes: u64,
    pub file_size: u64,
    /// Whether `--keep-last` has dropped the start of the run.
    pub lacks_start: bool,
}

impl Overview {
    pub fn of(path: &Path) -> Result<Self, OpenError> {
        let (file, page) = open_first_page(path)?;
        let Header { run, lacks_start, .. } = Header::decode(&page)?;
        Ok(Self {
            run,
            lacks_start,
            processes: u64_at(&page, counter::PROCESSES),
            file_size: file.metadata()?.len(),
        })
    }
}
