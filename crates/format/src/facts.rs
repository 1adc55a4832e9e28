//! What a trace holds besides calls. Each is stored as a map by field name, so that fields can
//! be added.

use std::collections::BTreeMap;
use std::fmt;
use std::process::ExitStatus;

use opencl_sys as cl;
use serde::{Deserialize, Serialize};

use crate::api::Function;
use crate::device::DeviceInfo;
use crate::includes::Includes;
use crate::query::Query;
use crate::{CallId, Data, ObjectId, nt_status};

/// A process, at its first OpenCL call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    /// The id of the thread that it started with, where that is not `pid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main_thread: Option<u64>,
    pub host: String,
    pub command: Vec<String>,
    /// Only the variables that steer OpenCL loaders and drivers.
    pub environment: BTreeMap<String, String>,
    /// Operating system and processor, such as `linux x86_64`.
    pub system: String,
    pub pointer_bits: u32,
    pub big_endian: bool,
    /// How the first call arrived: `export` or `layer`.
    pub way_in: String,
    /// The library that calls were passed on to.
    pub loader: String,
    /// The version of cltape that recorded.
    pub recorder: String,
    /// The highest id of a function that the recorder knew, where that is beyond the first table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_function: Option<u16>,
    /// Whether buffer contents were left out.
    pub no_data: bool,
}

impl Process {
    /// Whether the trace holds the calls of a function.
    pub fn records(&self, function: Function) -> bool {
        function <= self.last_function.map_or(Function::clCommandSVMMemFillKHR_early, Function)
    }

    /// The name of its executable, without the folder.
    pub fn program(&self) -> Option<&str> {
        self.command.first().map(|path| crate::notes::file_name(path))
    }
}

/// How a process ended. With no field set, only that it did is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    pub exit_code: Option<i32>,
    /// For a process of Windows, what would have ended it on Linux.
    pub signal: Option<i32>,
    /// The status of a process of Windows that did not exit of its own accord.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub windows_status: Option<u32>,
    /// `record --timeout` ended it.
    pub timed_out: bool,
    /// It became another program.
    pub replaced: bool,
}

impl From<ExitStatus> for End {
    #[cfg(unix)]
    fn from(status: ExitStatus) -> Self {
        let signal = std::os::unix::process::ExitStatusExt::signal(&status);
        Self { exit_code: status.code(), signal, ..Self::default() }
    }

    #[cfg(windows)]
    fn from(status: ExitStatus) -> Self {
        Self::on_windows(status.code().unwrap_or_default().cast_unsigned(), true)
    }
}

impl End {
    /// A call that is interrupted sooner than this, in nanoseconds, may well have been on its way.
    pub const LONG_WAIT: u64 = 1_000_000_000;

    pub fn timed_out() -> Self {
        Self { timed_out: true, ..Self::default() }
    }

    /// The meaning of a status on Windows. Only the process knows whether it has exited: a status
    /// that `TerminateProcess` gave it looks like any other.
    pub fn on_windows(status: u32, has_exited: bool) -> Self {
        const SIGKILL: i32 = 9;
        let was_killed = !has_exited && status != 0;
        match nt_status::signal_for(status).or(was_killed.then_some(SIGKILL)) {
            None => Self { exit_code: Some(status.cast_signed()), ..Self::default() },
            signal => Self { signal, windows_status: Some(status), ..Self::default() },
        }
    }

    /// Whether it died of a fault of its own, rather than being ended from outside.
    pub fn is_crash(&self) -> bool {
        let name = self.signal.and_then(signal_name);
        matches!(name, Some("SIGILL" | "SIGTRAP" | "SIGABRT" | "SIGBUS" | "SIGFPE" | "SIGSEGV"))
    }

    /// Adds what another observer saw, later.
    pub(crate) fn merge(&mut self, later: Self) {
        if later.exit_code.is_some() || later.signal.is_some() {
            (self.exit_code, self.signal) = (later.exit_code, later.signal);
            self.windows_status = later.windows_status;
        }
        self.timed_out |= later.timed_out;
        self.replaced |= later.replaced;
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { timed_out: true, .. } => f.write_str("was ended by the timeout"),
            Self { replaced: true, .. } => f.write_str("became another program"),
            Self { windows_status: Some(status), .. } => match nt_status::name(status) {
                Some(name) => write!(f, "was ended by {name}"),
                None if status > 0xffff => write!(f, "was terminated with status {status:#x}"),
                None => write!(f, "was terminated with status {status}"),
            },
            Self { signal: Some(signal), .. } => match signal_name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self { exit_code: Some(code), .. } => write!(f, "exited with status {code}"),
            _ => f.write_str("ended without saying how"),
        }
    }
}

/// Traces number signals as Linux does.
fn signal_name(signal: i32) -> Option<&'static str> {
    const NAMES: &str = "SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL \
                         SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM";
    NAMES.split(' ').nth(usize::try_from(signal).ok()?.checked_sub(1)?)
}

/// A device, when the process first gets its handle.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub device: ObjectId,
    pub platform: Option<ObjectId>,
    /// The device that a sub-device is part of.
    pub parent: Option<ObjectId>,
    pub info: DeviceInfo,
}

/// The devices that a new context got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    pub context: ObjectId,
    pub devices: Vec<ObjectId>,
}

/// The files that the next build of a program includes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Headers {
    pub program: ObjectId,
    pub includes: Includes<Data>,
}

/// How a build, a compilation or a link ended on one device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub program: ObjectId,
    pub device: ObjectId,
    pub succeeded: bool,
    pub log: String,
}

