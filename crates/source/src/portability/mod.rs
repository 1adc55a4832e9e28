//! Whether a source that one device has built compiles for another.

mod language;

use cltape_format::device::DeviceInfo;
use cltape_format::features::{Feature, IMAGE_MACRO};

use crate::virtual_files::VirtualFiles;
use crate::{Error, Unit, Unknown};
use language::optional_names;
pub(crate) use language::{Demands, Language};

/// The first error in a source.
pub type CompileError = Unknown;

/// Whether an extension or a feature is on.
type Has<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Portability {
    Compiles,
    /// With what gets the source past the error, where that is one thing. A version stands for
    /// anything newer than it.
    Fails(CompileError, Option<Feature>),
    /// The same where the device's description is silent on what it needs.
    Depends(CompileError, Option<Feature>),
}

pub(crate) fn first_error(
    files: &VirtualFiles<'_>,
    unit: &Unit,
    language: &Language,
) -> Result<Option<CompileError>, Error> {
    let compiled = files.compile_with("", unit, language.arguments(&unit.options))?;
    Ok(compiled.translation.errors().into_iter().next().map(|error| CompileError {
        reason: error.message,
        location: error.position.and_then(|position| compiled.locate(&position)),
    }))
}

/// The error says why it cannot be told.
pub(crate) fn judge(
    demands: &Demands,
    [device, recorded]: [&DeviceInfo; 2],
    compile: impl Fn(&Language) -> Result<Option<CompileError>, String>,
) -> Result<Portability, String> {
    let (own, theirs) = (demands.versions_on(device), demands.versions_on(recorded));
    let with = |versions, has: Has<'_>| compile(&Language::new(demands, device, versions, has));
    let has = |name: &str| device.defines(name) == Some(true);
    let may_have = |name: &str| device.defines(name) != Some(false);
    let either_has = |name: &str| may_have(name) || recorded.defines(name) != Some(false);

    // Most sources need nothing optional, which one compilation shows for all devices.
    let is_tested = |name: &str| {
        let as_feature = name.replacen("cl_khr_", "__opencl_c_", 1);
        demands.tested.contains(name) || demands.tested.contains(&as_feature)
    };
    if with(own, &|name| has(name) && is_tested(name))?.is_none() {
        return Ok(Portability::Compiles);
    }
    let Some(first) = with(own, &has)? else { return Ok(Portability::Compiles) };

    // The device's own macros stay, since libclang may not know what a vendor's branch holds.
    if let Some(error) = with(theirs, &either_has)? {
        return Err(format!(
            "libclang fails on it with the recorded device's features too: {error}"
        ));
    }
    let cause = |error: &CompileError, base: Has<'_>, most: Has<'_>| {
        let passes =
            |versions, has: Has<'_>| with(versions, has).is_ok_and(|it| it.as_ref() != Some(error));
        if !passes(own, most) {
            let is_standard = passes((own.0, theirs.1), most);
            return Some(if is_standard { Feature::Standard(own.1) } else { Feature::Api(own.0) });
        }
        let lacking = || optional_names().filter(|name| most(name) && !base(name));
        let named = lacking().find(|name| error.reason.split(' ').any(|word| word == *name));
        let helps = |added: &&str| passes(own, &|name| base(name) || name == *added);
        // Some functions need two features, so that neither helps alone.
        let is_needed = |left: &&str| !passes(own, &|name| most(name) && name != *left);
        named.or_else(|| lacking().find(helps)).or_else(|| lacking().find(is_needed)).map(|name| {
            match name {
                IMAGE_MACRO | "__opencl_c_images" => Feature::Images,
                _ => Feature::Extension(name),
            }
        })
    };
    Ok(match with(own, &may_have)? {
        Some(error) => match cause(&error, &may_have, &either_has) {
            cause @ Some(Feature::Standard(_) | Feature::Api(_)) if device.version().is_none() => {
                Portability::Depends(error, cause)
            }
            cause => Portability::Fails(error, cause),
        },
        None => Portability::Depends(first.clone(), cause(&first, &has, &may_have)),
    })
}
