//! The distinct sources of a trace, each with the calls that use it.

use std::collections::{BTreeSet, HashMap};

use cltape_format::api::{Action, Arg};
use cltape_format::includes::Includes;
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, Data};
use cltape_model::text::Count;
use cltape_model::{Build, Effect, Model, Origin, Process};
use cltape_source::{Target, Unit};

use crate::{Error, Result};

#[derive(Default)]
pub struct RecordedProgram {
    /// With the options of its first build.
    pub unit: Unit,
    pub target: Target,
    /// The numbers of the calls that create it, from its source or from a binary of that.
    pub creations: BTreeSet<u64>,
    /// The same for its named headers, each with its place among those.
    pub header_creations: BTreeSet<(u64, usize)>,
    /// The number of each call that builds it, with the options that its source is built with.
    pub builds: Vec<(u64, String)>,
    /// Those of its kernels that the program creates, in that order.
    pub kernels: Vec<String>,
    /// The same with the kernels that it is linked to.
    pub users: BTreeSet<String>,
    pub is_in_linked_binary: bool,
}

/// A source, the files that it includes, and its named headers.
type Texts = (Data, Includes<Data>, Vec<(String, Data)>);

fn texts_of(build: &Build, source: &Data) -> Texts {
    (source.clone(), build.includes.clone(), build.named_headers.clone())
}

#[derive(Default)]
pub struct RecordedPrograms {
    pub programs: Vec<RecordedProgram>,
    places: HashMap<Texts, usize>,
    /// How many builds have no source in the trace.
    opaque: u64,
}

impl RecordedProgram {
    /// The same in every trace that holds this source.
    pub fn fingerprint(&self) -> String {
        format!("{:016x}", Data::gather(self.unit.texts()).digest())
    }
}

impl RecordedPrograms {
    pub fn of(trace: &Trace) -> Result<Self> {
        let (mut all, mut model, mut effects) = (Self::default(), Model::bounded(), Vec::new());
        for event in trace.events() {
            let process = model.apply(&event, &mut effects);
            match (&event.kind, effects.first()) {
                (_, Some(Effect::Built(build))) => all.add_build(trace, build, process)?,
                (EventKind::Enter(call), _) if call.action() == Action::CreateProgram => {
                    all.add_creation(call, process);
                }
                (EventKind::Fact(fact), _) => all.add_kernel(fact, process),
                _ => {}
            }
        }
        match (&all.programs[..], all.remarks().pop()) {
            ([], Some(why)) => Err(Error::Request(why)),
            ([], None) => Err(Error::Request("the trace builds no program".into())),
            _ => Ok(all),
        }
    }

    pub fn remarks(&self) -> Vec<String> {
        Vec::from_iter((self.opaque > 0).then(|| {
            format!(
                "the trace has no source for {}, from a binary or IL; `record --force-source` gets \
                 past a cache of binaries",
                Count(self.opaque, "build")
            )
        }))
    }

    fn get(&mut self, build: &Build, source: &Data) -> Option<&mut RecordedProgram> {
        self.programs.get_mut(*self.places.get(&texts_of(build, source))?)
    }

    fn add_build(&mut self, trace: &Trace, build: &Build, process: &Process) -> Result {
        let (args, (sources, is_whole)) = (build.call.args(), build.sources());
        self.opaque += u64::from(!is_whole);
        let program = args.object(Arg::program).and_then(|id| process.objects.get(id));
        let (Some(program), &[(origin, source)]) = (program, &sources[..]) else { return Ok(()) };
        if let Origin::Source(_) = build.origin
            && self.get(build, source).is_none()
        {
            let device = build.devices.first().and_then(|&id| process.device(id));
            self.places.insert(texts_of(build, source), self.programs.len());
            self.programs.push(RecordedProgram {
                unit: Unit::recorded(trace, build, source)?,
                target: device.map(|device| Target::of(device)).unwrap_or_default(),
                ..RecordedProgram::default()
            });
        }
        let Some(recorded) = self.get(origin, source) else { return Ok(()) };
        recorded.creations.insert(program.created_by());
        recorded.builds.push((build.call.number, origin.options().into_owned()));
        let headers = args.get(Arg::headers).objects().filter_map(|id| process.objects.get(id));
        let places = 0..recorded.unit.named_headers.len();
        recorded.header_creations.extend(headers.map(|it| it.created_by()).zip(places));
        Ok(())
    }

    /// One source can take the place of a binary, but compiled objects and their links cannot.
    fn add_creation(&mut self, call: &Call, process: &Process) {
        let program = call.result().object().and_then(|id| process.objects.program(id));
        if let Some(Origin::Binary(Some(build))) = program.map(|program| &program.origin) {
            for (build, source) in build.sources().0 {
                let is_part = build.call.action() != Action::Build;
                self.get(build, source)
                    .into_iter()
                    .for_each(|it| it.is_in_linked_binary |= is_part);
            }
        }
    }

    fn add_kernel(&mut self, fact: &Fact, process: &Process) {
        let Fact::Kernel(facts) = fact else { return };
        let build = process.objects.kernel(facts.kernel).and_then(|kernel| kernel.build.as_ref());
        let (sources, name) = (build.map(|it| it.sources().0).unwrap_or_default(), &facts.name);
        for &(build, source) in &sources {
            if let Some(program) = self.get(build, source)
                && program.users.insert(name.clone())
                && (sources.len() == 1
                    || String::from_utf8_lossy(&program.unit.source).contains(name))
            {
                program.kernels.push(name.clone());
            }
        }
    }
}
