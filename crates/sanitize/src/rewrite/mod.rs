//! Rewrites a preprocessed source so that it checks itself.
//!
//! Every function gets the work-item's state as one more parameter, `cltape`. Every pointer
//! variable and parameter gets a companion that says which object it points into.

mod access;
mod calls;
mod kernel;
mod origin;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use cltape_source::syntax::{Function, Kind, NodeId, Shape, Space, Syntax};

use crate::catalog::{Catalog, Site};
use crate::checks::control::{Control, condition_of};
use crate::checks::{self, Checks};
pub use kernel::{KernelLayout, LARGEST_GRANULE, PointerParameter};

/// How a unit is used.
pub struct Usage<'a> {
    /// Whether functions of other units may call its own, and the other way round.
    pub is_linked: bool,
    /// The kernels that are always launched with one local size.
    pub local_sizes: &'a HashMap<String, Option<Vec<u64>>>,
    pub checks: Checks,
}

pub struct Rewritten {
    pub source: String,
    pub kernels: HashMap<String, KernelLayout>,
    /// Those of all its functions together.
    pub traits: Traits,
}

/// What a function does that its kernel's launches must prepare for.
#[derive(Debug, Clone, Default)]
pub struct Traits {
    /// The sizes and alignments of its accesses to shared memory, a bit for each.
    pub granules: u64,
    /// Whether it uses a pointer whose origin the source does not show.
    pub searches: bool,
    pub votes: bool,
    pub has_sub_group_barriers: bool,
    /// Whether values pass between work-items other than through global memory.
    pub communicates: bool,
    pub has_atomics: bool,
    pub has_fences: bool,
    /// The first access that cannot be checked. It may write without a mark.
    pub unchecked: Option<u32>,
}

/// The state of the function that is being rewritten.
#[derive(Default)]
pub struct Frame {
    pub traits: Traits,
    callees: Vec<usize>,
    /// The declarations that go before its first statement.
    pub hoisted: String,
    /// The variables that can change through a pointer.
    exposed: HashSet<NodeId>,
    /// The private arrays that have marks, and the structs with such arrays.
    pub marked: HashSet<NodeId>,
    /// Where each local variable lies for the race check, and where the last one ends.
    local_offsets: HashMap<NodeId, u64>,
    local_bytes: u64,
    /// How many checks enclose the node at hand. Compilers limit the nesting of parentheses.
    pub nesting: usize,
}

pub struct Rewriter<'a> {
    pub syntax: &'a Rc<Syntax>,
    pub checks: Checks,
    pub control: &'a Control,
    pub frame: Frame,
    /// The site of each condition that is voted on.
    pub vote_sites: Vec<u32>,
    usage: &'a Usage<'a>,
    pub catalog: &'a mut Catalog,
    /// The id of each variable that has one.
    objects: HashMap<NodeId, u32>,
}

pub fn rewrite(syntax: &Rc<Syntax>, usage: &Usage<'_>, catalog: &mut Catalog) -> Rewritten {
    let control = &Control::of(syntax, usage);
    let (frame, vote_sites, objects) = Default::default();
    let mut rewriter = Rewriter {
        syntax,
        checks: usage.checks,
        control,
        frame,
        vote_sites,
        usage,
        catalog,
        objects,
    };
    rewriter.add_vote_sites();
    let mut bodies = BTreeMap::new();
    for (index, function) in syntax.functions.iter().enumerate() {
        bodies.extend(function.body.map(|body| (index, rewriter.body(function, body))));
    }
    let mut traits = Traits::default();
    bodies.values().for_each(|(_, frame)| traits.add(&frame.traits));
    let called: HashSet<_> = bodies.values().flat_map(|(_, frame)| &frame.callees).collect();

    let (mut source, mut copied, mut kernels) = (checks::prelude(usage.checks), 0, HashMap::new());
    for (index, function) in syntax.functions.iter().enumerate() {
        let end = function.body_span.as_ref().map_or(function.param_list.end, |body| body.end);
        let is_read = bodies.contains_key(&function.definition);
        source += &syntax.text[copied..function.start.max(copied)];
        if function.is_kernel && called.contains(&function.definition) {
            source += &rewriter.as_helper(function, bodies.get(&index));
        }
        let start = function.start.max(std::mem::replace(&mut copied, end));
        source += &syntax.text[start..function.name_start];
        let (params, body) = if function.is_kernel && is_read {
            source += &rewriter.kernel_attributes(function);
            let entry = bodies.get(&index).map(|(text, frame)| {
                let (prologue, layout) =
                    rewriter.kernel_entry(function, frame, reached(index, &bodies));
                kernels.insert(function.name.clone(), layout);
                format!("{{ {prologue} {text} }}")
            });
            (rewriter.kernel_parameters(function), entry)
        } else if rewriter.takes_context(function.definition) {
            source +=
                if function.must_be_inlined { " __attribute__((always_inline)) " } else { "" };
            let body = bodies.get(&index).map(|(text, _)| format!("{{ {text} }}"));
            (rewriter.helper_parameters(function), body)
        } else {
            // Nothing calls it, but the program may still create it as a kernel.
            (syntax.text[function.param_list.clone()].to_owned(), Some("{}".to_owned()))
        };
        source.extend([&syntax.text[function.name_start..function.param_list.start], &params]);
        if let Some((span, body)) = function.body_span.as_ref().zip(body) {
            source.extend([&syntax.text[function.param_list.end..span.start], &body]);
        }
    }
    Rewritten { source: source + &syntax.text[copied..], kernels, traits }
}

