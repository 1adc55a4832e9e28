//! The words of messages that hold on Windows alone.

use std::path::Path;

pub const WHY_NO_CALL: &str = "it may have ended before its first one, have an OpenCL.dll of its \
    own beside it, be a 32-bit or a packaged program, have cleared its environment, or left the work to a \
    process that was already running; `cltape doctor` tests recording here, and `cltape shim-path \
    --help` shows another way";

pub const NOT_EXECUTABLE: &str = "access to it is denied";

pub const BY_HAND: &str = r"Example, in PowerShell:
  Copy-Item (cltape shim-path) C:\my-program\OpenCL.dll
  $env:CLTAPE_OUTPUT = 'run.cltape'; C:\my-program\my-program.exe";

pub const NO_LOADER: &str = "Install your card's driver, which brings one.";
pub const NO_DRIVER: &str = "Install your card's driver from its maker.";
pub const NO_NVML: &str = "It matters only with an NVIDIA card, whose driver brings it.";

/// The path as one word of a command.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || r"_-+.:/\".contains(c));
    if is_plain { text.into_owned() } else { format!("\"{text}\"") }
}
