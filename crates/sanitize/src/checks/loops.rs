//! Ends loops that would not end by themselves, and names the one in which a launch hung.

use cltape_analyzer::Finding;
use cltape_model::text::Grouped;
use cltape_source::syntax::{Kind, NodeId};

use super::Logged;
use crate::rewrite::Rewriter;

/// In a launch that hung, a work-item may begin so many rounds of all its loops.
pub const MOST_STEPS: u64 = 1 << 24;

impl Rewriter<'_> {
    /// The text of a loop's condition.
    pub fn limit_loop(&mut self, statement: NodeId, condition: NodeId, text: String) -> String {
        let syntax = self.syntax;
        let kind = &syntax[condition].kind;
        if *kind == Kind::Constant(Some(0)) {
            return text;
        }
        let wants_to =
            if *kind == Kind::Empty { "true".to_owned() } else { format!("({text}) != 0") };
        if self.checks.loops {
            let site =
                self.site(if *kind == Kind::Empty { statement } else { condition }, "loop", "");
            self.frame.hoisted += &format!("uint cltape_rounds{site} = 0; ");
            return format!("cltape_goes_on(cltape, {site}, &cltape_rounds{site}, {wants_to})");
        }
        // A counted loop ends whatever it loads, and one with a barrier must end for all at once.
        let is_load = |it: NodeId| {
            matches!(
                syntax[it].kind,
                Kind::Subscript | Kind::Prefix(_) | Kind::Call { function: Some(_), .. }
            )
        };
        let is_counted = syntax[statement].kind == Kind::For
            && matches!(kind, Kind::Binary(_))
            && !syntax.descendants(condition).any(is_load);
        match is_counted
            || syntax.descendants(statement).any(|it| self.control.may_wait(syntax, it))
        {
            true => text,
            false => format!("{wants_to} && CLTAPE_HAS_FEW_FAULTS"),
        }
    }
}

/// Of the loops that were ended, the one that had gone on longest is at fault.
pub fn name_loop<'a>(finding: &mut Finding, ended: impl Iterator<Item = &'a Logged<'a>>) {
    if let Some(Logged { record, site, .. }) = ended.max_by_key(|it| it.record.values[0]) {
        finding.source = Some(site.quote(format!(
            "this loop was still running after {} rounds",
            Grouped(record.values[0])
        )));
        finding.work_item = Some(record.work_item);
        finding.help = Some(
            "check what should end this loop; one work-item cannot \
             wait for another, except at a barrier"
                .into(),
        );
    }
}
