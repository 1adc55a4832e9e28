//! The program's variables.
//!
//! Objects that deserve the same name form a family, which is an array if several are alive at
//! once. An object takes the lowest free place, so each round of a loop uses the same variables or
//! counts through them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::code::{Code, Hole, Part};

/// What variables and files are named after, if anything.
pub type Stem = Option<Rc<str>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Family(usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Variable {
    pub family: Family,
    pub index: u64,
}

#[derive(Debug)]
pub struct Declaration {
    pub name: String,
    pub stem: Stem,
    pub c_type: &'static str,
    pub len: u64,
    /// For host memory, the bytes that each member points to.
    pub room: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Families {
    all: Vec<Declaration>,
    /// By the name that it would like, and the order of magnitude of its room.
    wished: FxHashMap<(String, u32), Family>,
    namesakes: FxHashMap<String, u64>,
}

impl Families {
    /// The family `stem_role`. The role keeps a name clear of C's own, and tells its type.
    pub fn named(&mut self, stem: Stem, role: &str, c_type: &'static str) -> Family {
        self.find(stem, role, c_type, 0)
    }

    /// A family of host memory. Its members all get the largest size, so it holds like sizes only.
    pub fn with_room(&mut self, stem: Stem, size: u64) -> Family {
        let family = self.find(stem, "host", "char *", size.max(1 << 16).ilog2() / 4);
        let room = &mut self.all[family.0].room;
        *room = Some(size).max(*room);
        family
    }

    fn find(&mut self, stem: Stem, role: &str, c_type: &'static str, order: u32) -> Family {
        let wish = stem.as_ref().map_or_else(|| role.to_owned(), |stem| format!("{stem}_{role}"));
        *self.wished.entry((wish, order)).or_insert_with_key(|(wish, _)| {
            let count = self.namesakes.entry(wish.clone()).or_default();
            *count += 1;
            let name = if *count == 1 { wish.clone() } else { format!("{wish}_{count}") };
            self.all.push(Declaration { name, stem, c_type, len: 0, room: None });
            Family(self.all.len() - 1)
        })
    }

    /// The only program needs no name of its own, and the only kernel no long one.
    pub fn shorten(&mut self) {
        for (c_type, role, longest) in [("cl_program", "program", 0), ("cl_kernel", "kernel", 24)] {
            let mut of_type = self.all.iter_mut().filter(|family| family.c_type == c_type);
            if let (Some(only), None) = (of_type.next(), of_type.next())
                && only.name.len() > longest
            {
                role.clone_into(&mut only.name);
            }
        }
    }

    pub fn get(&self, family: Family) -> &Declaration {
        &self.all[family.0]
    }

    pub fn declarations(&self) -> impl Iterator<Item = &Declaration> {
        self.all.iter().filter(|family| family.len > 0)
    }

    pub fn member(&mut self, family: Family, index: u64) -> Variable {
        let len = &mut self.all[family.0].len;
        *len = (*len).max(index + 1);
        Variable { family, index }
    }
}

/// Which variables one process is using.
#[derive(Debug, Default)]
pub struct Occupancy(BTreeMap<Family, Places>);

#[derive(Debug, Default)]
struct Places {
    ever_used: u64,
    free: BTreeSet<u64>,
}

impl Occupancy {
    pub fn take(&mut self, families: &mut Families, family: Family) -> Variable {
        match self.0.entry(family).or_default().free.pop_first() {
            Some(index) => Variable { family, index },
            None => self.take_unused(families, family),
        }
    }

    /// Those that are taken in this way one after the other are neighbours.
    pub fn take_unused(&mut self, families: &mut Families, family: Family) -> Variable {
        let places = self.0.entry(family).or_default();
        places.ever_used += 1;
        families.member(family, places.ever_used - 1)
    }

    pub fn give_back(&mut self, Variable { family, index }: Variable) {
        self.0.entry(family).or_default().free.insert(index);
    }

    /// Each family, with how many of its members have been used.
    pub fn used(&self) -> impl Iterator<Item = (Family, u64)> {
        self.0.iter().map(|(&family, places)| (family, places.ever_used))
    }
}

impl Part for Variable {
    fn append_to(&self, code: &mut Code) {
        Hole::Variable(self.family).with(self.index).append_to(code);
    }
}
