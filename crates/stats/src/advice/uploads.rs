//! `repeated-upload` and `round-trip`: an upload brings bytes that the device already has.
//!
//! The hashes of uploads and downloads say what memory holds. A kernel that gets the memory may
//! have changed it since, which its source tells. Reading sources is slow, so repeats are grouped
//! by the kernels that came between, and only groups that matter are looked into, at the end.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Work};
use cltape_format::facts::{Done, UnknownFunction};
use cltape_format::layout::Layout;
use cltape_format::record::Fact;
use cltape_format::{CallId, Data, ObjectId};
use cltape_model::text::{Count, Size, list};
use cltape_model::{Access, Allocation, Arguments, Command, Device, DeviceId, Effect, Kernel};
use itertools::Itertools;
use opencl_sys::CL_MEM_COPY_HOST_PTR;
use rustc_hash::FxHashMap;

use super::{Conclusion, Kind, Tally, is_redacted};
use crate::Advice;
use crate::collector::Step;
use crate::commands::{Commands, Subject, Tracked};
use crate::transfers::TransferKind;

const REPEATED: Kind = Kind {
    rule: "repeated-upload",
    least_count: 1,
    help: "Upload data once, and again only when it has changed.",
};
const ROUND_TRIP: Kind = Kind {
    rule: "round-trip",
    least_count: 1,
    help: "Leave the data on the device, and give its buffer to the next kernel. If the host needs \
           the download, only the upload's time is gained.",
};

/// For one allocation.
const PIECES_KEPT: usize = 1024;
const USERS_KEPT: usize = 32;
/// For the whole run.
const DOWNLOADS_KEPT: usize = 4096;
const GROUPS_KEPT: usize = 1024;
const GROUPS_LOOKED_INTO: usize = 32;
/// Fewer bytes may equal those of another buffer by chance.
const TELLING_BYTES: u64 = 4096;

#[derive(Default)]
pub(super) struct RepeatedUploads {
    /// By the number of the call that created the allocation.
    memory: FxHashMap<u64, Contents>,
    /// The downloads whose bytes are still to come.
    pending: FxHashMap<CallId, Download>,
    /// The latest download of each digest.
    downloads: FxHashMap<u64, Download>,
    groups: Vec<Group>,
    group_numbers: FxHashMap<(bool, Vec<UserKey>), u16>,
}

/// What is known of an allocation.
#[derive(Default)]
struct Contents {
    /// By their starts. They do not overlap.
    pieces: BTreeMap<u64, Piece>,
    /// Each with the number of its latest call.
    users: Vec<(Rc<User>, u64)>,
}

struct Piece {
    layout: Layout,
    /// `None` while a download is pending.
    digest: Option<u64>,
    /// The number of the call that has shown it.
    since: u64,
    download: Option<CallId>,
}

#[derive(Clone, Copy)]
struct Download {
    allocation: u64,
    start: u64,
    address: u64,
    reach: Reach,
}

/// Within the same process, context and device, data need not pass through the host.
type Reach = (u32, Option<ObjectId>, Option<DeviceId>);

/// A kernel's parameter that got the memory.
struct User {
    kernel: Kernel,
    index: u64,
    /// `None` where its source must not be trusted.
    device: Option<Rc<Device>>,
    /// Whether `const` or the memory's flags say that it does not write.
    promises: bool,
}

/// Its build, name and index.
type UserKey = (u64, Rc<str>, u64);

struct Group {
    is_round_trip: bool,
    /// The uploads are needless only if none of these writes.
    between: Vec<Rc<User>>,
    tally: Tally,
    bytes: u64,
}

impl RepeatedUploads {
    pub fn follow_memory(&mut self, step: &Step) {
        for effect in step.effects {
            match effect {
                Effect::Freed(allocation) => drop(self.memory.remove(&allocation.call.number)),
                Effect::Requested(allocation) if allocation.flags & CL_MEM_COPY_HOST_PTR != 0 => {
                    let data = allocation.call.output(Arg::host_ptr).data();
                    if let Some((layout, data)) = allocation.whole().zip(data) {
                        let (digest, since) = (Some(data.digest()), allocation.call.number);
                        self.put(allocation, Piece { layout, digest, since, download: None });
                    }
                }
                _ => {}
            }
        }
    }

