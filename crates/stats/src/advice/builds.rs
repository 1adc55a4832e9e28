//! `repeated-build`: a process builds the same code with the same options again.

use std::hash::{DefaultHasher, Hash, Hasher};

use cltape_format::api::{Action, Arg};
use cltape_format::{Call, CallId, ObjectId, Value};
use cltape_model::text::Count;
use cltape_model::{Build, Command, Effect, Origin};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Conclusion, Kind, Tally, is_redacted};
use crate::Advice;
use crate::collector::Step;
use crate::commands::Tracked;

const KIND: Kind = Kind {
    rule: "repeated-build",
    least_count: 1,
    help: "Build each program once, and keep it or its kernels.",
};
const KEPT: usize = 1 << 16;

#[derive(Default)]
pub(super) struct RepeatedBuilds {
    seen: FxHashSet<u64>,
    /// The digest of each program's binaries, until it is built.
    binaries: FxHashMap<(u32, ObjectId), u64>,
    repeats: FxHashSet<CallId>,
    tally: Tally,
}

impl RepeatedBuilds {
    pub fn enter(&mut self, step: &Step, call: &Call) {
        if self.seen.len().max(self.binaries.len()).max(self.repeats.len()) >= KEPT {
            *self = Self { tally: std::mem::take(&mut self.tally), ..Self::default() };
        }
        let process = step.event.process;
        if call.action() == Action::CreateProgram
            && let binaries @ [_, ..] = call.args().get(Arg::binaries).list()
            && let Some(binaries) = binaries.iter().map(Value::data).collect::<Option<Vec<_>>>()
            && let Some(program) = call.result().object()
        {
            let mut hasher = DefaultHasher::new();
            binaries.hash(&mut hasher);
            self.binaries.insert((process, program), hasher.finish());
        }
        if let Some(Effect::Built(build)) = step.effects.first()
            && call.succeeded()
            && !is_redacted(&step.process.facts)
        {
            let binary = call.args().subject().and_then(|id| self.binaries.remove(&(process, id)));
            if identity(process, build, binary).is_some_and(|key| !self.seen.insert(key)) {
                self.repeats.insert(call.id);
            }
        }
    }

    pub fn exit(&mut self, step: &Step, call: &Call, share: f64) {
        if call.action().runs_compiler() && self.repeats.contains(&call.id) {
            self.tally.add(step.site(call), share);
        }
    }

    /// Whether it launches a kernel of such a build.
    pub fn is_repeated(&self, command: &Command) -> bool {
        let mut builds = command.launches.iter().filter_map(|launch| launch.kernel.build.as_ref());
        builds.any(|build| self.repeats.contains(&build.call.id))
    }

    pub fn finish(&mut self, command: &Tracked, compilation: f64) {
        if command.marks.is_rebuilt {
            self.tally.time += compilation;
        }
    }

    pub fn conclude(&self, run: &Conclusion) -> Option<Advice> {
        let builds = Count(self.tally.count, "build");
        run.advise(
            &KIND,
            &self.tally,
            format!("{builds} of code that was built before, with the same options"),
        )
    }
}

/// A hash of all that decides a build's result. `None` where some of that is not in the trace.
fn identity(process: u32, build: &Build, binary: Option<u64>) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (process, build.call.function, build.options(), &build.devices).hash(&mut hasher);
    for constant in &build.specializations {
        format!("{:?}", constant.values.get(1..)).hash(&mut hasher);
    }
    match (&build.origin, build.sources()) {
        (Origin::Binary(_), _) => binary?.hash(&mut hasher),
        (Origin::Il(module), _) => module.hash(&mut hasher),
        (_, (_, false)) => return None,
        (_, (sources, true)) => {
            for (part, source) in sources {
                if !part.includes.gaps.is_empty() {
                    return None;
                }
                (source, part.options(), &part.named_headers).hash(&mut hasher);
                part.includes.files.iter().for_each(|file| file.contents.hash(&mut hasher));
            }
        }
    }
    Some(hasher.finish())
}
