//! What stands in for the recorded process's memory, and how recorded bytes get there.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use cltape_format::Data;
use cltape_format::layout::Layout;
use cltape_source::Scalar;
use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Translator, refusal};
use crate::code::{Code, Hole, code};
use crate::files::Bytes;
use crate::loops::Topic;
use crate::runtime::Module;
use crate::survey::points_into;
use crate::variables::Variable;
use crate::{Result, literals};

pub const WRONG_SIZE: &str = "the trace's data does not have the size that the call names";
pub const SYSTEM_SVM: &str =
    "points into the program's own memory (system SVM), whose contents no trace holds";

/// Stand-ins keep the program's misalignment up to this, the size of the largest vector.
pub const ALIGNMENT: u64 = 128;
/// The program holds about this much of its files at one time.
const MAX_LOADED: u64 = 256 << 20;
const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Host {
    /// The live SVM and USM allocations by their starts, each with its end.
    pub shared: BTreeMap<u64, (u64, Variable)>,
    /// Freed ones too, since data may still point into them.
    pub ever_shared: RangeSet<u64>,
    arenas: FxHashMap<u64, Place>,
    loaded: FxHashSet<Data>,
    loaded_bytes: u64,
    /// How many pending commands read loaded memory.
    pub borrowers: u64,
}

/// A pointer of the C program, and the recorded address that it stands for.
#[derive(Debug, Clone)]
pub struct Place {
    pub variable: Variable,
    pub address: u64,
    /// For all of a mapped image, its box with the pitches that the driver chooses.
    pub rows: Option<Code>,
}

/// What bytes are named and spelt after.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    pub stem: Option<Rc<str>>,
    pub scalar: Option<Scalar>,
}

impl Place {
    pub fn new(variable: Variable, address: u64) -> Self {
        Self { variable, address, rows: None }
    }

    pub fn at(&self, address: u64) -> Code {
        code!("$$", self.variable, Hole::Offset.with(address.wrapping_sub(self.address)))
    }

    /// A pointer to the bytes of a layout, without its gaps.
    pub fn packed(&self, layout: Layout) -> Code {
        let start = self.at(layout.extent().start);
        match self.rows_of(layout) {
            Some(rows) => code!("gather($, $)", start, rows),
            None => start,
        }
    }

    /// The box of a layout that has gaps. It goes through the rows, so data must vouch for them.
    pub fn rows_of(&self, layout: Layout) -> Option<Code> {
        if self.rows.is_some() {
            return self.rows.clone();
        }
        let mut runs = layout.runs();
        let (first, second) = (runs.next()?, runs.next()?);
        let (width, row_pitch) = (first.end - first.start, second.start - first.start);
        let starts = || layout.runs().map(|run| run.start - first.start);
        let rows = starts().zip(0..).take_while(|(at, row)| *at == row * row_pitch).count();
        let (slices, slice_pitch) = (layout.bytes() / width / rows as u64, starts().nth(rows));
        let figures = [width, rows as u64, slices, row_pitch, slice_pitch.unwrap_or(0)];
        Some(code!("BOX($)", Code::list(figures.map(|figure| Hole::Unsigned.with(figure)))))
    }
}

