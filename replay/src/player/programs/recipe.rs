//! What a recorded build becomes for this driver.

use std::fs;

use cltape_format::Call;
use cltape_format::api::{Action, Arg, Function, Version};
use cltape_model::{Build, Origin};
use cltape_source::options::{self, Kind, Vetted, is_unportable};
use cltape_source::{Unit, check_header_names};
use opencl_sys as cl;

use crate::job::{Halt, Message};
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
    /// An option that was left out, although it can change results.
    pub lost: Option<String>,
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
        let unit = match build.map(|build| (build, &build.origin)) {
            Some((build, Origin::Source(source))) => {
                Some(Unit::recorded(self.trace, build, source)?)
            }
            _ => None,
        };
        let mut vetted = Vetted::new(&recorded);
        vetted.left_out.iter().for_each(|option| self.log.adapted(option.why_left_out()));
        let mut lost = vetted.left_out.iter().find(|it| it.can_change_results()).map(|it| it.text);
        let mut kept = std::mem::take(&mut vetted.kept);
        kept.retain(|option| {
            let reason = match &option.kind {
                _ if is_recorded_driver => return true,
                Kind::Standard(standard) if is_old && standard.as_str() > "CL1.2" => {
                    let matters = unit.as_ref().is_some_and(Unit::asks_for_standard);
                    lost = lost.or(matters.then_some(option.text));
                    "the device has OpenCL C 1.2 at most"
                }
                _ if is_unportable(option.text) => "not every driver takes it",
                _ => return true,
            };
            self.log.adapted(format!("the build option {} was left out: {reason}", option.text));
            false
        });
        // A build that had failed has no results.
        let lost = lost.filter(|_| call.error().is_none()).map(String::from);
        if let Some(option) = &lost {
            self.log.write(&Message::Departed(self.seat.call(), options::why_incomplete(option)));
        }
        let mut recipe =
            Recipe { source: None, options: options::join(kept), gaps: Vec::new(), lost };
        let is_trimmed = !vetted.left_out.is_empty() || vetted.changes_source();
        if is_trimmed && call.error().is_some_and(|error| BAD_OPTIONS.contains(&error)) {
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
        let Some(unit) = unit else { return Ok(recipe) };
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
            recipe.source = Some(vetted.source(relocated.source));
        } else if vetted.changes_source() || self.programs.is_replaced(call) {
            recipe.source = Some(vetted.source(unit.source));
        }
        Ok(recipe)
    }
}
