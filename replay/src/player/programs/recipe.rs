//! What a recorded build becomes for this driver.

use std::fs;

use cltape_format::Call;
use cltape_format::api::{Action, Arg, Function, Version};
use cltape_model::{Build, Origin};
use cltape_source::options::{self, Kind, is_unportable};
use cltape_source::{Unit, check_header_names};
use opencl_sys as cl;

use crate::job::Halt;
use crate::player::{Player, Result};
use crate::sys;

/// Without it some drivers cannot say which arguments take handles.
const ARGUMENT_INFO: &str = "-cl-kernel-arg-info";

/// Stands in for the options of a build that had failed of them, so that it fails again.
const NO_OPTION: &str = "-no-such-option";

const BAD_OPTIONS: [i32; 3] =
    [cl::CL_INVALID_BUILD_OPTIONS, cl::CL_INVALID_COMPILER_OPTIONS, cl::CL_INVALID_LINKER_OPTIONS];

/// A build's source and options, as this driver gets them.
pub(super) struct Recipe {
    /// Given where the source had to change.
    pub source: Option<Vec<u8>>,
    pub options: String,
    /// Why headers may be missing.
    pub gaps: Vec<String>,
}

impl Player<'_> {
    pub(super) fn recipe(
        &mut self,
        call: &Call,
        build: Option<&Build>,
        device: usize,
    ) -> Result<Recipe> {
        check_header_names(call).map_err(Halt::incomplete)?;
        let recorded = call.args().get(Arg::options).text().into_owned();
        let is_recorded_driver = self.is_recorded_driver(call.args());
        let is_old = self.device(device).info.version() < Some(Version(2, 0));
        let mut kept = options::split(&recorded);
        let has_unknown = kept.iter().any(|option| !option.is_harmless());
        kept.retain(|option| match option.kind {
            _ if !option.is_harmless() => {
                self.log.adapted(option.why_left_out());
                false
            }
            Kind::Standard(ref standard)
                if !is_recorded_driver && is_old && standard.as_str() > "CL1.2" =>
            {
                self.log.adapted(format!(
                    "the build option {} was left out: the device has OpenCL C 1.2 at most",
                    option.text
                ));
                false
            }
            _ if !is_recorded_driver && is_unportable(option.text) => {
                self.log.adapted(format!(
                    "the build option {} was left out: not every driver takes it",
                    option.text
                ));
                false
            }
            _ => true,
        });
        let mut recipe = Recipe { source: None, options: options::join(kept), gaps: Vec::new() };
        if has_unknown && call.error().is_some_and(|error| BAD_OPTIONS.contains(&error)) {
            recipe.options += &format!(" {NO_OPTION}");
        }
        let has_argument_info = self.find(Function::clGetKernelArgInfo, device).is_some();
        if has_argument_info
            && !self.job.spared.argument_info
            && call.action() != Action::Link
            && !recipe.options.contains(ARGUMENT_INFO)
        {
            recipe.options = format!("{ARGUMENT_INFO} {}", recipe.options);
            self.programs.has_added_option = true;
        }
        let Some((build, Origin::Source(source))) = build.map(|build| (build, &build.origin))
        else {
            return Ok(recipe);
        };
        let unit = Unit::recorded(self.trace, build, source)?;
        recipe.gaps = unit.gaps();
        recipe.gaps.iter().for_each(|gap| self.log.note(format!("headers may be missing: {gap}")));
        if !unit.includes.directives.is_empty() {
            let relocated = unit.relocate().map_err(|error| Halt::incomplete(error.to_string()))?;
            // A relative name is the same in every replay, so drivers' caches still work.
            self.programs.folders += 1;
            let name = format!("includes-{}", self.programs.folders);
            let folder = self.programs.workshop.join(&name);
            fs::create_dir(&folder).and_then(|()| relocated.write_files(&folder)).map_err(
                |error| Halt::incomplete(format!("its headers could not be unpacked: {error}")),
            )?;
            for name in [name].into_iter().chain(sys::second_name(&folder)) {
                recipe.options += &format!(" -I {name}");
            }
            recipe.source = Some(relocated.source);
        }
        Ok(recipe)
    }
}
