//! What works on this machine, found out by trying it.

mod section;
pub mod trial;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cltape_format::read::Overview;
use cltape_format::settings;
use cltape_source::Compiler;

use crate::sys::{Shim, Way, installed_loaders};
use section::Section;
use trial::Trial;

const LOADER: &str = "libOpenCL.so.1";

pub fn loaders() -> Section {
    let mut section = Section::new("OpenCL loaders");
    // Sent to look where there is none, a loader starts no driver that could crash.
    let identify = |loader: &Path| {
        let words =
            Trial::Identify.run(loader, |command| only_driver(command, "/dev/null".as_ref()))?;
        Ok::<_, String>(match words[..] {
            [] => "an older loader, which does not say its name".to_owned(),
            _ => words.join(" "),
        })
    };
    match identify(LOADER.as_ref()) {
        Ok(kind) => section.works(format_args!("{LOADER}, which programs get: {kind}")),
        Err(error) => {
            section.fails(error, "Install a loader, such as Debian's ocl-icd-libopencl1.")
        }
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
    let (place, files) = icd_files();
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
    if !section.has_any_working() {
        section.fails(
            format_args!("no driver in {} offers a device", place.display()),
            "Install your card's OpenCL driver, or PoCL (pocl-opencl-icd), which needs no card.",
        );
    }
    section
}

/// Where loaders look for drivers, and the `.icd` files that they find there.
fn icd_files() -> (PathBuf, Vec<PathBuf>) {
    let named = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().filter_map(env::var_os);
    let place = named.map(PathBuf::from).find(|place| place.exists());
    let place = place.unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    let listed = fs::read_dir(&place).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = listed.chain(place.is_file().then(|| place.clone())).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "icd"));
    files.sort();
    (place, files)
}

/// Loaders pass over a driver that does not load, so it is first loaded without one.
fn devices_of(icd_file: &Path) -> trial::Answer {
    let library = fs::read_to_string(icd_file).map_err(|error| error.to_string())?;
    Trial::Load.run(library.trim(), |_| {})?;
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    fs::write(folder.path().join("only.icd"), library).map_err(|error| error.to_string())?;
    Trial::Devices.run(LOADER, |command| only_driver(command, folder.path()))
}

fn only_driver(command: &mut Command, vendors: &Path) {
    // CUDA's loader finds nothing in a folder whose name does not end with a slash.
    command.env("OCL_ICD_VENDORS", vendors.join("")).env_remove("OCL_ICD_FILENAMES");
}

pub fn ways_in() -> Section {
    let mut section = Section::new("Ways into a program");
    let shim = match Shim::unpack() {
        Ok(shim) => shim,
        Err(error) => {
            section.fails(format_args!("{error:#}"), "Nothing can be recorded without it.");
            return section;
        }
    };
    let has_loader = Trial::Load.run(LOADER, |_| {}).is_ok();
    for way in Way::ALL {
        let (name, reach) = match way {
            Way::Preload => ("preload", "programs that link OpenCL"),
            Way::LibraryPath => ("library path", "programs that open OpenCL by name"),
            Way::Layer => ("layer", "programs that bring a loader or open one by its path"),
        };
        let subject = format!("{name} ({}), for {reach}", way.variable());
        match try_recording(&shim, way) {
            _ if !has_loader => section.fails(subject, "Install a loader first."),
            Ok(true) => section.works(subject),
            Ok(false) if way == Way::Layer => section.fails(
                subject,
                "Layers need a working driver, and ocl-icd 2.3 or Khronos's loader; CUDA's has none.",
            ),
            Ok(false) => section.fails(subject, format_args!("Allow {} here.", way.variable())),
            Err(error) => section.fails(
                format_args!("{subject}: {error:#}"),
                "Mend the drivers above. If they all work, this is a fault in cltape.",
            ),
        }
    }
    section
}

/// Whether a child's calls reach a trace by this way alone.
fn try_recording(shim: &Shim, way: Way) -> anyhow::Result<bool> {
    let trace = tempfile::NamedTempFile::new()?;
    let answer = Trial::Devices.run(LOADER, |command| {
        shim.inject(command, &[way]);
        command.env(settings::OUTPUT, settings::escape_output(trace.path().as_os_str()));
    });
    answer.map_err(anyhow::Error::msg)?;
    Ok(Overview::of(trace.path()).is_ok_and(|overview| overview.processes > 0))
}

pub fn libraries(compiler: &Compiler) -> Section {
    let mut section = Section::new("Other libraries");
    match compiler.probe() {
        Ok(clang) => section.works(format_args!("libclang: {}, {}", clang.version, clang.library.display())),
        Err(error) => section.fails(
            error,
            "Without libclang, kernels' private arrays are not sized, and included files may be missed.",
        ),
    }
    match Trial::Nvml.run("libnvidia-ml.so.1", |_| {}) {
        Ok(version) => section.works(format_args!("NVML: NVIDIA driver {}", version.concat())),
        Err(error) => section.fails(
            format_args!("NVML: {error}"),
            "It matters only with an NVIDIA card, whose driver brings it (libnvidia-ml1).",
        ),
    }
    section
}
