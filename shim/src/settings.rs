//! The environment as it was at load, before the program could change it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cltape_format::RunId;
use cltape_settings as names;

#[derive(Debug)]
pub struct Settings {
    pub output: Option<PathBuf>,
    pub run: RunId,
    pub max_size: Option<Result<u64, &'static str>>,
    pub keep_last: Option<Result<u64, &'static str>>,
    pub loader: Option<PathBuf>,
    pub emulate: Option<PathBuf>,
    pub helper: Option<PathBuf>,
    pub exit_monitor: Option<OsString>,
    pub layers: Option<OsString>,
    pub no_data: bool,
    pub no_callers: bool,
    pub sync: bool,
    pub timing: bool,
    pub force_source: bool,
    pub misses_caches: bool,
}

pub const LAYERS: &str = "OPENCL_LAYERS";

pub fn get() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(read);
    &SETTINGS
}

fn read() -> Settings {
    let text = |name| env::var_os(name).filter(|value| !value.is_empty());
    let flag = |name| text(name).is_some_and(|value| value != "0");
    let output = text(names::OUTPUT).map(|output| names::absolute_output(Path::new(&output)));
    let run = env::var(names::RUN).ok().and_then(|run| run.parse().ok());
    let run = run.unwrap_or_else(RunId::random);
    if let Some(output) = &output {
        // Children are of the same run and find the same file, from whatever folder.
        pass_on(names::OUTPUT, output.into());
        pass_on(names::RUN, run.to_string().into());
    }
    let is_loader = env::var_os(names::NEXT_LOADER).is_some();
    Settings {
        output,
        run,
        max_size: text(names::MAX_SIZE).map(|size| names::parse_max_size(&size.to_string_lossy())),
        keep_last: text(names::KEEP_LAST).map(|it| names::parse_keep_last(&it.to_string_lossy())),
        loader: text(if is_loader { names::NEXT_LOADER } else { names::LOADER }).map(PathBuf::from),
        emulate: text(names::EMULATE).map(PathBuf::from),
        helper: text(names::HELPER).map(PathBuf::from),
        exit_monitor: text(names::EXIT_MONITOR),
        layers: text(LAYERS),
        no_data: flag(names::NO_DATA),
        no_callers: flag(names::NO_CALLERS),
        sync: flag(names::SYNC),
        timing: flag(names::TIMING),
        force_source: flag(names::FORCE_SOURCE),
        misses_caches: flag(names::FORCE_SOURCE) || flag(names::MISS_CACHES),
    }
}

/// Sets a variable for the program's children, unless it already has that value.
pub fn pass_on(name: &str, value: OsString) {
    if env::var_os(name).as_ref() != Some(&value) {
        // SAFETY: a preload gets here before the program has threads. A layer may not, but glibc
        // never frees the strings that another thread could be reading.
        unsafe { env::set_var(name, value) };
    }
}
