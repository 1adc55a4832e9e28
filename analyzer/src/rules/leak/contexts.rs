//! Contexts that the program has released, and that their leaked children keep alive.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cltape_format::Call;
use cltape_format::api::ObjectType;
use cltape_format::facts::End;
use cltape_model::text::{Count, list};
use cltape_model::{Object, Objects, Stamp};

use super::{RULE, remedy, typical_creation};
use crate::run::TraceStep;
use crate::{Finding, Severity, Site};

/// So many that only events keep alive are a leak, even if those are released at last.
const PILE: u64 = 4;
const KINDS_SHOWN: usize = 4;

#[derive(Default)]
pub(super) struct Contexts {
    /// The number of the call that made the latest.
    latest: u64,
    /// How many released ones were alive at the last look, which is repeated when they double.
    seen: u64,
    pile: Option<Finding>,
}

/// A released context, and the objects in it that the program still holds.
struct Pinned<'a> {
    released: Stamp,
    children: Vec<&'a Object>,
}

impl Contexts {
    pub fn add(&mut self, step: &TraceStep, call: &Call) {
        self.latest = call.number;
        let released = step.process.objects.released_contexts();
        if released >= PILE.max(2 * self.seen) {
            self.seen = released;
            let mut pinned = Pinned::all(&step.process.objects);
            pinned.retain(Pinned::has_only_events);
            if pinned.len() as u64 >= PILE {
                self.pile = finding(step, &pinned, Severity::Warning);
                if let Some(pile) = &mut self.pile {
                    pile.note(format!("that is the count at call {}", call.number));
                }
            }
        }
    }

    /// `is_explained` says that another leak of this process has been found.
    pub fn finding(self, step: &TraceStep, end: End, is_explained: bool) -> Option<Finding> {
        let pinned = Pinned::all(&step.process.objects);
        let replaced = pinned.iter().filter(|it| it.released.number < self.latest).count();
        // A process that failed may not have come to its clean-up.
        let is_orderly = end.exit_code == Some(0);
        let severity = match replaced {
            2.. => Severity::Warning,
            1 if is_orderly => Severity::Warning,
            _ if self.pile.is_some() || !is_orderly || is_explained => return self.pile,
            _ if pinned.iter().any(Pinned::has_only_events) => Severity::Warning,
            _ => Severity::Note,
        };
        finding(step, &pinned, severity)
    }
}

impl<'a> Pinned<'a> {
    /// In the order of their creation.
    fn all(objects: &'a Objects) -> Vec<Self> {
        if objects.released_contexts() == 0 {
            return Vec::new();
        }
        let mut pinned = BTreeMap::new();
        for child in objects.iter().filter(|object| object.references > 0) {
            if let Some(context) = child.context.and_then(|id| objects.get(id))
                && let Some(released) = context.released
            {
                let new = || Self { released, children: Vec::new() };
                pinned.entry(context.created_by()).or_insert_with(new).children.push(child);
            }
        }
        pinned.into_values().collect()
    }

    /// The program has cleaned up all else, so it does not know that it owns the events.
    fn has_only_events(&self) -> bool {
        self.children.iter().all(|child| child.state.kind() == ObjectType::Event)
    }
}

fn finding(step: &TraceStep, pinned: &[Pinned], severity: Severity) -> Option<Finding> {
    let mut by_noun = BTreeMap::<_, Vec<&Object>>::new();
    for child in pinned.iter().flat_map(|context| &context.children) {
        by_noun.entry(child.state.noun()).or_default().push(child);
    }
    let mut kinds: Vec<_> = by_noun.into_iter().collect();
    kinds.sort_by_key(|(_, children)| Reverse(children.len()));
    let counts =
        kinds.iter().map(|(noun, children)| Count(children.len() as u64, noun).to_string());
    let subject = match pinned.len() as u64 {
        1 => "a released context is".to_owned(),
        count => format!("{} are", Count(count, "released context")),
    };
    let message = format!("{subject} kept alive by {}", list(counts, KINDS_SHOWN));
    let mut finding = Finding::new(&RULE, severity, message);
    for (noun, children) in kinds.iter().take(KINDS_SHOWN) {
        let created = typical_creation(children.iter().copied())?;
        finding.cite(Site::stamped(step.id, created), format!("makes one such {noun}"));
    }
    finding.cite(Site::stamped(step.id, pinned.first()?.released), "leaves the context alive");
    finding
        .note("a context keeps what the driver set aside for it until its last child is released");
    Some(finding.with_help(remedy(kinds.first()?.1.first()?.state.kind())))
}
