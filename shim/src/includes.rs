//! Bundles the files that a build includes, while they exist.
//!
//! It takes a preprocessor to find them. That runs in the `cltape` binary, so that no source can
//! make it crash or hang the program.

use std::path::PathBuf;

use cltape_format::Value;
use cltape_format::api::{Arg, Function};
use cltape_format::device::DeviceInfo;
use cltape_format::facts::Headers;
use cltape_format::includes::{Directive, IncludeRequest, IncludedFile, Includes};
use cltape_format::record::Fact;
use cltape_settings::{HELPER, HELPER_NAME};
use opencl_sys as cl;
use serde_bytes::ByteBuf;

use crate::emulation::without_prelude;
use crate::handles::Details;
use crate::intercept::Call;
use crate::programs::ProgramState;
use crate::{process, sys};

/// Whether it is worth starting the helper: whether some `#` has the word after it.
pub fn may_include(source: &[u8]) -> bool {
    source.split(|&byte| byte == b'#').skip(1).any(|directive| {
        let name = directive.trim_ascii_start();
        // A comment or a spliced line may hide the word.
        [&b"inc"[..], b"import", b"/*", b"\\"].iter().any(|start| name.starts_with(start))
    })
}

pub fn bundle(call: &Call<'_>, program: &ProgramState) {
    let (session, args) = (call.session, call.args());
    let options = args.get(Arg::options).text();
    let wanted = program.from_source && (program.names_includes || options.contains("-include"));
    let emulation = session.emulation.as_ref().filter(|_| program.from_source);
    let prelude = emulation.and_then(|emulation| emulation.header_for(call));
    let Some(id) = args.object(Arg::program).filter(|_| wanted || prelude.is_some()) else {
        return;
    };
    let listed = if wanted { list(call) } else { Ok(Includes::default()) };
    let mut includes = listed.unwrap_or_else(|reason| Includes {
        gaps: vec![format!("the files that it includes could not be listed: {reason}")],
        ..Includes::default()
    });
    if let Some(prelude) = prelude {
        let file = includes.files.len() as u32;
        includes.directives.insert(0, Directive { within: None, start: 0, end: 0, file });
        let contents = prelude.into_bytes().into();
        includes.files.push(IncludedFile { path: "emulation.h".into(), contents });
    }
    if let Ok(includes) = includes.try_map(|contents| session.store(contents).ok_or(())) {
        session.note(Fact::Headers(Headers { program: id, includes }));
    }
}

fn list(call: &Call<'_>) -> Result<Includes<ByteBuf>, String> {
    let helper = helper(call).ok_or(format!("cltape was not found; set {HELPER} to its path"))?;
    let request = request(call).ok_or("the driver does not describe the program")?;
    let request = rmp_serde::to_vec_named(&request).map_err(|error| error.to_string())?;
    let command = [helper.into(), "list-includes".into()];
    let answer = sys::run_unnoticed(&command, &request).map_err(|error| error.to_string())?;
    rmp_serde::from_slice(&answer).map_err(|_| "cltape gave no answer".to_owned())
}

fn request(call: &Call<'_>) -> Option<IncludeRequest> {
    let (args, program) = (call.args(), call.word(Arg::program));
    let text = |value: &Value| sys::decode(value.as_bytes().unwrap_or_default());
    let listed = |array, len| call.words_behind(array, len).into_iter().flatten();
    let headers =
        args.get(Arg::header_names).list().iter().zip(listed(Arg::headers, Arg::num_headers));
    // SAFETY: the driver is about to be handed the same programs.
    let source = |program| unsafe { source_of(call, program) };
    let headers = headers.map(|(name, header)| (text(name), source(header).unwrap_or_default()));

    // SAFETY: the driver is about to be handed the same program.
    let query = unsafe { call.query(Function::clGetProgramInfo, &[program]) };
    let mut devices = query.words(cl::CL_PROGRAM_DEVICES)?;
    let chosen: Vec<_> = listed(Arg::devices, Arg::num_devices).collect();
    devices.retain(|device| chosen.is_empty() || chosen.contains(device));
    Some(IncludeRequest {
        source: source(program)?,
        options: text(args.get(Arg::options)),
        named_headers: headers.collect(),
        // SAFETY: the program keeps its devices alive.
        devices: devices.into_iter().map(|device| unsafe { describe(call, device) }).collect(),
        environment: process::environment(),
    })
}

/// # Safety
/// `program` must be valid if the shim knows it as a program.
unsafe fn source_of(call: &Call<'_>, program: u64) -> Option<ByteBuf> {
    let Details::Program(_) = call.session.handles.details(program) else { return None };
    // SAFETY: passed on to the caller.
    let query = unsafe { call.query(Function::clGetProgramInfo, &[program]) };
    let source = query.bytes(cl::CL_PROGRAM_SOURCE)?;
    Some(without_prelude(source.strip_suffix(b"\0").unwrap_or(&source).to_vec()).into())
}

/// # Safety
/// `device` must be a valid handle.
unsafe fn describe(call: &Call<'_>, device: u64) -> DeviceInfo {
    // SAFETY: the caller vouches for the device.
    let mut info = unsafe { DeviceInfo::ask(&call.route, device) };
    if let Some(emulation) = &call.session.emulation {
        emulation.hide_features(&mut info);
    }
    info
}

fn helper(call: &Call<'_>) -> Option<PathBuf> {
    let usual = || sys::helper_folders().iter().map(|folder| folder.join(HELPER_NAME)).collect();
    let places = call.session.settings.helper.clone().map_or_else(usual, |chosen| vec![chosen]);
    places.into_iter().find(|path| path.exists())
}
