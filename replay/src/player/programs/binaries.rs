//! Programs from binaries, built from their source where the binary is for another device.

use std::rc::Rc;

use cltape_format::api::abi::word;
use cltape_format::api::{Action, Arg, Function, ObjectType};
use cltape_format::{Call, Data, Value};
use cltape_model::{Build, Origin};
use opencl_sys as cl;

use crate::job::Halt;
use crate::player::handles::{Handle, succeeded};
use crate::player::marshal::Request;
use crate::player::{Player, Result};
use crate::survey::Survey;

use super::c_text;

impl Player<'_> {
    pub(super) fn create_from_binaries(
        &mut self,
        call: &Call,
        binaries: &[Value],
        mut request: Request,
    ) -> Result {
        let args = call.args();
        let here = &self.device(request.device).info;
        let recorded =
            args.get(Arg::devices).objects().next().and_then(|id| self.recorded_device(id));
        let is_same =
            |name| recorded.is_some_and(|recorded| recorded.text(name) == here.text(name));
        let is_same_device = is_same("CL_DEVICE_NAME") && is_same("CL_DRIVER_VERSION");
        let unportable = Halt::incomplete(format!(
            "the program comes from a binary for {}, whose source the trace never saw; record \
             again with --force-source",
            recorded.map_or("another device", |recorded| recorded.name()),
        ));
        if let Some(id) = call.result().object().filter(|_| !is_same_device) {
            let is_same_platform = is_same("CL_PLATFORM_NAME");
            if let Some(build) = binaries.iter().find_map(|binary| self.source_of(binary.data()?)) {
                self.log.adapted(
                    "a program from a binary was built from the source that the binary came from",
                );
                let context = Handle {
                    raw: request.word(Arg::context),
                    kind: ObjectType::Context,
                    device: request.device,
                };
                let program = self.rebuild(&build, context)?;
                self.bind(id, program.kind, program.raw, program.device);
                self.programs.from_source.insert(id);
                return Ok(());
            } else if !is_same_platform {
                return Err(unportable);
            }
        }
        // Two recorded devices may be one here, which gets the first one's binary.
        let (mut devices, mut lengths, mut pointers) = (Vec::new(), Vec::new(), Vec::new());
        for (device, binary) in args.get(Arg::devices).list().iter().zip(binaries) {
            let device = device
                .object()
                .and_then(|id| self.handle_of(ObjectType::Device, id))
                .map_or(0, |device| device.raw);
            if call.error().is_some() || !devices.contains(&device) {
                let binary = binary.data().map(|data| self.trace.read_code(data)).transpose()?;
                devices.push(device);
                lengths.push(binary.as_ref().map_or(0, |binary| binary.len() as u64));
                pointers.push(binary.map_or(0, |binary| request.keep(None, &binary)));
            }
        }
        request.set(Arg::num_devices, devices.len() as u64);
        request.point_to_words(Arg::devices, &devices);
        request.point_to_words(Arg::lengths, &lengths);
        request.point_to_words(Arg::binaries, &pointers);
        request.point(Arg::binary_status, &vec![0; 4 * devices.len()]);
        self.conclude(call, request)
            .map(drop)
            .map_err(|halt| if is_same_device { halt } else { unportable })
    }

    fn source_of(&self, binary: &Data) -> Option<Rc<Build>> {
        let everywhere =
            || self.programs.all_processes.get_or_init(|| Survey::of(self.trace).model);
        let build = self
            .model
            .binaries()
            .build_of(binary)
            .or_else(|| everywhere().binaries().build_of(binary))?;
        build.sources().1.then(|| Rc::clone(build))
    }

    /// Does a recorded build again in `context`, with all that it was made of.
    fn rebuild(&mut self, build: &Build, context: Handle) -> Result<Handle> {
        let recipe = self.recipe(&build.call, Some(build), context.device)?;
        let options = c_text(recipe.options.as_bytes());
        let program = match &build.origin {
            Origin::Binary(Some(earlier)) => return self.rebuild(earlier, context),
            Origin::Linked(inputs) => {
                let inputs = inputs
                    .iter()
                    .map(|input| self.rebuild(input, context))
                    .collect::<Result<Vec<_>>>()?;
                let list: Vec<_> = inputs.iter().map(|input| input.raw as usize).collect();
                let words = [
                    context.raw,
                    0,
                    0,
                    word(options.as_ptr()),
                    list.len() as u64,
                    word(list.as_ptr()),
                    0,
                    0,
                ];
                // SAFETY: the programs were just made, and the list is as long as is said.
                let raw = unsafe { self.create(Function::clLinkProgram, &words) }?;
                inputs.into_iter().for_each(|input| self.release(input));
                return Ok(Handle { raw, kind: ObjectType::Program, device: context.device });
            }
            Origin::Source(source) => match &recipe.source {
                Some(relocated) => self.program_of(context, relocated)?,
                None => self.program_of(context, &self.trace.read_code(source)?)?,
            },
            _ => return Err(Halt::incomplete("the binary's source is not in the trace")),
        };
        let headers = build
            .named_headers
            .iter()
            .map(|(_, text)| self.program_of(context, &self.trace.read_code(text)?));
        let headers = headers.collect::<Result<Vec<_>>>()?;
        let names: Vec<_> =
            build.named_headers.iter().map(|(name, _)| c_text(name.as_bytes())).collect();
        let name_list: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let header_list: Vec<_> = headers.iter().map(|header| header.raw as usize).collect();
        let mut words = vec![program.raw, 0, 0, word(options.as_ptr())];
        match (build.call.action(), headers.len() as u64) {
            (Action::Build, _) => {}
            (_, 0) => words.extend([0; 3]),
            (_, count) => {
                words.extend([count, word(header_list.as_ptr()), word(name_list.as_ptr())])
            }
        }
        words.extend([0; 2]);
        // SAFETY: the programs were just made, and the lists are as long as is said.
        let status = self.in_workshop(|| unsafe { self.call(build.call.function, &words) });
        headers.into_iter().for_each(|header| self.release(header));
        succeeded(build.call.function, status)
            .map_err(|halt| self.explain(halt, program, &recipe))?;
        Ok(program)
    }

    /// `CL_PROGRAM_BINARIES` writes through the pointers that it is given.
    pub(in crate::player) fn give_room_for_binaries(&self, call: &Call, request: &mut Request) {
        let args = call.args();
        let asks_for_binaries = call.function == Function::clGetProgramInfo
            && args.asks_for(cl::CL_PROGRAM_BINARIES)
            && request.word(Arg::param_value) != 0;
        if let Some(program) = args
            .subject()
            .and_then(|id| self.handle_of(ObjectType::Program, id))
            .filter(|_| asks_for_binaries)
        {
            let sizes = self.query(call.function, program, &[]).words(cl::CL_PROGRAM_BINARY_SIZES);
            let rooms =
                sizes.into_iter().flatten().map(|size| request.keep(None, &vec![0; size as usize]));
            let rooms: Vec<_> = rooms.collect();
            let size = args.int(Arg::param_value_size).min(size_of_val(&rooms[..]) as u64);
            request.point_to_words(Arg::param_value, &rooms);
            request.set(Arg::param_value_size, size);
        }
    }
}
