//! Hands a profile's limits and features to the shim, in a program or in replay's players.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, ensure};
use cltape_format::RunId;
use cltape_format::device::Emulated;
use cltape_format::device_limits::{Limit, Limits};
use cltape_model::driver::Driver;
use cltape_model::profile::{self, Profile};
use cltape_settings as settings;
use cltape_settings::emulation::{EmulationFolder, Orders};
use cltape_system::TEMPORARY_FOLDER;
use tempfile::TempDir;

use crate::{Recorder, Shim};

/// The files of an emulated run, which last as long as this does.
pub struct EmulatedRun {
    recorder: Recorder,
    folder: TempDir,
}

impl EmulatedRun {
    pub fn new(recorder: Recorder, profile: &Path) -> anyhow::Result<Self> {
        let Profile { info, probed, .. } = profile::read(profile)?;
        let limits = Limits::of(&info);
        ensure!(
            !limits.is_empty() || info.version().is_some() || info.listed_macros().next().is_some(),
            "cannot use the profile {}: the properties of {} hold no limit, such as {}",
            profile.display(),
            info.name(),
            Limit::GlobalMemory.name(),
        );
        let driver = Driver::of(&info);
        let commit = probed.commit.unwrap_or(driver.commit());
        let doubling_drivers = Driver::all().iter().flat_map(|real| {
            let versions = || real.doubles_local_memory.iter().cloned();
            real.platforms.iter().flat_map(move |name| versions().map(|it| [name.clone(), it]))
        });
        let orders = Orders {
            mark: Emulated { profile: info.name().to_owned(), commit },
            required_limits: limits.with_groups_up_to(*driver.required_group_size),
            limits,
            takes_unlisted: driver.takes_unlisted.to_vec(),
            lifting_flags: driver.lifting_flags(),
            doubling_drivers: doubling_drivers.collect(),
            card: info,
        };
        let create = || {
            let folder = cltape_process::private_temporary_folder("cltape-emulate-")?;
            let written = EmulationFolder(folder.path()).write_orders(&orders);
            written.map(|()| Self { recorder, folder })
        };
        create().with_context(|| {
            format!("cannot make a folder for --emulate; set {TEMPORARY_FOLDER} to one of your own")
        })
    }

    /// The value of [`settings::EMULATE`].
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The variables that put replay's players under the shim, which they take for their loader.
    pub fn player_environment(&self) -> anyhow::Result<Vec<(OsString, OsString)>> {
        let variables = [
            (settings::LOADER, Shim::unpack(self.recorder)?.library().into()),
            (settings::NEXT_LOADER, env::var_os(settings::LOADER).unwrap_or_default()),
            (settings::EMULATE, self.folder().into()),
            // The shim works only while it records, so it gets a trace that nobody reads.
            (settings::OUTPUT, settings::escape_output(self.folder().join("t").as_ref()).into()),
            (settings::RUN, RunId::random().to_string().into()),
            (settings::NO_DATA, "1".into()),
        ];
        Ok(variables.map(|(name, value)| (name.into(), value)).into())
    }

    /// Says which limits the run has found to be beyond its real devices.
    pub fn conclude(self) {
        let shortfalls = Vec::from_iter(EmulationFolder(self.folder()).shortfalls()).join("; ");
        if !shortfalls.is_empty() {
            let remark = format!("the profile allows more than can be granted here: {shortfalls}");
            (self.recorder.remark)(&remark);
        }
    }
}
