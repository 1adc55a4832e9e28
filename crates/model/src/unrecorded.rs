//! The calls that a trace lacks: those of extension functions that the recorder did not know.

use std::collections::BTreeMap;

use cltape_format::Call;
use cltape_format::api::{Arg, Function, is_query};
use cltape_format::facts::{self, UnknownFunction};

use crate::text::{self, Printable};

/// A trace can claim any number of functions.
const MAX_NAMES: usize = 1000;
const NAMES_LISTED: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct Unrecorded(BTreeMap<String, FunctionUse>);

#[derive(Debug, Clone, Copy, Default)]
struct FunctionUse {
    was_called: bool,
    /// The lookups that gave the program an address by which it could call unnoticed.
    unwatched: u64,
}

impl Unrecorded {
    /// The functions that the program called.
    pub fn called(&self) -> impl Iterator<Item = &str> {
        self.names(|it| it.was_called)
    }

    /// The functions that it looked up, where the trace does not say whether it called them.
    pub fn perhaps_called(&self) -> impl Iterator<Item = &str> {
        self.names(|it| !it.was_called && it.unwatched > 0)
    }

    /// What a verdict on the trace must add, if anything.
    pub fn caveat(&self) -> Option<String> {
        let called = list(self.called()).map(|names| format!("calls of {names} went unrecorded"));
        let perhaps = list(self.perhaps_called())
            .map(|names| format!("calls of {names} may be missing from the trace"));
        called.into_iter().chain(perhaps).reduce(|one, other| format!("{one}, and {other}"))
    }

    /// Why nothing that follows this fact can be repeated, if that is so.
    pub fn obstacle(fact: &UnknownFunction) -> Option<String> {
        let name = Printable(&fact.name);
        fact.called.then(|| format!("the program called {name}, which cltape cannot record"))
    }

    pub(crate) fn look_up(&mut self, call: &Call, process: &facts::Process) {
        let name = call.args().get(Arg::func_name).text();
        let is_known = || Function::ALL.iter().any(|&it| it.name() == name && process.records(it));
        if call.result().int() != 0 && !is_query(&name) && !is_known() {
            self.update(&name, |it| it.unwatched += 1);
        }
    }

    pub(crate) fn learn(&mut self, fact: &UnknownFunction) {
        self.update(&fact.name, |it| match fact.called {
            true => it.was_called = true,
            false => it.unwatched = it.unwatched.saturating_sub(1),
        });
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (name, theirs) in &other.0 {
            self.update(name, |it| {
                it.was_called |= theirs.was_called;
                it.unwatched += theirs.unwatched;
            });
        }
    }

    fn update(&mut self, name: &str, change: impl FnOnce(&mut FunctionUse)) {
        let mut state = self.0.remove(name).unwrap_or_default();
        change(&mut state);
        if (state.was_called || state.unwatched > 0) && self.0.len() < MAX_NAMES {
            self.0.insert(name.to_owned(), state);
        }
    }

    fn names(&self, is_wanted: fn(&FunctionUse) -> bool) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(_, it)| is_wanted(it)).map(|(name, _)| name.as_str())
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names = text::list(names.map(|name| Printable(name).to_string()), NAMES_LISTED);
    (!names.is_empty()).then_some(names)
}
