//! Recorded bytes, as literals or as files that the program loads.

use cltape_format::api::Action;
use cltape_format::{Call, Data};
use cltape_model::{Effect, Scalar};
use rangemap::RangeSet;
use rustc_hash::FxHashSet;

use super::Translator;
use crate::code::{Code, Hole, code};
use crate::files::Bytes;
use crate::loops::Topic;
use crate::runtime::Runtime;
use crate::survey::points_into;
use crate::variables::Stem;
use crate::{Result, literals};

/// The program holds about this much of its files at one time.
const MAX_LOADED: u64 = 256 << 20;
const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Loaded {
    files: FxHashSet<Data>,
    bytes: u64,
    /// The pending commands that read loaded memory, by the numbers of their calls.
    pub borrowers: FxHashSet<u64>,
    /// The shared allocations. Freed ones too, since data may still point into them.
    pub ever_shared: RangeSet<u64>,
}

/// What bytes are named and spelt after.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    pub stem: Stem,
    pub scalar: Option<Scalar>,
}

impl Translator<'_, '_, '_> {
    /// The object or allocation whose bytes a call carries.
    pub fn subject_of(&mut self, call: &Call, effects: &[Effect]) -> Option<Subject> {
        let creation = match (call.action(), call.args().memory()) {
            (Action::CreateBuffer | Action::CreateImage | Action::Allocate(_), _) => call.number,
            (Action::Enqueue(_), Some(mem)) => self.objects().get(mem)?.created_by(),
            _ => effects.iter().find_map(|effect| match effect {
                Effect::Submitted(it) if it.launches.is_empty() => {
                    Some(it.allocations().next()?.0.call.number)
                }
                _ => None,
            })?,
        };
        Some(Subject { stem: self.argument_name(creation), scalar: self.scalar_of(creation) })
    }

    /// A pointer to the bytes. Unless they must outlast the statement, few are a plain literal.
    pub fn contents(&mut self, of: &Subject, bytes: Bytes<'_>, must_last: bool) -> Result<Code> {
        let (size, loaded) = (Hole::Size.with(bytes.len()), &mut self.own.loaded);
        let pointer = match bytes.few().map(|few| literals::array(few, of.scalar)) {
            Some(literal) if must_last => {
                loaded.bytes += PAGE;
                code!("copy_of($, $)", literal, size)
            }
            Some(literal) => literal,
            None => {
                match self.shared.files.data.add(of.stem.as_deref().unwrap_or("data"), bytes)? {
                    Some(file) => {
                        if loaded.files.insert(bytes.name()) {
                            loaded.bytes += PAGE + bytes.len();
                        }
                        file
                    }
                    None => return Ok(code!("zeros($)", size)),
                }
            }
        };
        Ok(self.with_pointers(bytes, pointer))
    }

    pub fn holds_pointers(&self, bytes: Bytes<'_>) -> bool {
        self.life.stores_pointers
            && points_into(self.shared.trace, bytes, &self.own.loaded.ever_shared)
    }

    /// `pointer` leads to the bytes, and the result to the same with the addresses of the new run.
    pub fn with_pointers(&mut self, bytes: Bytes<'_>, pointer: Code) -> Code {
        if !self.holds_pointers(bytes) {
            return pointer;
        }
        self.need(Runtime::Pointers);
        self.own.loaded.bytes += PAGE + bytes.len();
        code!("relocated($, $)", pointer, Hole::Size.with(bytes.len()))
    }

    pub fn limit_loaded(&mut self) {
        let loaded = &mut self.own.loaded;
        if loaded.bytes > MAX_LOADED && loaded.borrowers.is_empty() {
            (loaded.files, loaded.bytes) = Default::default();
            self.emit(Topic::Sequel, code!("forget_loaded();"));
        }
    }
}
