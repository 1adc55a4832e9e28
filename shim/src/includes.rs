//! Bundles the files that a build includes, while they exist.
//!
//! A name can be computed, so it takes a preprocessor to find them. That runs in the `cltape`
//! binary, which keeps libclang out of the program.

use std::path::PathBuf;

use cltape_format::api::{Arg, Function};
use cltape_format::facts::Headers;
use cltape_format::includes::Includes;
use cltape_format::record::Fact;
use cltape_format::settings::{HELPER, HELPER_NAME};
use opencl_sys::CL_PROGRAM_SOURCE;
use serde_bytes::ByteBuf;

use crate::intercept::Call;
use crate::programs::Program;
use crate::sys;

/// Whether it is worth starting the helper: whether some `#` has the word after it.
pub fn may_include(source: &[u8]) -> bool {
    source.split(|&byte| byte == b'#').skip(1).any(|directive| {
        let name = directive.trim_ascii_start();
        // A comment or a spliced line may hide the word.
        [&b"inc"[..], b"import", b"/*", b"\\"].iter().any(|start| name.starts_with(start))
    })
}

pub fn bundle(call: &Call<'_>, program: &Program) {
    let (session, args) = (call.session, call.args());
    let options = args.get(Arg::options).text();
    let wanted = program.from_source && (program.names_includes || options.contains("-include"));
    let Some(id) = args.object(Arg::program).filter(|_| wanted) else { return };
    let includes = list(call).unwrap_or_else(|reason| Includes {
        gaps: vec![format!("the files that it includes could not be listed: {reason}")],
        ..Includes::default()
    });
    if let Ok(includes) = includes.try_map(|contents| session.store(contents).ok_or(())) {
        session.note(Fact::Headers(Headers { program: id, includes }));
    }
}

fn list(call: &Call<'_>) -> Result<Includes<ByteBuf>, String> {
    let helper = helper(call).ok_or(format!("cltape was not found; set {HELPER} to its path"))?;
    // SAFETY: the driver is about to be handed the same program.
    let query = unsafe { call.query(Function::clGetProgramInfo, &[call.word(Arg::program)]) };
    let source =
        query.bytes(CL_PROGRAM_SOURCE).ok_or("the driver does not give the source back")?;
    let source = source.strip_suffix(b"\0").unwrap_or(&source);
    let args = call.args();
    let texts = [args.get(Arg::options)].into_iter().chain(args.get(Arg::header_names).list());
    let mut command = vec![helper.into(), "list-includes".into(), "--".into()];
    command.extend(texts.map(|text| sys::decode(text.as_bytes().unwrap_or_default()).into()));
    let answer = sys::run_unnoticed(&command, source).map_err(|error| error.to_string())?;
    rmp_serde::from_slice(&answer).map_err(|_| "cltape gave no answer".to_owned())
}

fn helper(call: &Call<'_>) -> Option<PathBuf> {
    let usual = || sys::helper_folders().iter().map(|folder| folder.join(HELPER_NAME)).collect();
    let places = call.session.settings.helper.clone().map_or_else(usual, |chosen| vec![chosen]);
    places.into_iter().find(|path| path.exists())
}