/// The traits of a function together with all that it calls.
fn reached(function: usize, bodies: &BTreeMap<usize, (String, Frame)>) -> Traits {
    let (mut traits, mut next, mut seen) = (Traits::default(), vec![function], HashSet::new());
    while let Some(index) = next.pop() {
        if let Some((_, frame)) = bodies.get(&index).filter(|_| seen.insert(index)) {
            traits.add(&frame.traits);
            next.extend(&frame.callees);
        }
    }
    traits
}

impl Traits {
    pub fn add(&mut self, other: &Self) {
        self.granules |= other.granules;
        self.searches |= other.searches;
        self.votes |= other.votes;
        self.has_sub_group_barriers |= other.has_sub_group_barriers;
        self.communicates |= other.communicates;
        self.has_atomics |= other.has_atomics;
        self.has_fences |= other.has_fences;
        self.unchecked = self.unchecked.or(other.unchecked);
    }
}

impl Usage<'_> {
    /// Whether a function is rewritten, here or in another unit. A prototype can also be of a
    /// driver's own function.
    pub fn is_own(&self, function: &Function) -> bool {
        function.body.is_some()
            || (self.is_linked && function.body_span.is_none() && !function.name.starts_with("__"))
    }
}

impl Rewriter<'_> {
    fn takes_context(&self, definition: usize) -> bool {
        self.usage.is_own(&self.syntax.functions[definition])
    }

    fn body(&mut self, function: &Function, body: NodeId) -> (String, Frame) {
        self.frame.exposed = origin::exposed(self.syntax, body);
        let inputs =
            if function.is_kernel { self.see_inputs(&function.params) } else { String::new() };
        // Local variables must stay in a kernel's outermost block, so the braces go.
        let text = self.emit(body);
        let frame = std::mem::take(&mut self.frame);
        (format!("{} {inputs}{}", frame.hoisted, &text[1..text.len() - 1]), frame)
    }

    fn helper_parameters(&self, function: &Function) -> String {
        let pointers = function.params.iter().filter(|&&param| self.is_pointer(param));
        let companions =
            pointers.map(|&param| format!("cltape_object {}", origin::companion(param)));
        self.parameters(
            function,
            ["cltape_context *cltape".to_owned()].into_iter().chain(companions),
        )
    }

    fn parameters(&self, function: &Function, added: impl Iterator<Item = String>) -> String {
        let own = Some(&self.syntax.text[function.param_list.clone()])
            .filter(|_| !function.params.is_empty());
        own.map(String::from).into_iter().chain(added).collect::<Vec<_>>().join(", ")
    }

    /// A kernel that another one calls is there twice.
    fn as_helper(&self, kernel: &Function, body: Option<&(String, Frame)>) -> String {
        let body = body.map_or(";".into(), |(text, _)| format!("{{ {text} }}"));
        format!("void cltape_called_{}({}) {body}\n", kernel.name, self.helper_parameters(kernel))
    }

    pub fn is_pointer(&self, node: NodeId) -> bool {
        matches!(self.syntax.type_of(node).shape, Shape::Pointer(_))
    }

    pub fn site(&mut self, node: NodeId, action: &'static str, subject: &str) -> u32 {
        self.catalog.add_site(self.describe(node, action, subject))
    }

    pub fn describe(&self, node: NodeId, action: &'static str, subject: &str) -> Site {
        Site::new(self.syntax, self.syntax[node].span.clone(), action, subject)
    }

    /// The text of a statement, or of an expression that is used for its value, with its checks.
    pub fn emit(&mut self, node: NodeId) -> String {
        let text = self.with_checks(node);
        self.vote(node, text)
    }

    fn with_checks(&mut self, node: NodeId) -> String {
        let syntax = self.syntax;
        let checked = match (&syntax[node].kind, &syntax[node].children[..]) {
            (Kind::Block, _) => return self.splice(node, Self::statement),
            (Kind::For | Kind::While | Kind::Do, _) => return self.repetition(node),
            (Kind::Declarations, _) => return self.splice(node, Self::declare),
            (Kind::Call { .. }, _) => return self.call(node),
            (Kind::Prefix(operator), &[place]) if operator == "&" => {
                return self.splice(node, |this, _| this.address(place, false));
            }
            (Kind::Return | Kind::Conditional, _) => self.pass_origin(node),
            (Kind::Assignment(_), &[target, value]) => Some(self.assign(node, target, Some(value))),
            (Kind::Prefix(step) | Kind::Postfix(step), &[target])
                if step == "++" || step == "--" =>
            {
                Some(self.assign(node, target, None))
            }
            _ if access::is_lvalue(syntax, node) => Some(self.load(node)),
            _ => self.check_operation(node),
        };
        checked.unwrap_or_else(|| self.splice(node, Self::emit))
    }

    /// The text without checks, for `__typeof__`.
    pub fn plain(&mut self, node: NodeId) -> String {
        match self.callee(node) {
            Some(function) => {
                self.call_text(node, function, Self::plain, |_, _| origin::UNKNOWN.into())
            }
            None => self.splice(node, Self::plain),
        }
    }

    /// Declares a variable of the type that `like` has, with a checked value.
    fn bind(&mut self, name: &str, like: NodeId, value: NodeId) -> String {
        format!("CLTAPE_TYPE(({})) {name} = ({});", self.plain(like), self.emit(value))
    }

    /// A node's own text, with each child replaced.
    pub fn splice(
        &mut self,
        node: NodeId,
        mut child: impl FnMut(&mut Self, NodeId) -> String,
    ) -> String {
        let syntax = self.syntax;
        let (mut text, mut copied) = (String::new(), syntax[node].span.start);
        for &part in &syntax[node].children {
            text.extend([&syntax.text[copied..syntax[part].span.start], &child(self, part)]);
            copied = syntax[part].span.end;
        }
        text + &syntax.text[copied..syntax[node].span.end]
    }

    fn statement(&mut self, node: NodeId) -> String {
        if self.syntax[node].kind != Kind::Declarations {
            return self.emit(node);
        }
        let variables = &self.syntax[node].children;
        let before: String = variables.iter().map(|&it| self.add_marks(it)).collect();
        let text = self.emit(node);
        before + &text + &variables.iter().map(|&it| self.register_local(it)).collect::<String>()
    }

    fn repetition(&mut self, node: NodeId) -> String {
        let (syntax, condition) = (self.syntax, condition_of(self.syntax, node));
        // The condition keeps a loop's counter in range, and a check would hide it from compilers.
        let is_counter = |part: NodeId| {
            syntax[node].kind == Kind::For
                && part == syntax[node].children[2]
                && matches!(syntax[part].kind, Kind::Prefix(_) | Kind::Postfix(_))
                && origin::variable_of(syntax, syntax[part].children[0])
                    .is_some_and(|it| syntax.type_of(it).space == Space::Private)
        };
        self.splice(node, |this, part| match Some(part) == condition {
            true => {
                let text = this.emit(part);
                this.limit_loop(node, part, text)
            }
            false if is_counter(part) => this.plain(part),
            false => this.emit(part),
        })
    }
}