/// A new kernel object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    pub kernel: ObjectId,
    pub name: String,
    /// Given for the first kernel object of this name since its program was built.
    pub details: Option<KernelDetails>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelDetails {
    /// Absent where the driver gives no argument info.
    pub params: Option<Vec<KernelParam>>,
    pub figures: Vec<KernelFigures>,
    /// Whether the figures are held to a profile's limits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub emulated: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelParam {
    pub name: String,
    pub type_name: String,
    /// The driver's `cl_kernel_arg_address_qualifier`.
    pub address_space: u32,
    /// The driver's `cl_kernel_arg_access_qualifier`.
    pub access: u32,
    /// The driver's `cl_kernel_arg_type_qualifier`.
    pub qualifiers: u64,
}

impl KernelParam {
    /// Asks the driver; `None` where it gives no argument info.
    pub fn ask(query: &Query<'_>) -> Option<Self> {
        Some(Self {
            address_space: query.number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER)? as u32,
            access: query.number(cl::CL_KERNEL_ARG_ACCESS_QUALIFIER).unwrap_or(0) as u32,
            qualifiers: query.number(cl::CL_KERNEL_ARG_TYPE_QUALIFIER).unwrap_or(0),
            type_name: query.text(cl::CL_KERNEL_ARG_TYPE_NAME).unwrap_or_default(),
            name: query.text(cl::CL_KERNEL_ARG_NAME).unwrap_or_default(),
        })
    }

    pub fn is_constant(&self) -> bool {
        self.address_space == cl::CL_KERNEL_ARG_ADDRESS_CONSTANT
    }

    /// Whether the kernel promises not to write through it.
    pub fn only_reads(&self) -> bool {
        self.is_constant()
            || self.access == cl::CL_KERNEL_ARG_ACCESS_READ_ONLY
            || self.qualifiers & u64::from(cl::CL_KERNEL_ARG_TYPE_CONST) != 0
    }

    /// Whether it takes a buffer, an image or a pipe.
    pub fn takes_memory(&self) -> bool {
        use cl::{CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_GLOBAL};
        matches!(self.address_space, CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT)
            || self.type_name.starts_with("image") && self.type_name.ends_with("_t")
            || self.qualifiers & u64::from(cl::CL_KERNEL_ARG_TYPE_PIPE) != 0
    }

    /// Whether it may take a sampler or a queue. A typedef can hide those, so only the built-in
    /// numbers are ruled out.
    pub fn may_take_opaque(&self) -> bool {
        const NUMBERS: [&str; 9] =
            ["long", "int", "short", "char", "double", "float", "half", "unsigned", "struct"];
        let name = self.type_name.split(|c: char| c == ' ' || c.is_ascii_digit()).next();
        let is_number = |name: &str| NUMBERS.contains(&name) || NUMBERS.contains(&&name[1..]);
        !self.takes_memory() && !name.filter(|name| name.is_char_boundary(1)).is_some_and(is_number)
    }
}

/// What the driver says that a kernel needs on one device. Sizes are in bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelFigures {
    pub device: ObjectId,
    pub private_memory: Option<u64>,
    pub local_memory: Option<u64>,
    pub max_group_size: Option<u64>,
    pub group_size_multiple: Option<u64>,
    pub required_group_size: Option<Vec<u64>>,
}

/// The program has learnt that a command which involves host memory is over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Done {
    pub call: CallId,
    /// What a read or a map delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Data>,
    /// The [`Data::digest`] of a non-blocking write's source, as it is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<u64>,
}

/// The source of a write, as it is when the last user event that held the write is set.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refill {
    pub call: CallId,
    pub data: Data,
}

/// Bytes of memory that the host and a device share without calls.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The buffer or image whose `host_ptr` holds them; none for mapped and shared memory.
    pub mem: Option<ObjectId>,
    pub address: u64,
    pub data: Data,
    /// Whether a correct replay may find other bytes: nothing has shown that the device works in
    /// this memory, or the trace may lack writes of the host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tentative: bool,
}

/// An extension function whose arguments the recorder does not know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownFunction {
    pub name: String,
    /// Whether the program is about to call it. Otherwise it has looked it up, and each call by
    /// that address will be noted.
    pub called: bool,
}

/// The driver is about to run the callback that a call registered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Callback {
    pub call: CallId,
    pub event: Option<ObjectId>,
    /// The event's execution status.
    pub status: Option<i32>,
}

/// A command's times, in nanoseconds of its device's clock.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    pub call: CallId,
    pub queued: u64,
    pub submitted: u64,
    pub started: u64,
    pub ended: u64,
}

/// A poll was made again and again, with the same answer. The repeats have no records of their own,
/// and no numbers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeated {
    pub call: CallId,
    /// That call's, so that a reader need not remember it.
    pub function: u16,
    pub status: i32,
    /// Without the call itself, as is the time spent in them.
    pub count: u64,
    pub nanoseconds: u64,
    /// When the last one returned.
    pub last: u64,
}

/// The earlier calls of a process are dropped. Those of [`Self::THREAD`] stand for them, and make
/// the objects that were alive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resumed {
    /// Why the memory's contents are missing, if they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<MissingContents>,
}

impl Resumed {
    /// No system gives a thread this id.
    pub const THREAD: u64 = u32::MAX as u64;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum MissingContents {
    #[error("the device was never idle")]
    Busy,
    #[error("there was no room for them")]
    NoRoom,
    #[error("some could not be read")]
    #[serde(other)]
    Unreadable,
}
