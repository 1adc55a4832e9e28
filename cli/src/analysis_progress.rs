//! The line on a terminal that says how far an analysis is.

use std::cell::Cell;
use std::rc::Rc;

use cltape_model::text::Count;
use cltape_source::{Compiler, Inspector};

use crate::replaying::Progress;

/// Some sources are compiled after the last call has been read, so both are shown.
#[derive(Default)]
pub struct AnalysisProgress {
    line: Progress,
    percent: Cell<u64>,
    compiled: Cell<u64>,
}

impl AnalysisProgress {
    /// An inspector whose work shows in the line.
    pub fn inspector(self: &Rc<Self>, compiler: &Compiler) -> Inspector {
        let progress = Rc::clone(self);
        Inspector::new(compiler).with_progress(move || {
            progress.compiled.update(|count| count + 1);
            progress.show();
        })
    }

    pub fn read(&self, percent: u64) {
        self.percent.set(percent);
        self.show();
    }

    pub fn finish(&self) {
        self.line.eraser()();
    }

    fn show(&self) {
        let (percent, compiled) = (self.percent.get(), Count(self.compiled.get(), "source"));
        self.line
            .show(format_args!("analyzing: {percent}% of the calls read, {compiled} compiled"));
    }
}
