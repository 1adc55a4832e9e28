//! Finds the conditions that decide whether a barrier is reached, and may differ within a group.

use std::collections::HashMap;
use std::ops::Range;

use cltape_source::syntax::{Kind, NodeId, Shape, Syntax};

use super::uniformity::Uniformity;
use crate::rewrite::Usage;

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
    pub votes: Vec<Vote>,
    /// By the index of each function that has been looked at.
    functions: HashMap<usize, Passes>,
}

pub struct Vote {
    pub condition: NodeId,
    pub question: Question,
    /// The text whose barriers depend on it, and the first of those.
    pub scope: Range<usize>,
    pub barrier: NodeId,
}

pub enum Question {
    /// Whether the condition holds. It is decisive where one outcome surely leads to a barrier
    /// that the other does not.
    Holds { is_decisive: bool },
    /// Whether the value of a `switch` leads to one of some labels, and not to one of the others.
    Enters { labels: Vec<NodeId>, others: Vec<NodeId> },
}

impl Vote {
    pub fn is_decisive(&self) -> bool {
        matches!(self.question, Question::Holds { is_decisive: true })
    }
}

struct Finder<'a> {
    syntax: &'a Syntax,
    usage: &'a Usage<'a>,
    uniformity: Uniformity<'a>,
    control: Control,
}

/// Which child decides whether the others run, if one does.
fn condition_index(kind: &Kind) -> Option<usize> {
    match kind {
        Kind::If | Kind::While | Kind::Switch | Kind::Conditional => Some(0),
        Kind::Binary(operator) if operator == "&&" || operator == "||" => Some(0),
        Kind::For | Kind::Do => Some(1),
        _ => None,
    }
}

/// The part of a statement or an expression that decides which of its other parts run.
pub fn condition_of(syntax: &Syntax, node: NodeId) -> Option<NodeId> {
    let index = condition_index(&syntax[node].kind)?;
    // With vectors, an operator evaluates all of its operands.
    let is_vector = |&it: &NodeId| matches!(syntax.type_of(it).shape, Shape::Number(_, 2..));
    Some(syntax[node].children[index]).filter(|it| !is_vector(it))
}

/// The `case` and `default` labels that stand before a statement.
fn labels_of(syntax: &Syntax, statement: NodeId) -> impl Iterator<Item = NodeId> {
    let nested = std::iter::successors(Some(statement), |&it| syntax[it].children.last().copied());
    nested.take_while(|&it| syntax[it].kind == Kind::Case)
}

fn is_jump(syntax: &Syntax, node: NodeId) -> bool {
    matches!(syntax[node].kind, Kind::Return | Kind::Break | Kind::Continue | Kind::Goto(_))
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
        finder.control.votes.sort_by_key(Vote::is_decisive);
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
            (Kind::Block, _) => most.min(Passes::Sometimes),
            (kind, _) if condition_index(kind).is_some() => most.min(Passes::Sometimes),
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
            Kind::Block | Kind::Case => self.final_jump(*self.syntax[branch].children.last()?),
            jump => is_jump(self.syntax, branch).then_some(jump),
        }
    }

    /// `path` leads from a function's body to the node at hand.
    fn find_votes(&mut self, path: &mut Vec<NodeId>) {
        let (syntax, node) = (self.syntax, path[path.len() - 1]);
        if let Some(condition) = condition_of(syntax, node).filter(|&it| self.uniformity.varies(it))
        {
            let questions = if syntax[node].kind == Kind::Switch {
                self.cases(syntax[node].children[1])
            } else {
                let (scope, is_decisive) = self.scope(path);
                vec![(scope, Question::Holds { is_decisive })]
            };
            for (scope, question) in questions {
                let is_controlled = |&it: &NodeId| {
                    let at = syntax[it].span.start;
                    scope.contains(&at)
                        && !syntax[condition].span.contains(&at)
                        && self.control.may_wait(syntax, it)
                };
                if let Some(barrier) = syntax.descendants(path[0]).find(is_controlled) {
                    self.control.votes.push(Vote { condition, question, scope, barrier });
                }
            }
        }
        for &child in &syntax[node].children {
            path.push(child);
            self.find_votes(path);
            path.pop();
        }
    }

    /// The parts of a `switch`'s body that do not fall through into each other.
    fn cases(&self, body: NodeId) -> Vec<(Range<usize>, Question)> {
        let (syntax, statements) = (self.syntax, &self.syntax[body].children);
        let labels_in = |part: &[NodeId]| -> Vec<_> {
            part.iter().flat_map(|&it| labels_of(syntax, it)).collect()
        };
        let parts = statements.split_inclusive(|&it| self.final_jump(it).is_some());
        let question = |part: &[NodeId]| {
            let (labels, mut others) = (labels_in(part), labels_in(statements));
            others.retain(|it| !labels.contains(it));
            let scope = syntax[part[0]].span.start..syntax[part[part.len() - 1]].span.end;
            (scope, Question::Enters { labels, others })
        };
        parts.map(question).collect()
    }

    /// The text that the last node of a path controls, and whether it surely waits there.
    fn scope(&mut self, path: &[NodeId]) -> (Range<usize>, bool) {
        let (syntax, node) = (self.syntax, path[path.len() - 1]);
        let (own, children) = (syntax[node].span.clone(), &syntax[node].children[..]);
        let branches = match syntax[node].kind {
            Kind::If | Kind::Conditional => &children[1..],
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
            &Kind::Goto(label) => own.start.min(label)..own.end.max(label),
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
        let rest =
            parent.children.iter().skip_while(|&&it| it != node).skip(1).filter(|&&it| {
                parent.kind == Kind::Block && scope.contains(&syntax[it].span.start)
            });
        let rest: Vec<_> = rest.map(|&it| (it, self.passes(it))).collect();
        let jumps_once = syntax.descendants(node).filter(|&it| is_jump(syntax, it)).count() == 1;
        (scope, jumps_once && self.surely_wait(rest.into_iter()))
    }
}
