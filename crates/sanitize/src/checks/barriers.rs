//! `barrier-divergence`: the conditions that decide whether a barrier is reached.

use std::collections::HashMap;
use std::ops::Range;

use cltape_analyzer::kernel_rules::BARRIER_DIVERGENCE;
use cltape_analyzer::{Finding, Severity};
use cltape_source::syntax::{Kind, NodeId, Syntax};

use super::Logged;
use super::uniformity::Uniformity;
use crate::catalog::Site;
use crate::rewrite::{Rewriter, Usage};

/// A work-item has a bit for each of so many conditions that do not surely lead to a barrier.
const MOST_SPLITS: usize = 32;

/// Whether running some code passes a barrier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Passes {
    Never,
    Sometimes,
    Always,
}

/// The conditions of a unit that are voted on.
#[derive(Default)]
pub struct Control {
    votes: Vec<Vote>,
    /// By the index of each function that has been looked at.
    functions: HashMap<usize, Passes>,
}

struct Vote {
    condition: NodeId,
    /// The text whose barriers depend on it, and the first of those.
    scope: Range<usize>,
    barrier: NodeId,
    /// Whether one outcome surely leads to a barrier that the other does not.
    is_decisive: bool,
}

struct Finder<'a> {
    syntax: &'a Syntax,
    usage: &'a Usage<'a>,
    uniformity: Uniformity<'a>,
    control: Control,
}

pub fn condition_of(syntax: &Syntax, statement: NodeId) -> Option<NodeId> {
    match syntax[statement].kind {
        Kind::If | Kind::While => Some(syntax[statement].children[0]),
        Kind::For | Kind::Do => Some(syntax[statement].children[1]),
        _ => None,
    }
}

fn is_jump(syntax: &Syntax, node: NodeId) -> bool {
    matches!(syntax[node].kind, Kind::Return | Kind::Break | Kind::Continue | Kind::Goto)
}

/// Whether all work-items of a group must call a built-in function together.
fn is_collective(name: &str) -> bool {
    matches!(name, "barrier" | "wait_group_events")
        || name.starts_with("work_group_")
        || name.starts_with("async_work_group_")
}

impl Control {
    pub fn of(syntax: &Syntax, usage: &Usage<'_>) -> Self {
        let uniformity = Uniformity::of(syntax, usage.is_linked);
        let mut finder = Finder { syntax, usage, uniformity, control: Self::default() };
        for (index, function) in syntax.functions.iter().enumerate() {
            if let Some(body) = function
                .body
                .filter(|_| finder.function(index) != Passes::Never && usage.checks.barriers)
            {
                finder.find_votes(&mut vec![body]);
            }
        }
        // Those that need a bit come first.
        finder.control.votes.sort_by_key(|vote| vote.is_decisive);
        finder.control
    }

    /// Whether a call may pass a barrier.
    pub fn may_wait(&self, syntax: &Syntax, node: NodeId) -> bool {
        match &syntax[node].kind {
            Kind::Call { function: Some(function), .. } => {
                self.functions.get(function) != Some(&Passes::Never)
            }
            Kind::Call { name, .. } => is_collective(name),
            _ => false,
        }
    }
}

