//! Divides a wait among the commands that it waited for.

use cltape_format::CallId;
use itertools::Itertools;

use crate::commands::{Commands, Progress, Tracked};
use crate::durations::MICROSECOND;
use crate::wall::Shares;

/// Nanoseconds for a byte on a slow link, and on a usual one.
const SLOW_RATE: f64 = 0.5;
pub(crate) const USUAL_RATE: f64 = 0.1;
/// The least that a transfer takes.
const OVERHEAD: f64 = 2.0 * MICROSECOND;
/// Only a transfer of this size shows a link's rate.
const TELLING_BYTES: f64 = (1 << 20) as f64;

/// A call that blocks, or a loop of polls.
#[derive(Debug)]
pub(crate) struct Wait {
    pub lane: u32,
    pub start: u64,
    pub end: u64,
    pub share: f64,
    pub commands: Vec<CallId>,
    /// False where the process ended first.
    pub has_returned: bool,
}

#[derive(Debug, Default)]
pub(crate) struct WaitSplitter {
    /// The best that a wait for transfers alone has shown, in nanoseconds for a byte.
    rate: Option<f64>,
}

impl WaitSplitter {
    /// Call it when the commands' times have come, if any will. What no command gets goes to
    /// `shares`.
    pub fn split(&mut self, wait: &Wait, commands: &mut Commands, shares: &mut Shares) {
        let (mut kernels, mut transfers) = (Vec::new(), Vec::new());
        for &id in &wait.commands {
            let Some(place) = commands.place_of(id) else { continue };
            let command = &mut commands[place];
            command.progress = Progress::Awaited;
            kernels.extend(command.is_kernel().then_some(place));
            transfers.extend(command.is_transfer().then_some(place));
        }
        let timed =
            kernels.iter().chain(&transfers).filter_map(|&at| Some((commands[at].ran?, at)));
        let timed: Vec<_> = timed.sorted_unstable().collect();
        let length = wait.end.saturating_sub(wait.start) as f64;
        let bytes: f64 = transfers.iter().map(|&at| commands[at].size as f64).sum();
        let overhead = transfers.len().saturating_sub(1) as f64 * OVERHEAD;
        if !timed.is_empty() && wait.has_returned {
            by_device_times(wait, &timed, commands);
        } else if kernels.is_empty() && transfers.is_empty() {
            shares.other_calls += wait.share;
        } else if kernels.is_empty() {
            evenly(wait, &transfers, commands);
            if let [only] = transfers[..]
                && let Some(duration) = commands[only].estimate.filter(|_| bytes >= TELLING_BYTES)
            {
                let rate = duration as f64 / bytes;
                self.rate = Some(self.rate.map_or(rate, |best| best.min(rate)));
            }
        } else if bytes * SLOW_RATE + overhead <= length / 10.0 {
            evenly(wait, &kernels, commands);
        } else {
            shares.unsplit += wait.share;
            self.guess(wait, &kernels, &transfers, commands);
        }
    }

    /// The transfers get what their bytes should take, and the kernels the rest.
    fn guess(&self, wait: &Wait, kernels: &[usize], transfers: &[usize], commands: &mut Commands) {
        let expected = |it: &Tracked| OVERHEAD + it.size as f64 * self.rate.unwrap_or(USUAL_RATE);
        let total: f64 = transfers.iter().map(|&at| expected(&commands[at])).sum();
        let granted = total.min(wait.share);
        for &at in transfers {
            commands[at].guessed = expected(&commands[at]) * granted / total;
        }
        let shares_compilation = kernels.iter().any(|&at| commands[at].is_first);
        for &at in kernels {
            commands[at].guessed = (wait.share - granted) / kernels.len() as f64;
            commands[at].shares_compilation = shares_compilation;
        }
    }
}

/// Each moment goes to the command that ran, or else to the next one. `timed` is in order of start.
fn by_device_times(wait: &Wait, timed: &[([u64; 2], usize)], commands: &mut Commands) {
    let (mut now, last) = (wait.start, wait.end.max(wait.start));
    let scale = wait.share / (last - now).max(1) as f64;
    let mut latest = timed[0].1;
    for &([start, end], at) in timed {
        let (start, end) = (start.clamp(now, last), end.clamp(now, last));
        commands[at].latency += (start - now) as f64 * scale;
        commands[at].waited += (end - now) as f64 * scale;
        if end > now {
            (now, latest) = (end, at);
        }
    }
    commands[latest].latency += (last - now) as f64 * scale;
    commands[latest].waited += (last - now) as f64 * scale;
}

/// Launches get equal parts, and transfers get theirs by size. That tells their durations only if
/// they are all alike, and the program did little else since the first.
fn evenly(wait: &Wait, places: &[usize], commands: &mut Commands) {
    let weight =
        |it: &Tracked| OVERHEAD + if it.is_kernel() { 0.0 } else { it.size as f64 * USUAL_RATE };
    let all = || places.iter().map(|&at| &commands[at]);
    let total: f64 = all().map(weight).sum();
    let began = all().map(|it| it.id.1).min().unwrap_or(0);
    let elapsed = wait.end.saturating_sub(began) as f64;
    let in_calls =
        all().map(|it| it.in_call).sum::<f64>() + wait.end.saturating_sub(wait.start) as f64;
    let is_telling =
        wait.has_returned && in_calls >= elapsed / 2.0 && all().map(|it| it.subject).all_equal();
    let shares_compilation = all().any(|it| it.is_first);
    for &at in places {
        let command = &mut commands[at];
        let part = weight(command) / total;
        command.waited += wait.share * part;
        command.estimate = is_telling.then_some((elapsed * part) as u64);
        command.shares_compilation = shares_compilation;
    }
}
