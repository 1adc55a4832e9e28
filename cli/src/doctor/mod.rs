//! What works on this machine, found out by trying it.

mod loaders;
mod section;
pub mod trial;

use std::path::Path;
use std::{env, fs};

use anyhow::ensure;
use cltape_format::read::Overview;
use cltape_process::child;
use cltape_record::{Injection, Shim, Supervisor, advice};
use cltape_settings as settings;
use cltape_source::Compiler;
use cltape_system::OPENCL_LOADER;

use loaders::{icd_files, installed_loaders};
pub use section::Section;
use trial::LibraryTrial;

pub fn loaders() -> Section {
    let mut section = Section::new("OpenCL loaders");
    // Sent to look where there is none, a loader starts no driver that could crash.
    let identify = |loader: &Path| {
        let words = LibraryTrial::Identify(loader.into()).run(Some("/dev/null".as_ref()))?;
        Ok::<_, String>(match words[..] {
            [] => "an older loader, which does not say its name".to_owned(),
            _ => words.join(" "),
        })
    };
    match identify(OPENCL_LOADER.as_ref()) {
        Ok(kind) => section.works(format_args!("{OPENCL_LOADER}, which programs get: {kind}")),
        Err(error) => section.fails(error, advice::NO_LOADER),
    }
    for loader in installed_loaders() {
        match identify(&loader) {
            Ok(kind) => section.works(format_args!("{}: {kind}", loader.display())),
            Err(error) => section.fails(error, "Reinstall that loader, or remove it."),
        }
    }
    section
}

pub fn drivers() -> Section {
    let mut section = Section::new("Drivers");
    let Some((place, files)) = icd_files() else { return drivers_together(section) };
    for file in files {
        let name = file.display();
        match devices_of(&file) {
            Ok(devices) if devices.is_empty() => section.fails(
                format_args!("{name}: it loads, but offers no device"),
                "That is harmless without such a device. With one, check its kernel module and \
                 your rights to it; Rusticl also needs RUSTICL_ENABLE.",
            ),
            Ok(devices) => section.works(format_args!("{name}: {}", devices.join(", "))),
            Err(error) => section.fails(
                format_args!("{name}: {error}"),
                "Reinstall that driver, or remove its .icd file.",
            ),
        }
    }
    if !section.has_any_working {
        let finding = format!("no driver in {} offers a device", place.display());
        section.fails(finding, advice::NO_DRIVER);
    }
    section
}

/// Where drivers have no files of their own, the loader can only be asked for all at once.
fn drivers_together(mut section: Section) -> Section {
    match LibraryTrial::Devices.run(None) {
        Ok(devices) if devices.is_empty() => {
            section.fails("no driver offers a device", advice::NO_DRIVER);
        }
        Ok(devices) => devices.iter().for_each(|device| section.works(device)),
        Err(error) => section.fails(error, advice::NO_DRIVER),
    }
    section
}

/// Loaders pass over a driver that does not load, so it is first loaded without one.
fn devices_of(icd_file: &Path) -> trial::Answer {
    let library = fs::read_to_string(icd_file).map_err(|error| error.to_string())?;
    LibraryTrial::Load(library.trim().into()).run(None)?;
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    fs::write(folder.path().join("only.icd"), library).map_err(|error| error.to_string())?;
    LibraryTrial::Devices.run(Some(folder.path()))
}

pub fn ways_in() -> Section {
    let mut section = Section::new("Ways into a program");
    let shim = match Shim::unpack(crate::RECORDER) {
        Ok(shim) => shim,
        Err(error) => {
            section.fails(format_args!("{error:#}"), "Nothing can be recorded without it.");
            return section;
        }
    };
    let has_loader = LibraryTrial::Load(OPENCL_LOADER.into()).run(None).is_ok();
    for way in Injection::ALL {
        let subject = way.describe();
        if !has_loader {
            section.fails(subject, "Install a loader first.");
            continue;
        }
        match try_recording(&shim, way) {
            Ok(true) => section.works(subject),
            Ok(false) => section.fails(subject, &way.remedy()),
            Err(error) => section.fails(
                format_args!("{subject}: {error:#}"),
                "Fix the drivers above. If they all work, this is a fault in cltape.",
            ),
        }
    }
    section
}

/// Whether a child's calls reach a trace by this way alone.
fn try_recording(shim: &Shim, way: Injection) -> anyhow::Result<bool> {
    let trace = tempfile::NamedTempFile::new()?;
    let mut command = child::command(&child::own_command("devices")?)?;
    shim.inject(&mut command, &[way]);
    command.env(settings::OUTPUT, settings::escape_output(trace.path().as_os_str()));
    // A loader that the user has chosen is for the shim to open, and not for the child.
    command.env(settings::NEXT_LOADER, env::var_os(settings::LOADER).unwrap_or_default());
    command.env_remove(settings::LOADER);
    let end = Supervisor::new(|_| {})?.spawn(command)?.wait(Some(trial::TIME_LIMIT))?.end;
    ensure!(end.exit_code.is_some(), "the process that tried it {end}");
    Ok(Overview::of(trace.path()).is_ok_and(|overview| overview.processes > 0))
}

pub fn sandbox() -> Section {
    let mut section = Section::new("Sandbox");
    match cltape_replay::check_confinement() {
        Ok(()) => section.works("replays are confined with Landlock and seccomp"),
        Err(reason) => section.fails(
            format_args!("this system cannot confine a replay: {reason}"),
            "A trace that was not recorded here runs on a CPU device only with --no-sandbox.",
        ),
    }
    section
}

pub fn libraries(compiler: &Compiler) -> Section {
    let mut section = Section::new("Other libraries");
    match compiler.probe() {
        Ok(clang) => {
            section.works(format_args!("libclang: {}, {}", clang.version, clang.library.display()));
            match clang.clang() {
                Ok(program) => section.works(format_args!("clang: {}", program.display())),
                Err(error) => section.fails(error, "Without it, `sanitize` has only guard zones."),
            }
        }
        Err(error) => section.fails(
            error,
            "Without libclang, kernels' private arrays \
             are not sized, and `sanitize` has only guard zones.",
        ),
    }
    match LibraryTrial::Nvml.run(None) {
        Ok(version) => section.works(format_args!("NVML: NVIDIA driver {}", version.concat())),
        Err(error) => section.fails(format_args!("NVML: {error}"), advice::NO_NVML),
    }
    section
}