impl Finder<'_> {
    fn function(&mut self, index: usize) -> Passes {
        if let Some(&known) = self.control.functions.get(&index) {
            return known;
        }
        let function = &self.syntax.functions[index];
        // This also stands while the function is read, in case it calls itself.
        let unknown = if self.usage.is_own(function) { Passes::Sometimes } else { Passes::Never };
        self.control.functions.insert(index, unknown);
        let passes = function.body.map_or(unknown, |body| self.passes(body));
        self.control.functions.insert(index, passes);
        passes
    }

    fn passes(&mut self, node: NodeId) -> Passes {
        let syntax = self.syntax;
        let children = &syntax[node].children[..];
        let parts: Vec<_> = children.iter().map(|&child| self.passes(child)).collect();
        let most = parts.iter().copied().max().unwrap_or(Passes::Never);
        match (&syntax[node].kind, &parts[..]) {
            (Kind::Call { function: Some(function), .. }, _) => most.max(self.function(*function)),
            (Kind::Call { name, .. }, _) if is_collective(name) => Passes::Always,
            (Kind::Block, _)
                if most == Passes::Always
                    && self.surely_wait(children.iter().copied().zip(parts.clone())) =>
            {
                most
            }
            (Kind::If, [_, Passes::Always, Passes::Always]) | (Kind::Do, [Passes::Always, _]) => {
                Passes::Always
            }
            (Kind::Binary(operator), _) if operator != "&&" && operator != "||" => most,
            (
                Kind::Block
                | Kind::If
                | Kind::For
                | Kind::While
                | Kind::Do
                | Kind::Switch
                | Kind::Conditional
                | Kind::Binary(_),
                _,
            ) => most.min(Passes::Sometimes),
            _ => most,
        }
    }

    /// Whether a sequence of statements gets to a barrier before anything could leave it.
    fn surely_wait(&self, statements: impl Iterator<Item = (NodeId, Passes)>) -> bool {
        let mut deciding = statements.filter(|&(it, passes)| {
            passes == Passes::Always
                || self.syntax.descendants(it).any(|it| is_jump(self.syntax, it))
        });
        deciding.next().is_some_and(|(_, passes)| passes == Passes::Always)
    }

    /// The jump that a branch ends in.
    fn final_jump(&self, branch: NodeId) -> Option<&Kind> {
        match &self.syntax[branch].kind {
            Kind::Block => self.final_jump(*self.syntax[branch].children.last()?),
            jump => matches!(jump, Kind::Return | Kind::Break | Kind::Continue).then_some(jump),
        }
    }

    /// `path` leads from a function's body to the node at hand.
    fn find_votes(&mut self, path: &mut Vec<NodeId>) {
        let (syntax, node) = (self.syntax, path[path.len() - 1]);
        if let Some(condition) = condition_of(syntax, node).filter(|&it| self.uniformity.varies(it))
        {
            let (scope, is_decisive) = self.scope(path);
            let is_controlled = |&it: &NodeId| {
                scope.contains(&syntax[it].span.start) && self.control.may_wait(syntax, it)
            };
            let barrier = syntax
                .descendants(path[0])
                .filter(|&it| !syntax[condition].span.contains(&syntax[it].span.start))
                .find(is_controlled);
            self.control.votes.extend(barrier.map(|barrier| Vote {
                condition,
                scope,
                barrier,
                is_decisive,
            }));
        }
        for &child in &syntax[node].children {
            path.push(child);
            self.find_votes(path);
            path.pop();
        }
    }

    /// The text that the last statement of a path controls, and whether it surely waits there.
    fn scope(&mut self, path: &[NodeId]) -> (Range<usize>, bool) {
        let (syntax, node) = (self.syntax, path[path.len() - 1]);
        let (own, children) = (syntax[node].span.clone(), &syntax[node].children[..]);
        let branches = match syntax[node].kind {
            Kind::If => &children[1..],
            Kind::Do => &children[..1],
            _ => &children[children.len() - 1..],
        };
        let surely_waits = branches.iter().any(|&branch| self.passes(branch) == Passes::Always);
        let jumps: Vec<_> =
            branches.iter().filter_map(|&branch| self.final_jump(branch).cloned()).collect();
        let ([jump], Kind::If, false) = (&jumps[..], &syntax[node].kind, surely_waits) else {
            return (own, surely_waits);
        };
        let is_loop = |&it: &NodeId| matches!(syntax[it].kind, Kind::For | Kind::While | Kind::Do);
        let mut enclosing = path.iter().copied();
        let scope = match jump {
            Kind::Return => {
                enclosing.find(is_loop).map_or(own.start, |it| syntax[it].span.start)
                    ..syntax[path[0]].span.end
            }
            Kind::Continue => {
                own.start..enclosing.rfind(is_loop).map_or(own.end, |it| syntax[it].span.end)
            }
            _ => match enclosing
                .rfind(|it| is_loop(it) || syntax[*it].kind == Kind::Switch)
                .filter(is_loop)
            {
                Some(left) => syntax[left].span.clone(),
                None => return (own, false),
            },
        };
        let parent = &syntax[path[path.len() - 2]];
        let rest = parent
            .children
            .iter()
            .skip_while(|&&it| it != node)
            .skip(1)
            .filter(|_| parent.kind == Kind::Block);
        let rest: Vec<_> = rest.map(|&it| (it, self.passes(it))).collect();
        let jumps_once = syntax.descendants(node).filter(|&it| is_jump(syntax, it)).count() == 1;
        (scope, jumps_once && self.surely_wait(rest.into_iter()))
    }
}

impl Rewriter<'_> {
    /// Their sites follow each other, so that the first ones have different bits in `controls`.
    pub fn add_vote_sites(&mut self) {
        for &Vote { condition, barrier, .. } in &self.control.votes {
            let barrier = Some(self.syntax[barrier].span.clone());
            let site = self.add_site(Site { barrier, ..self.describe(condition, "vote", "") });
            self.vote_sites.push(site);
        }
    }

    /// The text of a statement's condition.
    pub fn vote(&mut self, condition: NodeId, text: String) -> String {
        let mut votes = self.control.votes.iter().zip(&self.vote_sites).enumerate();
        match votes.find(|(_, (vote, _))| vote.condition == condition) {
            Some((number, (&Vote { is_decisive, .. }, site)))
                if is_decisive || number < MOST_SPLITS =>
            {
                self.frame.traits.votes = true;
                format!("cltape_vote(cltape, {site}, {is_decisive}, ({text}) != 0)")
            }
            _ => text,
        }
    }

    /// The statements before a call and after it, which tell a barrier in it what controls it.
    pub fn add_controls(&self, call: NodeId) -> (String, String) {
        let (control, at) = (self.control, self.syntax[call].span.start);
        let open = control.votes.iter().zip(&self.vote_sites).take(MOST_SPLITS);
        let open = open.filter(|(vote, _)| !vote.is_decisive && vote.scope.contains(&at));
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
        let flags = self.syntax[call].children.first().filter(|_| name != "wait_group_events");
        let fence = if self.checks.watches() { "CLK_GLOBAL_MEM_FENCE" } else { "0" };
        let text = self.splice(call, |this, it| match Some(&it) == flags {
            true => format!("({}) | {fence}", this.emit(it)),
            false => this.emit(it),
        });
        let added = if flags.is_none() {
            ", barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"
        } else {
            ""
        };
        format!("(cltape_reach_barrier(cltape), {text}{added})")
    }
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
