//! `barrier-divergence`: votes on the conditions that decide whether a barrier is reached.

use cltape_analyzer::kernel_rules::BARRIER_DIVERGENCE;
use cltape_analyzer::{Finding, Severity};
use cltape_source::syntax::NodeId;

use super::Logged;
use super::control::{Question, Vote};
use crate::catalog::Site;
use crate::rewrite::Rewriter;

/// A work-item has a bit for each of so many conditions that do not surely lead to a barrier.
const MOST_SPLITS: usize = 32;

impl Rewriter<'_> {
    /// Their sites follow each other, so that the first ones have different bits in `controls`.
    pub fn add_vote_sites(&mut self) {
        for &Vote { condition, barrier, .. } in &self.control.votes {
            let barrier = Some(self.syntax[barrier].span.clone());
            let site = Site { barrier, ..self.describe(condition, "vote", "") };
            self.vote_sites.push(self.catalog.add_site(site));
        }
    }

    /// The text of a condition, with the votes on it.
    pub fn vote(&mut self, condition: NodeId, mut text: String) -> String {
        let votes = self.control.votes.iter().zip(&self.vote_sites).enumerate();
        for (number, (vote, site)) in votes.filter(|(_, (vote, _))| vote.condition == condition) {
            text = match &vote.question {
                _ if number >= MOST_SPLITS && !vote.is_decisive() => continue,
                Question::Holds { is_decisive } => {
                    format!("cltape_vote(cltape, {site}, {is_decisive}, ({text}) != 0)")
                }
                Question::Enters { labels, others } => format!(
                    "({{ {} cltape_chosen{site} = ({text}); bool cltape_enters = false; \
                     switch (cltape_chosen{site}) {{ {} cltape_enters = true; {} ; }} \
                     cltape_vote(cltape, {site}, false, cltape_enters); cltape_chosen{site}; }})",
                    self.syntax.type_of(condition).name,
                    self.spell_labels(labels),
                    self.spell_labels(others),
                ),
            };
            self.frame.traits.votes = true;
        }
        text
    }

    fn spell_labels(&self, labels: &[NodeId]) -> String {
        let syntax = self.syntax;
        let spell = |&label: &NodeId| {
            let statement = syntax[label].children.last().unwrap_or(&label);
            &syntax.text[syntax[label].span.start..syntax[*statement].span.start]
        };
        labels.iter().map(spell).collect()
    }

    /// The statements before a call and after it, which tell a barrier in it what controls it.
    pub fn add_controls(&self, call: NodeId) -> (String, String) {
        let (control, at) = (self.control, self.syntax[call].span.start);
        let open = control.votes.iter().zip(&self.vote_sites).take(MOST_SPLITS);
        let open = open.filter(|(vote, _)| !vote.is_decisive() && vote.scope.contains(&at));
        match open.fold(0_u32, |bits, (_, site)| bits | 1 << (site % u32::BITS)) {
            bits @ 1.. if control.may_wait(self.syntax, call) => (
                format!("uint cltape_controls = cltape->controls; cltape->controls |= {bits}U;"),
                "cltape->controls = cltape_controls;".into(),
            ),
            _ => Default::default(),
        }
    }

    /// The cells are in global memory, so every barrier must order that too.
    pub fn barrier(&mut self, call: NodeId, name: &str) -> String {
        const BOTH: &str = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE";
        let flags = self.syntax[call].children.first().filter(|_| name != "wait_group_events");
        let Some(&flags) = flags else {
            let text = self.splice(call, Self::emit);
            return format!("(cltape_reach_barrier(cltape, {BOTH}), {text}, barrier({BOTH}))");
        };
        let fence = if self.checks.watches() { "CLK_GLOBAL_MEM_FENCE" } else { "0" };
        let text = self.splice(call, |this, it| match it == flags {
            true => format!("({}) | {fence}", this.emit(it)),
            false => this.emit(it),
        });
        format!("(cltape_reach_barrier(cltape, ({})), {text})", self.plain(flags))
    }

    /// The statement that compares the four arguments of an asynchronous copy within its group.
    pub fn compare_copy(&mut self, call: NodeId, arguments: &str) -> String {
        if !self.checks.barriers {
            return String::new();
        }
        self.frame.traits.votes = true;
        let site = self.site(call, "copy", "");
        format!("cltape_compare_copy(cltape, {site}, (ulong4)({arguments}));")
    }
}

pub fn describe_copy(&Logged { site, kernel, .. }: &Logged<'_>) -> Finding {
    let message =
        format!("in kernel `{kernel}`, the work-items of a group give a copy different arguments");
    Finding::new(&BARRIER_DIVERGENCE, Severity::Error, message)
        .with_source(site.quote("all of a group must make the same call"))
        .with_help("the group copies together: give the start and the length of the whole block")
}

pub fn describe(&Logged { site, kernel, .. }: &Logged<'_>) -> Finding {
    let message = format!("in kernel `{kernel}`, only some work-items of a group reach a barrier");
    let barrier = site.barrier.clone().unwrap_or(site.span.clone());
    let mut finding = Finding::new(&BARRIER_DIVERGENCE, Severity::Error, message);
    finding.other_source = Some(site.quote("this differs within the group"));
    finding
        .with_source(site.quote_of(barrier, "all of a group must reach this, or none"))
        .with_help(
            "let every work-item pass the barrier, and put only the work under the condition",
        )
}
