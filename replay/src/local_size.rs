//! Answers a player whose device refuses a local size, and says what to do where that must stay.

use std::time::{Duration, Instant};

use cltape_format::CallId;
use cltape_format::api::Arg;
use cltape_model::profile;
use cltape_source::{DeviceProgram, Target};

use crate::Stage;
use crate::call_site::examine;
use crate::job::{Message, RefusedLaunch, RunFolder};
use crate::run::Run;
use crate::shared_progress::ProgressSlot;

impl Stage<'_> {
    /// Answers a player's open question, if it has one. Returns how long that took.
    pub fn answer(
        &self,
        (process, slot): (u32, &ProgressSlot),
        folder: &RunFolder,
        run: &mut Run,
    ) -> Duration {
        let (asked, began) = (slot.asked.get(), Instant::now());
        if slot.answered.get() == asked {
            return Duration::ZERO;
        }
        let verdict = match folder.messages(process).last() {
            Some(Message::Refused(launch)) => {
                self.may_regroup(slot.call(), &launch).map_err(|why| {
                    format!(
                        "the kernel may depend on its local size ({why}); {}",
                        self.advice(launch.device, launch.kernel_limit)
                    )
                })
            }
            _ => Err(String::new()),
        };
        slot.may_regroup.set(verdict.is_ok().into());
        slot.answered.set(asked);
        run.refused_sizes.extend(verdict.err().map(|text| (slot.call(), text)));
        began.elapsed()
    }

    fn may_regroup(&self, call: CallId, launch: &RefusedLaunch) -> Result<(), String> {
        let found = examine(self.trace, call, |call, _, process| {
            let kernel = process.objects.kernel(call.args().object(Arg::kernel)?)?;
            let device = process.device(*kernel.build.as_ref()?.devices.first()?)?;
            Some((
                kernel.name.clone(),
                DeviceProgram::of(self.trace, kernel, &device.info),
                Target::of(device),
            ))
        });
        let (name, program, target) = found.flatten().ok_or("the trace does not hold its build")?;
        let units = program?.units;
        let macros = launch.macros.clone().filter(|macros| macros.len() == units.len());
        let macros = macros.ok_or("the device did not run the kernel that asks for its macros")?;
        self.local_sizes.may_change(&name, &DeviceProgram { units, macros }, &target)
    }

    /// A program that asks for the limits keeps to the device's under these commands.
    pub fn advice(&self, device: usize, kernel_limit: Option<u64>) -> String {
        let device = self.machine.opencl.devices().get(device);
        let is_same =
            |it: &profile::Profile| device.is_some_and(|own| own.info.name() == it.info.name());
        let built_in = || profile::built_in().into_iter().find(is_same).map(|it| it.name);
        let quoted = |text| shlex::try_quote(text).ok().map(String::from);
        let known = self.options.emulated.as_deref().and_then(quoted).or_else(built_in);
        let (preparation, profile) = match (kernel_limit, known) {
            (Some(limit), _) => (
                format!("`echo CL_DEVICE_MAX_WORK_GROUP_SIZE {limit} > card.txt`"),
                "card.txt".into(),
            ),
            (None, Some(known)) => (String::new(), known),
            (None, None) => (
                "`cltape devices --format json > card.json` here".into(),
                format!("'card.json#{}'", device.map(|it| it.id()).unwrap_or_default()),
            ),
        };
        let then = if preparation.is_empty() { "" } else { ", then " };
        format!(
            "for a trace that fits, run {preparation}{then}`cltape record --emulate {profile} -- PROGRAM`"
        )
    }
}
