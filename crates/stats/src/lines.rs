//! The places in the program that a total comes from.

use std::cmp::Reverse;

use cltape_format::Call;
use cltape_model::callers::Callers;

use crate::{HostLine, Nanos};

const KEPT: usize = 32;
const REPORTED: usize = 3;

/// A call, by what it takes to name its host line.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Site {
    pub process: u32,
    pub stack: Option<u32>,
    pub call: u64,
}

impl Site {
    pub fn of(process: u32, call: &Call) -> Self {
        Self { process, stack: call.stack, call: call.number }
    }
}

/// Time by call stack. Where there are too many, a new one replaces that with the least.
#[derive(Debug, Default, Clone)]
pub(crate) struct Lines(Vec<(Site, f64)>);

impl Lines {
    #[inline]
    pub fn add(&mut self, site: Site, time: f64) {
        let is_same = |known: &Site| (known.process, known.stack) == (site.process, site.stack);
        if site.stack.is_none() {
            return;
        }
        if let Some((_, total)) = self.0.iter_mut().find(|(known, _)| is_same(known)) {
            *total += time;
        } else if self.0.len() < KEPT {
            self.0.push((site, time));
        } else if let Some(least) = self.0.iter_mut().min_by(|a, b| a.1.total_cmp(&b.1)) {
            *least = (site, time);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&(site, time)| self.add(site, time));
    }

    /// The dearest first. Stacks that lead to the same line count together.
    pub fn named(&self, callers: &Callers) -> Vec<HostLine> {
        let mut lines: Vec<HostLine> = Vec::new();
        for &(Site { process, stack, call }, time) in &self.0 {
            // All calls of Python's `ctypes` come through libffi, which tells nothing.
            let host = callers.get(process, stack).filter(|it| !it.module.starts_with("libffi"));
            let Some(host) = host else { continue };
            let new = HostLine { host: host.clone(), call, seconds: Nanos(time as u64) };
            match lines.iter_mut().find(|line| line.describe() == new.describe()) {
                Some(line) => line.seconds.0 = line.seconds.0.saturating_add(time as u64),
                None => lines.push(new),
            }
        }
        lines.sort_by_key(|line| Reverse(line.seconds));
        lines.truncate(REPORTED);
        lines
    }
}
