//! A bench for each test: a folder of its own, chosen drivers, and commands with a time limit.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use rustix::process::{Pid, Signal, kill_process_group, setsid};
use serde_json::Value;
use tempfile::TempDir;

pub const CLTAPE: &str = env!("CARGO_BIN_EXE_cltape");

/// Only a hang should reach it, however busy the machine is.
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Variables of the person who runs the tests, which would change what they see.
const FOREIGN_SETTINGS: [&str; 7] =
    ["CLTAPE_", "LD_PRELOAD", "OCL_ICD_", "OCLGRIND_", "OPENCL_", "POCL_", "RUSTICL_"];

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Holds a page of the manual to what is generated for it, or with `UPDATE_DOCS` set rewrites it.
#[track_caller]
pub fn assert_generated(page: &str, generated: &str) {
    const MARK: &str = "<!-- The rest is generated. -->\n";
    let path = repository().join("docs/reference").join(page);
    let stored = fs::read_to_string(&path).unwrap();
    let fresh = format!("{}{MARK}\n{generated}", stored.split_once(MARK).unwrap().0);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, fresh).unwrap();
    } else {
        assert!(
            stored == fresh,
            "docs/reference/{page} is stale: run the tests with UPDATE_DOCS=1"
        );
    }
}

/// A folder that outlives the tests, for what is slow to make.
fn lasting(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// The folder with the programs of `kernels/`.
pub fn programs() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = lasting("kernels");
        let mut make = Command::new("make");
        make.arg("-j4").arg("-C").arg(repository().join("kernels")).env_remove("MAKEFLAGS");
        make.arg(format!("BUILD={}", folder.display())).run().expect(0);
        folder
    });
    &BUILT
}

#[derive(Debug, Clone, Copy)]
pub enum Driver<'a> {
    Pocl,
    Oclgrind,
    Rusticl,
    /// PoCL with a deliberate bug: see `tests/drivers/ceiling_driver.c`.
    Ceiling,
    /// PoCL with the habits of other drivers: see `tests/drivers/quirky_driver.c`.
    Quirky,
    /// PoCL, whose devices pass for graphics cards: see `tests/drivers/card_driver.c`.
    Card,
    /// PoCL, which works in copies of the host's memory: see `tests/drivers/discrete_driver.c`.
    Discrete,
    /// PoCL with only coarse-grained SVM: see `tests/drivers/coarse_driver.c`.
    Coarse,
    /// PoCL with the extensions of cards and phones: see `tests/drivers/extended_driver.c`.
    Extended,
    /// Any other, by the name or path of its library.
    Library(&'a str),
}

impl Driver<'_> {
    /// What its `.icd` file holds. A driver that is missing fails the test.
    pub fn library(self) -> String {
        let installed = |name| fs::read_to_string(format!("/etc/OpenCL/vendors/{name}.icd")).ok();
        let library = match self {
            Self::Pocl => installed("pocl"),
            Self::Rusticl => installed("rusticl"),
            Self::Oclgrind => ["/usr/lib/oclgrind", "/usr/lib", "/usr/local/lib"]
                .map(|folder| format!("{folder}/liboclgrind-rt-icd.so"))
                .into_iter()
                .find(|library| Path::new(library).exists()),
            Self::Ceiling => Some(programs().join("libceiling.so").display().to_string()),
            Self::Quirky => Some(programs().join("libquirky.so").display().to_string()),
            Self::Card => Some(programs().join("libcard.so").display().to_string()),
            Self::Discrete => Some(programs().join("libdiscrete.so").display().to_string()),
            Self::Coarse => Some(programs().join("libcoarse.so").display().to_string()),
            Self::Extended => Some(programs().join("libextended.so").display().to_string()),
            Self::Library(name) => Some(name.to_owned()),
        };
        library.unwrap_or_else(|| panic!("the driver {self:?} is missing")).trim().to_owned()
    }
}

/// Commands run in its folder, see only its drivers, and find `cltape` and the programs of
/// `kernels/` by their bare names.
#[derive(Debug)]
pub struct Bench {
    folder: TempDir,
    vendors: TempDir,
    variables: Vec<(&'static str, OsString)>,
}

impl Bench {
    pub fn on_pocl() -> Self {
        Self::on(&[Driver::Pocl])
    }

    /// Cards that NVML reports on. `tests/README.md` lists the variables that steer them.
    pub fn on_cards() -> Self {
        Self::on(&[Driver::Card]).with("LD_LIBRARY_PATH", programs().join("nvml"))
    }