impl Translator<'_, '_, '_> {
    /// The shared allocation that holds all of a range.
    pub(super) fn in_shared(&self, range: &Range<u64>) -> Option<Place> {
        let (&start, &(end, variable)) = self.own.host.shared.range(..=range.start).next_back()?;
        (range.end <= end).then(|| Place::new(variable, start))
    }

    /// Null, or a pointer into a shared allocation or just past it.
    pub(super) fn shared_pointer(&self, address: u64) -> Option<Code> {
        match address {
            0 => Some(code!("NULL")),
            _ => Some(self.in_shared(&(address..address))?.at(address)),
        }
    }

    /// The shared allocation or the mapping that holds all of a range.
    pub(super) fn locate(&self, range: &Range<u64>) -> Option<Place> {
        let mapping = || self.own.transfers.mappings.containing(range);
        self.in_shared(range)
            .or_else(|| Some(Place { rows: None, ..mapping()?.extra.place.clone() }))
    }

    /// The memory that a range shares with other commands or objects, if it does.
    pub(super) fn in_arena(&mut self, range: &Range<u64>) -> Option<Place> {
        let arena = self.life.arenas.get(&range.start).filter(|arena| range.end <= arena.end)?;
        if !self.own.host.arenas.contains_key(&arena.start) {
            let start = arena.start - arena.start % ALIGNMENT;
            let place = self.room(Some("common".into()), start..arena.end);
            self.own.host.arenas.insert(arena.start, place);
        }
        self.own.host.arenas.get(&arena.start).cloned()
    }

    /// Memory that stands for a range until its variable is given back.
    pub(super) fn room(&mut self, stem: Option<Rc<str>>, range: Range<u64>) -> Place {
        let families = &mut self.common.program.families;
        let family = families.with_room(stem, range.end - range.start);
        Place::new(self.own.occupancy.take(families, family), range.start)
    }

    /// A pointer to the bytes. Unless they must outlast the statement, few are a plain literal.
    pub(super) fn contents(
        &mut self,
        of: &Subject,
        bytes: Bytes<'_>,
        must_last: bool,
    ) -> Result<Code> {
        let size = Hole::Size.with(bytes.len());
        let pointer = match bytes.few().map(|few| literals::array(few, of.scalar)) {
            Some(literal) if must_last => {
                self.own.host.loaded_bytes += PAGE;
                code!("copy_of($, $)", literal, size)
            }
            Some(literal) => literal,
            None => match self.common.files.data(of.stem.as_deref().unwrap_or("data"), bytes)? {
                Some(file) => {
                    if self.own.host.loaded.insert(bytes.name()) {
                        self.own.host.loaded_bytes += PAGE + bytes.len();
                    }
                    code!("load($)", file)
                }
                None => return Ok(code!("zeros($)", size)),
            },
        };
        Ok(self.with_pointers(bytes, pointer))
    }

    /// The same for what an upload carried, which is zeros in a trace without data.
    pub(super) fn upload(
        &mut self,
        of: &Subject,
        data: Option<&Data>,
        size: u64,
        must_last: bool,
    ) -> Result<Code> {
        match self.carried(data, size)? {
            Some(data) => self.contents(of, Bytes::Recorded(data), must_last),
            None => Ok(code!("zeros($)", Hole::Size.with(size))),
        }
    }

    fn carried<'d>(&mut self, data: Option<&'d Data>, size: u64) -> Result<Option<&'d Data>> {
        match data {
            Some(data) if data.len() != size => return Err(refusal(WRONG_SIZE)),
            Some(_) => {}
            None if self.process.facts.no_data => {
                self.note("the trace holds no data: zeros are uploaded, and nothing is compared");
            }
            None => {
                return Err(refusal("the bytes that it uploads could not be read when recording"));
            }
        }
        Ok(data)
    }

    pub(super) fn holds_pointers(&self, bytes: Bytes<'_>) -> bool {
        self.life.stores_pointers
            && points_into(self.common.trace, bytes, &self.own.host.ever_shared)
    }

    /// `pointer` leads to the bytes, and the result to the same with the addresses of the new run.
    pub(super) fn with_pointers(&mut self, bytes: Bytes<'_>, pointer: Code) -> Code {
        if !self.holds_pointers(bytes) {
            return pointer;
        }
        self.need(Module::Pointers);
        self.own.host.loaded_bytes += PAGE + bytes.len();
        code!("relocated($, $)", pointer, Hole::Size.with(bytes.len()))
    }

    /// Copies recorded bytes to their place. Those that pending reads are to fill are left to them.
    pub(super) fn put(
        &mut self,
        of: &Subject,
        data: Option<&Data>,
        layout: Layout,
        place: &Place,
    ) -> Result {
        let Some(data) = self.carried(data, layout.bytes())? else { return Ok(()) };
        if place.rows.is_none() && self.is_being_read(layout) {
            let (all, mut packed) = (self.common.trace.read(data)?, 0);
            for run in layout.runs() {
                for gap in self.not_being_read(&run) {
                    let part = &all[(packed + gap.start - run.start) as usize..];
                    let part = Bytes::Made(&part[..(gap.end - gap.start) as usize]);
                    self.copy(of, part, place.at(gap.start), None)?;
                }
                packed += run.end - run.start;
            }
            return Ok(());
        }
        self.copy(of, Bytes::Recorded(data), place.at(layout.extent().start), place.rows_of(layout))
    }

    fn copy(&mut self, of: &Subject, bytes: Bytes<'_>, to: Code, rows: Option<Code>) -> Result {
        let (from, size) = (self.contents(of, bytes, false)?, Hole::Size.with(bytes.len()));
        let statement = match rows {
            Some(rows) => code!("scatter($, $, $);", to, from, rows),
            None if from == code!("zeros($)", size) => code!("memset($, 0, $);", to, size),
            None => code!("memcpy($, $, $);", to, from, size),
        };
        self.emit(Topic::Transfer, statement);
        Ok(())
    }

    pub(super) fn limit_loaded(&mut self) {
        let host = &mut self.own.host;
        if host.loaded_bytes > MAX_LOADED && host.borrowers == 0 {
            (host.loaded, host.loaded_bytes) = Default::default();
            self.emit(Topic::Sequel, code!("forget_loaded();"));
        }
    }
}