    pub fn submit(
        &mut self,
        step: &Step,
        command: &Command,
        new: &mut Tracked,
        earlier: &mut Commands,
    ) {
        if step.process.facts.no_data {
            return;
        }
        // A user event lets the host change the source later, and the command run out of turn.
        let is_in_turn = command.position().is_some();
        let context = || command.queue.and_then(|queue| step.process.objects.context_of(queue));
        let reach = || (step.event.process, context(), command.device);
        let (since, call) = (command.call.number, command.call.id);
        match (new.subject, &command.accesses[..]) {
            (Subject::Transfer(TransferKind::Upload), [host, target])
                if is_in_turn && uploaded(command).is_some() =>
            {
                let Some(allocation) = target.allocation() else { return };
                let digest = uploaded(command).map(Data::digest);
                let found = digest.and_then(|digest| self.find(digest, host, target, reach()));
                if let Some((download, between)) = found {
                    new.marks.repeat = self.group(download.is_some(), between);
                    if let Some(download) = download.and_then(|call| earlier.find(call)) {
                        download.marks.repeat = new.marks.repeat;
                    }
                }
                self.put(
                    allocation,
                    Piece { layout: target.layout, digest, since, download: None },
                );
            }
            (Subject::Transfer(TransferKind::Download), [source, host]) if is_in_turn => {
                let Some(allocation) = source.allocation() else { return };
                let layout = source.layout;
                self.put(allocation, Piece { layout, digest: None, since, download: Some(call) });
                let [start, address] = [layout, host.layout].map(|it| it.extent().start);
                let allocation = allocation.call.number;
                if self.pending.len() == DOWNLOADS_KEPT {
                    self.pending.clear();
                }
                self.pending.insert(call, Download { allocation, start, address, reach: reach() });
            }
            _ if command.work == Work::Acquire => self.memory.clear(),
            _ => self.touch(step, command, is_in_turn),
        }
    }

    pub fn learn(&mut self, fact: &Fact) {
        match fact {
            Fact::Done(Done { call, data: Some(data), .. }) => {
                let Some(download) = self.pending.remove(call) else { return };
                let contents = self.memory.get_mut(&download.allocation);
                let piece = contents.and_then(|it| it.pieces.get_mut(&download.start));
                if let Some(piece) = piece.filter(|piece| piece.download == Some(*call)) {
                    piece.digest = Some(data.digest());
                    if self.downloads.len() == DOWNLOADS_KEPT {
                        self.downloads.clear();
                    }
                    self.downloads.insert(data.digest(), download);
                }
            }
            Fact::UnknownFunction(UnknownFunction { called: true, .. }) => self.memory.clear(),
            _ => {}
        }
    }

    pub fn finish(&mut self, command: &Tracked) {
        let Some(group) = command.marks.repeat else { return };
        let group = &mut self.groups[usize::from(group)];
        if command.subject == Subject::Transfer(TransferKind::Upload) {
            group.tally.add(command.site, command.cost());
            group.bytes = group.bytes.saturating_add(command.size);
        } else {
            group.tally.time += command.cost();
        }
    }

    pub fn conclude(mut self, run: &Conclusion, gaps: &mut Vec<String>) -> [Option<Advice>; 2] {
        self.groups.sort_by(|a, b| b.tally.time.total_cmp(&a.tally.time));
        [(false, &REPEATED), (true, &ROUND_TRIP)].map(|(is_round_trip, kind)| {
            let groups = self.groups.iter().filter(|group| group.is_round_trip == is_round_trip);
            if !run.is_worthwhile(groups.clone().map(|group| group.tally.time).sum()) {
                return None;
            }
            let (mut tally, mut bytes) = (Tally::default(), 0_u64);
            let (mut doubtful, mut doubts) = (0.0, Vec::new());
            for group in groups.take(GROUPS_LOOKED_INTO) {
                let verdicts: Vec<_> =
                    group.between.iter().map(|it| (it, it.writes(run))).collect();
                if verdicts.iter().all(|&(_, writes)| writes == Some(false)) {
                    tally.merge(&group.tally);
                    bytes = bytes.saturating_add(group.bytes);
                } else if verdicts.iter().all(|&(_, writes)| writes != Some(true)) {
                    doubtful += group.tally.time;
                    let open = verdicts.iter().filter(|(_, writes)| writes.is_none());
                    doubts.extend(open.map(|(user, _)| format!("`{}`", user.kernel.name)));
                }
            }
            if run.is_worthwhile(doubtful) {
                let kernels = list(doubts.into_iter().unique(), 3);
                gaps.push(format!(
                    "whether {kernels} writes a buffer that then gets the same bytes again"
                ));
            }
            let uploads = format!("{} ({})", Count(tally.count, "upload"), Size(bytes));
            let what =
                if is_round_trip { "that were just downloaded" } else { "that were already there" };
            run.advise(kind, &tally, format!("{uploads} of bytes {what}"))
        })
    }

