//! Programs, and what each was built from.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::facts::KernelDetails;
use cltape_format::includes::Includes;
use cltape_format::{Call, Data, Value};

use crate::{DeviceId, Objects};

#[derive(Debug)]
pub struct Program {
    pub origin: Origin,
    /// The latest build that did not fail.
    pub build: Option<Rc<Build>>,
    /// The devices of all builds that did not fail.
    pub built_for: BTreeSet<DeviceId>,
    /// What the next build includes.
    pub(crate) includes: Includes<Data>,
    pub(crate) specializations: Vec<Rc<Call>>,
    pub(crate) kernels: HashMap<String, Rc<KernelDetails>>,
}

#[derive(Debug, Clone)]
pub enum Origin {
    Source(Data),
    Il(Data),
    /// With the build that the binary came from, where the trace saw it.
    Binary(Option<Rc<Build>>),
    /// The compilations and libraries that were linked.
    Linked(Vec<Rc<Build>>),
    /// Built-in kernels, or code that could not be captured.
    Opaque,
}

/// One build, compilation or link, with all that it takes to do it again.
#[derive(Debug)]
pub struct Build {
    /// It holds the options.
    pub call: Rc<Call>,
    pub origin: Origin,
    pub includes: Includes<Data>,
    /// The headers that `clCompileProgram` was handed, by name.
    pub named_headers: Vec<(String, Data)>,
    /// The calls that set specialization constants, in order.
    pub specializations: Vec<Rc<Call>>,
    pub devices: Vec<DeviceId>,
    /// How many builds deep its origin is.
    depth: usize,
}

/// No real program links this deep, and a forged trace must not exhaust the stack.
const MAX_DEPTH: usize = 32;

impl Origin {
    pub(crate) fn of(call: &Call, objects: &Objects, binaries: &Binaries) -> Self {
        let args = call.args();
        if let Some(source) = args.get(Arg::strings).data() {
            Self::Source(source.clone())
        } else if let Some(il) = args.get(Arg::il).data() {
            Self::Il(il.clone())
        } else if let Value::List(list) = args.get(Arg::binaries) {
            Self::Binary(list.iter().find_map(|binary| binaries.build_of(binary.data()?)).cloned())
        } else if let Value::List(inputs) = args.get(Arg::programs) {
            let build_of = |input: &Value| objects.program(input.object()?)?.linkable();
            inputs.iter().map(build_of).collect::<Option<_>>().map_or(Self::Opaque, Self::Linked)
        } else {
            Self::Opaque
        }
    }

    fn inputs(&self) -> &[Rc<Build>] {
        match self {
            Self::Binary(build) => build.as_slice(),
            Self::Linked(builds) => builds,
            _ => &[],
        }
    }
}

impl Program {
    pub(crate) fn new(origin: Origin) -> Self {
        let (built_for, includes, specializations, kernels) = Default::default();
        Self { origin, build: None, built_for, includes, specializations, kernels }
    }

    /// A binary of a compiled object can be linked without a build of its own.
    fn linkable(&self) -> Option<Rc<Build>> {
        match &self.origin {
            Origin::Binary(known) if self.build.is_none() => known.clone(),
            _ => self.build.clone(),
        }
    }
}

impl Build {
    pub(crate) fn new(call: &Rc<Call>, program: &Program, objects: &Objects) -> Rc<Self> {
        let args = call.args();
        let names = args.get(Arg::header_names).list();
        let named_headers = names.iter().zip(args.get(Arg::headers).list());
        let named_headers = named_headers.filter_map(|(name, header)| {
            let Origin::Source(text) = &objects.program(header.object()?)?.origin else {
                return None;
            };
            Some((name.text().into_owned(), text.clone()))
        });
        let mut owners: Vec<_> = args.get(Arg::devices).objects().collect();
        if owners.is_empty() {
            owners.extend(args.subject());
        }
        let depth = program.origin.inputs().iter().map(|input| input.depth + 1).max().unwrap_or(0);
        Rc::new(Self {
            call: Rc::clone(call),
            origin: if depth < MAX_DEPTH { program.origin.clone() } else { Origin::Opaque },
            includes: program.includes.clone(),
            named_headers: named_headers.collect(),
            specializations: program.specializations.clone(),
            devices: owners.iter().flat_map(|&owner| objects.devices_of(owner)).copied().collect(),
            depth: depth % MAX_DEPTH,
        })
    }

    pub fn options(&self) -> std::borrow::Cow<'_, str> {
        self.call.args().get(Arg::options).text()
    }

    /// Whether some source was compiled without the option. Of a binary nothing is known.
    pub fn lacks_option(&self, option: &str) -> bool {
        let has = |build: &Self| build.options().split_whitespace().any(|word| word == option);
        !has(self) && self.sources().0.iter().any(|(build, _)| !has(build))
    }

    /// The builds from source that this one is made of, through links and binaries, each once
    /// with its source; and whether that is all of its code.
    pub fn sources(&self) -> (Vec<(&Self, &Data)>, bool) {
        let (mut sources, mut whole) = (Vec::new(), true);
        let (mut next, mut seen) = (vec![self], std::collections::HashSet::new());
        while let Some(build) = next.pop() {
            match (&build.origin, build.origin.inputs()) {
                (Origin::Source(source), _) => sources.push((build, source)),
                (_, []) => whole = false,
                (_, inputs) => {
                    let inputs = inputs.iter().rev().map(Rc::as_ref);
                    next.extend(inputs.filter(|input| seen.insert(input.call.number)));
                }
            }
        }
        (sources, whole)
    }

    /// The build and the source that can take this one's place, unless it has several parts.
    pub fn sole_source(&self) -> Option<(&Self, &Data)> {
        match self.sources() {
            (only, true) if only.len() == 1 && only[0].0.call.action() == Action::Build => {
                Some(only[0])
            }
            _ => None,
        }
    }
}

/// The binaries that any process has fetched, each with the build that made it.
#[derive(Debug, Default)]
pub struct Binaries(HashMap<Data, Rc<Build>>);

impl Binaries {
    pub fn build_of(&self, binary: &Data) -> Option<&Rc<Build>> {
        self.0.get(binary)
    }

    /// Notes the answer to a query for `CL_PROGRAM_BINARIES`.
    pub(crate) fn add(&mut self, answer: &Value, build: &Rc<Build>) {
        for binary in answer.list().iter().filter_map(Value::data) {
            self.0.entry(binary.clone()).or_insert_with(|| Rc::clone(build));
        }
    }
}
