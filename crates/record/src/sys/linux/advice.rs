//! The words of messages that hold on Linux alone.

use std::path::Path;

pub const WHY_NO_CALL: &str = "it may have ended before its first one, linked OpenCL statically, \
    cleared its environment, preloaded its own OpenCL as `oclgrind` does, or left the work to a \
    running service or container; `cltape doctor` tests recording here";

pub const NOT_EXECUTABLE: &str =
    "it is not executable; use `chmod +x`, or name its interpreter before it";

pub const BY_HAND: &str = "Examples:
  LD_PRELOAD=$(cltape shim-path) CLTAPE_OUTPUT=run.cltape ./my-program
  OPENCL_LAYERS=$(cltape shim-path) CLTAPE_OUTPUT=run.cltape ./my-program";

pub const NO_LOADER: &str = "Install a loader, such as Debian's ocl-icd-libopencl1.";
pub const NO_DRIVER: &str =
    "Install your card's OpenCL driver, or PoCL (pocl-opencl-icd), which needs no card.";
pub const NO_NVML: &str =
    "It matters only with an NVIDIA card, whose driver brings it (libnvidia-ml1).";

/// The path as one word of a command.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-+.,:/".contains(c));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