    /// Where the device has the bytes of an upload: the download that has shown them, if it was
    /// one, and the kernels that got the memory since.
    fn find(
        &self,
        digest: u64,
        host: &Access,
        target: &Access,
        reach: Reach,
    ) -> Option<(Option<CallId>, Vec<Rc<User>>)> {
        let at = |allocation: u64, start: u64| {
            let contents = self.memory.get(&allocation)?;
            Some((contents, contents.pieces.get(&start).filter(|it| it.digest == Some(digest))?))
        };
        let in_place = at(target.allocation()?.call.number, target.layout.extent().start);
        let in_place = in_place.filter(|(_, piece)| piece.layout == target.layout);
        let elsewhere = || {
            let download = self.downloads.get(&digest).filter(|it| it.reach == reach)?;
            let is_telling = download.address == host.layout.extent().start
                || (in_place.is_none() && target.layout.bytes() >= TELLING_BYTES);
            let found = at(download.allocation, download.start);
            found.filter(|(_, piece)| is_telling && piece.download.is_some())
        };
        let (contents, piece) = elsewhere().or(in_place)?;
        let between = contents.users.iter().filter(|(_, latest)| *latest > piece.since);
        Some((piece.download, between.map(|(user, _)| Rc::clone(user)).collect()))
    }

    fn group(&mut self, is_round_trip: bool, between: Vec<Rc<User>>) -> Option<u16> {
        let key = (is_round_trip, between.iter().map(|user| user.key()).collect());
        if self.groups.len() < GROUPS_KEPT && !self.group_numbers.contains_key(&key) {
            self.group_numbers.insert(key.clone(), self.groups.len() as u16);
            self.groups.push(Group { is_round_trip, between, tally: Tally::default(), bytes: 0 });
        }
        self.group_numbers.get(&key).copied()
    }

    fn put(&mut self, allocation: &Allocation, piece: Piece) {
        // Such memory can change without a command that names it.
        let is_open = allocation.has_address() || allocation.call.action() == Action::Import;
        if !is_open && allocation.is_granted() {
            let contents = self.memory.entry(allocation.call.number).or_default();
            contents.forget(piece.layout.extent());
            if contents.pieces.len() < PIECES_KEPT {
                contents.pieces.insert(piece.layout.extent().start, piece);
            }
        }
    }

    /// Follows a command that is no upload or download of known bytes.
    fn touch(&mut self, step: &Step, command: &Command, is_in_turn: bool) {
        for (allocation, access) in command.allocations() {
            let Some(contents) = self.memory.get_mut(&allocation.call.number) else { continue };
            let Some((launch, index)) = command.argument_of(access) else {
                if access.mode.writes() {
                    contents.forget(access.layout.extent());
                }
                continue;
            };
            // Nothing says when a launch runs that a user event holds back.
            let number = if is_in_turn { command.call.number } else { u64::MAX };
            if let Some((_, latest)) =
                contents.users.iter_mut().find(|it| it.0.is(&launch.kernel, index))
            {
                *latest = number.max(*latest);
                continue;
            }
            if contents.users.len() == USERS_KEPT {
                *contents = Contents::default();
            }
            let mut kernel = launch.kernel.clone();
            kernel.arguments = Arguments::default();
            let device = command.device.and_then(|id| step.process.device(id));
            let device = if is_redacted(&step.process.facts) { None } else { device.cloned() };
            let user = User { kernel, index, device, promises: !access.mode.writes() };
            contents.users.push((Rc::new(user), number));
        }
    }
}

/// The bytes that an upload brings, where the trace has them.
fn uploaded(command: &Command) -> Option<&Data> {
    let Work::Copy(from, _) = command.work else { return None };
    command.call.args().get(from.base()).data()
}

impl Contents {
    fn forget(&mut self, range: Range<u64>) {
        while let Some((&start, piece)) = self.pieces.range(..range.end).next_back()
            && piece.layout.extent().end > range.start
        {
            self.pieces.remove(&start);
        }
    }
}

impl User {
    fn key(&self) -> UserKey {
        (build_of(&self.kernel), Rc::clone(&self.kernel.name), self.index)
    }

    fn is(&self, kernel: &Kernel, index: u64) -> bool {
        self.index == index
            && build_of(&self.kernel) == build_of(kernel)
            && self.kernel.name == kernel.name
    }

    /// The source has the last word, since a kernel can break its promise. `None` where nothing
    /// tells.
    fn writes(&self, run: &Conclusion) -> Option<bool> {
        let device = self.device.as_ref();
        let footprint =
            device.and_then(|it| run.sources.footprint(run.trace, &self.kernel, it).ok());
        match footprint.and_then(|found| found.usages.get(self.index as usize).copied()) {
            Some(usage) if usage.writes => Some(true),
            Some(usage) if usage.is_const || !usage.is_open => Some(false),
            _ => self.promises.then_some(false),
        }
    }
}

fn build_of(kernel: &Kernel) -> u64 {
    kernel.build.as_ref().map_or(0, |build| build.call.number)
}
