//! The pending commands that a destructor or a free would show to be done.

use cltape_format::pending::{Pending, Ticket, Tickets};
use cltape_format::proof::Proof;

/// Such proofs are rare and commands are many, so adding is cheap and finding is a search.
#[derive(Default)]
pub struct Covered {
    commands: Vec<(Proof, Ticket)>,
    /// The length at which those that are done are next thrown out.
    limit: usize,
}

impl Covered {
    pub fn add<T>(&mut self, pending: &Pending<T>, proof: Proof, command: Ticket) {
        if self.commands.len() >= self.limit {
            self.commands.retain(|&(_, ticket)| pending.contains(ticket));
            self.limit = 2 * self.commands.len() + 64;
        }
        self.commands.push((proof, command));
    }

    pub fn by(&self, proof: Proof) -> Tickets {
        self.commands.iter().filter(|(own, _)| *own == proof).map(|&(_, ticket)| ticket).collect()
    }
}