    /// With no drivers, it is a machine that has only the loader.
    pub fn on(drivers: &[Driver<'_>]) -> Self {
        let (folder, vendors) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        for (index, driver) in drivers.iter().enumerate() {
            fs::write(vendors.path().join(format!("{index}.icd")), driver.library()).unwrap();
        }
        let own = [Path::new(CLTAPE).parent().unwrap(), programs()].map(Path::to_owned);
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(own.into_iter().chain(env::split_paths(&inherited))).unwrap();
        Self { folder, vendors, variables: Vec::new() }
            .with("PATH", path)
            .with("POCL_CACHE_DIR", lasting("pocl"))
            .with("XDG_CACHE_HOME", lasting("cache"))
            .with("RUSTICL_ENABLE", "llvmpipe")
    }

    /// Sets a variable for all of its commands.
    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Whether a process with its environment is left.
    pub fn has_processes(&self) -> bool {
        let mark = format!("OCL_ICD_VENDORS={}\0", self.vendors.path().display());
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let mut environments = processes.flat_map(|it| fs::read(it.path().join("environ")));
        environments.any(|environment| String::from_utf8_lossy(&environment).contains(&mark))
    }

    /// A command from its words, which spaces separate. Add any other word with `arg`.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        for (name, _) in env::vars_os() {
            if FOREIGN_SETTINGS.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.env("OCL_ICD_VENDORS", self.vendors.path()).envs(self.variables.clone());
        command.args(words).current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).run()
    }

    /// Builds `neighbours/NAME.c` into the folder, and returns the result's path.
    pub fn compile(&self, name: &str, flags: &str) -> PathBuf {
        let source = repository().join(format!("cli/tests/it/neighbours/{name}.c"));
        let mut compiler = self.command(&format!("cc -DCL_TARGET_OPENCL_VERSION=300 -o {name}"));
        compiler.arg(source).args(flags.split_whitespace()).run().expect(0);
        self.path(name)
    }

    pub fn shim(&self) -> PathBuf {
        self.run("cltape shim-path").expect(0).stdout.trim_end().into()
    }

    /// Records a program that must succeed.
    #[track_caller]
    pub fn record(&self, trace: &str, program: &str) -> Ran {
        self.run(&format!("cltape record -o {trace} -- {program}")).expect(0)
    }

    #[track_caller]
    pub fn info(&self, trace: &str) -> Value {
        self.run(&format!("cltape info {trace} --format json")).expect(0).json()
    }

    /// The lines of `dump --format jsonl` that have this type.
    #[track_caller]
    pub fn dump(&self, trace: &str, line_type: &str) -> Vec<Value> {
        let ran = self.run(&format!("cltape dump {trace} --format jsonl")).expect(0);
        let lines = ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["type"] == line_type).collect()
    }
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIME_LIMIT, "it never happened");
        thread::sleep(Duration::from_millis(50));
    }
}

pub trait Run {
    /// Starts it in a session of its own, whose process group is killed at the time limit.
    fn start(&mut self) -> Started;

    fn run(&mut self) -> Ran {
        self.start().finish()
    }
}

impl Run for Command {
    fn start(&mut self) -> Started {
        let line = format!("{:?} {:?}", self.get_program(), self.get_args().collect::<Vec<_>>());
        self.stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: it makes only system calls.
        unsafe {
            self.pre_exec(|| {
                // A shell has what it runs in the background ignore Ctrl-C.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(setsid().map(drop)?)
            })
        };
        let mut child = self.spawn().unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
        let (pid, stdout) = (Pid::from_child(&child), BufReader::new(child.stdout.take().unwrap()));
        let (watchdog, dismissal) = mpsc::channel();
        thread::spawn(move || {
            if dismissal.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout) {
                kill_process_group(pid, Signal::KILL).ok();
            }
        });
        Started { line, child, stdout, _watchdog: watchdog }
    }
}

#[derive(Debug)]
pub struct Started {
    line: String,
    pub child: Child,
    stdout: BufReader<ChildStdout>,
    _watchdog: Sender<()>,
}

impl Started {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Waits for its next line, which then is not part of [`Ran::stdout`].
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// Waits for its end, and for that of every process that shares its output.
    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let stderr = self.child.stderr.take().unwrap();
        let stderr = thread::spawn(|| read_text(stderr));
        let (stdout, stderr) = (read_text(&mut self.stdout), stderr.join().unwrap());
        let status = self.child.wait().unwrap();
        let status = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Ran { line: std::mem::take(&mut self.line), status, stdout, stderr }
    }
}

/// A test that fails halfway leaves nothing running.
impl Drop for Started {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            kill_process_group(self.pid(), Signal::KILL).ok();
            self.child.wait().ok();
        }
    }
}

fn read_text(mut source: impl Read) -> String {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[derive(Debug)]
pub struct Ran {
    line: String,
    /// The exit status, or -N after signal N.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status} of {self}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on the stdout of {self}");
        self
    }

    #[track_caller]
    pub fn remarks(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on the stderr of {self}");
        self
    }

    /// cltape could not do the job, and says why in one line that holds `text`.
    #[track_caller]
    pub fn refuses(self, text: &str) {
        assert!(self.stdout.is_empty() && self.stderr.lines().count() == 1, "one line from {self}");
        self.expect(2).remarks(text);
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} from {self}"))
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, status, stdout, stderr } = self;
        write!(
            f,
            "{line}, which gave {status}\n--- stdout\n{stdout:.4000}\n--- stderr\n{stderr:.4000}"
        )
    }
}

/// The value of `key` in each element of a JSON array.
#[track_caller]
pub fn column(array: &Value, key: &str) -> Vec<Value> {
    array.as_array().expect("an array").iter().map(|element| element[key].clone()).collect()
}
