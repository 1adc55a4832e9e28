//! A bench on which Wine runs `cltape.exe` and the programs of `tests/windows`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Bench, Ran, Run, column, repository};

const TEMPORARY: &str = env!("CARGO_TARGET_TMPDIR");

/// Without the first, Wine takes its own `opencl.dll` for any file of that name. The others would
/// ask to be installed, write to the desktop's menus, or linger after a crash.
const OVERRIDES: &str = "opencl=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=";

/// The folder with the programs, and the `sdk` that they are built with.
pub fn programs() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(TEMPORARY).join("kernels-windows");
        let mut make = Command::new("make");
        make.arg("-j2").arg("-C").arg(repository().join("tests/windows")).env_remove("MAKEFLAGS");
        make.arg(format!("BUILD={}", folder.display())).run().expect(0);
        folder
    });
    &BUILT
}

/// Wine's C: drive, with its server running. That is started here, as its services would otherwise
/// keep the output of some test's command open.
fn prefix() -> &'static Path {
    static STARTED: LazyLock<PathBuf> = LazyLock::new(|| {
        let prefix = Path::new(TEMPORARY).join("wine");
        fs::create_dir_all(&prefix).unwrap();
        let run = |program: &str, option: &str| {
            let mut command = Command::new(program);
            command.arg(option).env("WINEPREFIX", &prefix).env("WINEDLLOVERRIDES", OVERRIDES);
            command.env_remove("DISPLAY").stdout(Stdio::null()).stderr(Stdio::null());
            command.status().unwrap_or_else(|error| panic!("cannot run {program}: {error}"))
        };
        // It fails where one is still running.
        run("wineserver", "-p20");
        assert!(run("wineboot", "--init").success());
        let name = "bcryptprimitives.dll";
        let place = prefix.join("drive_c/windows/system32").join(name);
        if !place.exists() {
            fs::copy(programs().join(name), place).unwrap();
        }
        prefix
    });
    &STARTED
}

/// The path as a program under Wine knows it.
pub fn on_windows(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', r"\")
}

impl Bench {
    /// PoCL with 1 GiB, on which `wine` finds `cltape.exe` and the programs by their bare names.
    pub fn under_wine() -> Self {
        let built = Path::new(TEMPORARY).with_file_name("x86_64-pc-windows-gnu/debug");
        assert!(built.join("cltape.exe").exists(), "`make test-windows` builds cltape.exe");
        Self::on_pocl()
            .with("POCL_MEMORY_LIMIT", "1")
            .with("WINEPREFIX", prefix())
            .with("WINEPATH", [on_windows(&built), on_windows(programs())].join(";"))
            .with("WINEDLLOVERRIDES", OVERRIDES)
            .with("WINEDEBUG", "-all,err+module")
    }

    /// Runs `cltape.exe` with these arguments.
    pub fn exe(&self, arguments: &str) -> Ran {
        self.run(&format!("wine cltape.exe {arguments}"))
    }

    /// Copies one of the programs into a folder of the bench.
    pub fn install(&self, program: &str, folder: &str) {
        fs::create_dir_all(self.path(folder)).unwrap();
        fs::copy(programs().join(program), self.path(folder).join(program)).unwrap();
    }

    /// Copies the shim into a folder of the bench.
    pub fn install_shim(&self, folder: &str) {
        let shim = self.exe("shim-path").expect(0).stdout;
        let shim = prefix().join(shim.trim_end().replace("C:", "drive_c").replace('\\', "/"));
        fs::copy(shim, self.path(folder).join("OpenCL.dll")).unwrap();
    }

    pub fn listing(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap().map(Result::unwrap);
        let mut names: Vec<_> = entries.map(|e| e.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// How each process ended, in words.
    pub fn ends(&self, trace: &str) -> Vec<Value> {
        column(&self.dump(trace, "end").into(), "how")
    }
}
