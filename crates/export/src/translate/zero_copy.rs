//! Memory that the recorded device worked in, and that another may hold a copy of.

use cltape_format::ObjectId;
use cltape_format::facts::Snapshot;
use cltape_format::zero_copy::ZeroCopy;
use cltape_model::{Exposed, Window};
use rustc_hash::FxHashMap;

use super::Translator;
use super::host::Place;
use crate::code::{Code, Hole, code};
use crate::loops::Topic;
use crate::runtime::Module;
use crate::variables::Variable;

/// The program's own references, each with how many snapshots still need it.
#[derive(Default)]
pub struct Kept(FxHashMap<ObjectId, (Variable, u64)>);

impl Kept {
    pub fn holds(&self, mem: ObjectId) -> bool {
        self.0.contains_key(&mem)
    }
}

impl Translator<'_, '_, '_> {
    /// Keeps a new object, if results show in its `host_ptr` after the program has released it.
    pub(super) fn keep_for_late_results(&mut self, id: ObjectId, mem: Variable) {
        let snapshots = self.common.survey.lookahead.late_snapshots(self.life.process, id);
        if snapshots > 0 {
            let kept = self.take(None, "kept", "cl_mem");
            self.emit(Topic::Memory, code!("CHECK(clRetainMemObject($ = $));", kept, mem));
            self.own.zero_copy.0.insert(id, (kept, snapshots));
        }
    }

    pub(super) fn let_go_after(&mut self, snapshot: &Snapshot) {
        let Some(id) = self.process.released_object_of(snapshot) else { return };
        match self.own.zero_copy.0.remove(&id) {
            Some((kept, 1)) => {
                self.emit(Topic::Sequel, code!("CHECK(clReleaseMemObject($));", kept));
                self.own.occupancy.give_back(kept);
                self.forget_host_pointer(id);
            }
            Some((kept, snapshots)) => drop(self.own.zero_copy.0.insert(id, (kept, snapshots - 1))),
            None => {}
        }
    }

    /// A pointer to what the device holds, without gaps. The host sees it at `place`.
    pub(super) fn fetch(&mut self, exposed: &Exposed, place: &Place) -> Option<Code> {
        // A driver may put the read behind a command that a user event holds.
        if self.has_gated_commands() { None } else { self.exchange("fetch", exposed, place) }
    }

    /// Gives the device what the host has stored at `place`, if the recorded device got it.
    pub(super) fn hand_over(&mut self, exposed: &Exposed, place: &Place) {
        if exposed.zero_copy == ZeroCopy::No || self.is_being_read(exposed.host) {
            return;
        }
        let call = self.exchange("hand_over", exposed, place);
        let Some((call, mem)) = call.zip(self.variable(exposed.mem)) else { return };
        let statement = match exposed.zero_copy {
            ZeroCopy::Yes => code!("$;", call),
            _ => code!("if (!is_kept_as_recorded($))\n    $;", mem, call),
        };
        self.emit(Topic::Transfer, statement);
    }

    fn exchange(&mut self, verb: &str, exposed: &Exposed, place: &Place) -> Option<Code> {
        let kept = self.own.zero_copy.0.get(&exposed.mem).map(|&(kept, _)| kept);
        let mem = self.variable(exposed.mem).or(kept)?;
        self.need(Module::ZeroCopy);
        let (size, host) = (Hole::Size.with(exposed.host.bytes()), place.packed(exposed.host));
        Some(match exposed.window {
            Window::Bytes { offset } => {
                code!("$_bytes($, $, $, $)", verb, mem, Hole::Size.with(offset), size, host)
            }
            Window::Pixels { origin, region } => {
                let [origin, region] = [origin, region]
                    .map(|triple| Code::array("size_t", triple.map(|n| Hole::Unsigned.with(n))));
                code!("$_pixels($, $, $, $, $)", verb, mem, origin, region, size, host)
            }
        })
    }
}
