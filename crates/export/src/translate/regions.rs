//! The pointers that stand for the plan's regions, and the copying into them.

use std::ops::Range;

use cltape_format::ObjectId;
use cltape_format::api::{Action, Arg, Heap};
use cltape_format::layout::Layout;
use cltape_plan::{Expected, Invocation, Pointer, Product, Put, Region};
use opencl_sys::CL_MEM_OBJECT_IMAGE1D_ARRAY;
use rustc_hash::FxHashMap;

use super::Translator;
use super::arguments::Given;
use super::data::Subject;
use crate::Result;
use crate::code::{Code, Hole, code};
use crate::files::Bytes;
use crate::loops::Topic;
use crate::runtime::Runtime;
use crate::variables::Variable;

/// Memory that an object works in keeps the program's misalignment up to this, the size of the
/// largest vector.
const ALIGNMENT: u64 = 128;

pub type Regions = FxHashMap<Region, Base>;

/// A pointer of the C program, and the recorded address that it stands for.
pub struct Base {
    variable: Variable,
    address: u64,
    image: Option<MappedImage>,
}

struct MappedImage {
    recorded: Layout,
    /// Its box, with the pitches that the driver chooses.
    rows: Code,
    pitches: [Variable; 2],
}

impl Translator<'_, '_, '_> {
    pub fn reserve(&mut self, region: Region, range: Range<u64>) {
        let (stem, aligned) =
            (self.subject.clone().unwrap_or_default().stem, range.start - range.start % ALIGNMENT);
        let (stem, address) = match region {
            Region::Arena(_) => (Some("common".into()), aligned),
            Region::HostPointer(_) => (stem, aligned),
            _ => (stem, range.start),
        };
        let variable = if matches!(region, Region::HostPointer(_)) {
            let variable = self.new_variable(stem, "storage", "char *");
            let size = Hole::Size.with(range.end - address);
            self.emit(Topic::Transfer, code!("$ = host_memory($);", variable, size));
            variable
        } else {
            let families = &mut self.shared.program.families;
            let family = families.with_room(stem, range.end - address);
            self.own.occupancy.take(families, family)
        };
        self.own.regions.insert(region, Base { variable, address, image: None });
    }

    /// The variable for what a map or an allocation returns. A map is given those for its pitches.
    pub fn add_result(
        &mut self,
        it: &Invocation,
        (region, recorded): (Region, Layout),
        given: &mut Given,
    ) -> Variable {
        let (args, stem) = (it.args(), self.subject.clone().unwrap_or_default().stem);
        let role = match it.action() {
            Action::Allocate(Heap::Svm) => "svm",
            Action::Allocate(_) => "usm",
            Action::Query => "address",
            _ => "map",
        };
        let variable = self.new_variable(stem.clone(), role, "char *");
        if it.action() == Action::Query {
            given.push((Arg::param_value_size, code!("sizeof $", variable)));
            given.push((Arg::param_value, code!("&$", variable)));
        }
        let image = args.object(Arg::image).and_then(|id| self.objects().image(id));
        let image =
            image.zip(args.get(Arg::region).ints()).filter(|_| it.expected == Expected::Success);
        let image = image.map(|(image, [width, rows, slices])| {
            let pitches @ [row, slice] = [Arg::row_pitch, Arg::slice_pitch].map(|pitch| {
                let variable = self.new_variable(stem.clone(), pitch.name(), "size_t");
                given.push((pitch, code!("&$", variable)));
                variable
            });
            // The layers of a 1D array are the rows of its regions, and step by the slice pitch.
            let row = if image.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { slice } else { row };
            let extent = [width * image.pixel, rows, slices].map(|n| Hole::Unsigned.with(n));
            let rows = code!("BOX($, $, $)", Code::list(extent), row, slice);
            MappedImage { recorded, rows, pitches }
        });
        self.own.regions.insert(region, Base { variable, address: recorded.extent().start, image });
        variable
    }

    /// Follows a call. If that gives the address of memory, data may come to point into it.
    pub fn note_recorded_address(&mut self, it: &Invocation) {
        if let (Action::Allocate(_) | Action::Query, Some(Product::Memory(region, layout))) =
            (it.action(), &it.product)
            && self.life.stores_pointers
            && it.expected == Expected::Success
        {
            let (range, size) = (layout.extent(), Hole::Size.with(layout.bytes()));
            let (here, there) = (self.address(*region, range.start), Hole::Hex.with(range.start));
            self.need(Runtime::Pointers);
            self.emit(Topic::Memory, code!("note_recorded_address($, $, $);", here, size, there));
            self.own.loaded.ever_shared.insert(range);
        }
    }

    pub fn attach(&mut self, region: Region, object: ObjectId) {
        if let Some((mem, base)) = self.variable(object).zip(self.own.regions.get(&region)) {
            self.emit(Topic::Memory, code!("free_with($, $);", mem, base.variable));
        }
    }

    pub fn discard(&mut self, region: Region) {
        if let Region::Source(call) = region {
            self.own.loaded.borrowers.remove(&call);
        }
        if let Some(Base { variable, image, .. }) = self.own.regions.remove(&region) {
            let pitches = image.into_iter().flat_map(|image| image.pitches);
            pitches.chain([variable]).for_each(|free| self.own.occupancy.give_back(free));
        }
    }

    pub fn address(&self, region: Region, address: u64) -> Code {
        self.own.regions.get(&region).map_or(code!("NULL"), |base| {
            code!("$$", base.variable, Hole::Offset.with(address.wrapping_sub(base.address)))
        })
    }

    pub fn pointer(&self, pointer: Option<Pointer>) -> Code {
        pointer.map_or(code!("NULL"), |Pointer { region, address }| self.address(region, address))
    }

    /// A pointer to the bytes of a layout, without its gaps.
    pub fn packed(&self, region: Region, layout: Layout) -> Code {
        let start = self.address(region, layout.extent().start);
        match self.rows_of(region, layout) {
            Some(rows) => code!("gather($, $)", start, rows),
            None => start,
        }
    }

    /// The box of a layout that has gaps. It goes through the rows, so data must vouch for them.
    fn rows_of(&self, region: Region, layout: Layout) -> Option<Code> {
        let image = self.own.regions.get(&region)?.image.as_ref();
        if let Some(image) = image.filter(|it| it.recorded == layout) {
            return Some(image.rows.clone());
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

    pub fn subject_in(&self, region: Region) -> Subject {
        let family = self.own.regions.get(&region).map(|base| base.variable.family);
        let stem = family.and_then(|it| self.shared.program.families.get(it).stem.clone());
        Subject { stem, scalar: None }
    }

    pub fn put(&mut self, put @ &Put { ref data, region, layout, .. }: &Put) -> Result {
        let of = self.subject.clone().unwrap_or_else(|| self.subject_in(region));
        let is_image = self.own.regions.get(&region).is_some_and(|base| base.image.is_some());
        if put.only.is_none() || is_image {
            let to = self.address(region, layout.extent().start);
            return self.copy(&of, Bytes::Recorded(data), to, self.rows_of(region, layout));
        }
        let (all, mut packed) = (self.shared.trace.read(data)?, 0);
        for run in layout.runs() {
            for part in put.parts_of(run.clone()) {
                let bytes = &all[(packed + part.start - run.start) as usize..]
                    [..(part.end - part.start) as usize];
                self.copy(&of, Bytes::Made(bytes), self.address(region, part.start), None)?;
            }
            packed += run.end - run.start;
        }
        Ok(())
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
}
