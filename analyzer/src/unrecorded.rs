//! The functions that a program may have called without a record of it.

use std::collections::BTreeSet;

use cltape_format::api::{Action, Arg, Function};

use crate::Report;
use crate::run::Step;
use crate::text::list;

const NAMES_KEPT: usize = 100;

#[derive(Default)]
pub(crate) struct Unrecorded(BTreeSet<String>);

impl Unrecorded {
    pub fn observe(&mut self, step: &Step) {
        let Some(call) = step.entered().filter(|call| call.action() == Action::Lookup) else {
            return;
        };
        let name = call.args().get(Arg::func_name).text();
        let is_known = Function::ALL.iter().any(|function| function.name() == name);
        if !is_known && call.result().int() != 0 && self.0.len() < NAMES_KEPT {
            self.0.insert(name.into_owned());
        }
    }

    pub fn add_gap(self, report: &mut Report) {
        if !self.0.is_empty() {
            let subject = format!("calls of {}", list(self.0.iter().cloned(), 1));
            let names = list(self.0, 8);
            let message =
                format!("the program looked up {names}, whose calls are not in the trace");
            report.unseen(subject, message);
        }
    }
}
