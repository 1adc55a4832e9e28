//! The statements that compare results with the recording, and that exchange them with a device
//! which holds a copy of what the recorded one worked in.

use cltape_compare::Shape;
use cltape_format::facts::Snapshot;
use cltape_format::layout::Layout;
use cltape_format::zero_copy::ZeroCopy;
use cltape_format::{CallId, Data};
use cltape_model::{Command, Exposed, Mode, Process, Window};
use cltape_plan::Region;
use rustc_hash::FxHashMap;

use super::Translator;
use super::data::Subject;
use crate::Result;
use crate::code::{Code, Hole, code, string};
use crate::description::describe;
use crate::files::Bytes;
use crate::loops::Topic;
use crate::runtime::Runtime;

pub const UNCOMPARED: &str =
    "some results that the program could read without a call were not compared";

/// A longer description of types goes into a file.
const MAX_DESCRIPTION: usize = 60;

#[derive(Default)]
pub struct Comparisons {
    /// How many have been compared.
    count: u64,
    /// What pending reads and maps deliver, with its types.
    pending: FxHashMap<CallId, (Subject, Option<Shape>)>,
}

impl Comparisons {
    /// The trace has said what a read delivered. That is compared once its end is proven.
    pub fn forget(&mut self, read: CallId, process: &Process) {
        if self.pending.contains_key(&read) && process.pending().all(|(it, _)| it.call.id != read) {
            self.pending.remove(&read);
        }
    }
}

impl Translator<'_, '_, '_> {
    /// Later launches must not change the types of what a command reads now.
    pub fn expect_read(&mut self, command: &Command) {
        if command.launches.is_empty()
            && self.life.has_results
            && let Some((from, access)) =
                command.allocations().find(|(_, it)| it.mode == Mode::Read)
            && let Some(subject) = self.subject.clone()
        {
            let shape = self.shape(from.call.number, access.layout);
            self.own.read_backs.pending.insert(command.call.id, (subject, shape));
        }
    }

    /// `None` for a layout with too many rows.
    fn shape(&mut self, allocation: u64, layout: Layout) -> Option<Shape> {
        let (writers, types) = (&self.shared.writers, &self.shared.types);
        (layout.coarsened() == layout).then(|| writers.shape(allocation, layout, types))
    }

    pub fn compare_delivery(
        &mut self,
        read: CallId,
        (region, layout): (Region, Layout),
        data: &Data,
    ) -> Result {
        let known = self.own.read_backs.pending.remove(&read);
        let (subject, shape) = known.unwrap_or_else(|| (self.subject_in(region), None));
        self.compare(&subject, self.packed(region, layout), data, shape)
    }

    pub fn compare_snapshot(
        &mut self,
        snapshot: &Snapshot,
        region: Region,
        exposed: Option<&Exposed>,
    ) -> Result {
        let shown = self.process.shown_by(snapshot);
        let shape = shown.and_then(|(from, within)| self.shape(from.call.number, within));
        let fetched = exposed.and_then(|exposed| self.exchange("fetch", exposed, region));
        let actual = fetched.unwrap_or_else(|| self.address(region, snapshot.address));
        self.compare(&self.subject_in(region), actual, &snapshot.data, shape)
    }

    pub fn hand_over(&mut self, exposed: &Exposed, region: Region) {
        let call = self.exchange("hand_over", exposed, region);
        let Some((call, mem)) = call.zip(self.variable(exposed.mem)) else { return };
        let statement = match exposed.zero_copy {
            ZeroCopy::Yes => code!("$;", call),
            _ => code!("if (!is_kept_as_recorded($))\n    $;", mem, call),
        };
        self.emit(Topic::Transfer, statement);
    }

    fn exchange(&mut self, verb: &str, exposed: &Exposed, region: Region) -> Option<Code> {
        let mem = self.variable(exposed.mem)?;
        self.need(Runtime::ZeroCopy);
        let (size, host) =
            (Hole::Size.with(exposed.host.bytes()), self.packed(region, exposed.host));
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

    fn compare(&mut self, of: &Subject, actual: Code, data: &Data, shape: Option<Shape>) -> Result {
        let name =
            |role: &str| of.stem.as_ref().map_or(role.to_owned(), |stem| format!("{stem}-{role}"));
        let shape = shape.unwrap_or_default();
        let scalar = shape.scalar(data.len()).or(of.scalar);
        let expected = Subject { stem: Some(name("expected").into()), scalar };
        let expected = self.contents(&expected, Bytes::Recorded(data), false)?;
        let types = match describe(&shape) {
            short if short.len() <= MAX_DESCRIPTION => code!("$", string(short.as_bytes())),
            long => {
                let file = Subject { stem: Some(name("types").into()), scalar: None };
                self.contents(&file, Bytes::Made(long.as_bytes()), false)?
            }
        };
        let size = Hole::Size.with(data.len());
        let arguments = Code::list([types, size, actual, expected]);
        let statement = match &shape.lineage.ordered_by {
            Some(by) => {
                code!("EXPECT_AFTER_ATOMICS($, $);", string(by.to_string().as_bytes()), arguments)
            }
            None => code!("EXPECT($);", arguments),
        };
        self.emit(Topic::Sequel, statement);
        self.own.read_backs.count += 1;
        if shape.lineage.is_iterated() {
            let (first, own) = (&mut self.shared.program.first_iterated, self.own.read_backs.count);
            *first = Some(first.map_or(own, |first| first.min(own)));
        }
        Ok(())
    }
}
