//! What recording needs from Linux: a way into the program, and a watch over its processes.

mod headroom;
pub mod interrupt;
mod loaders;
mod memory;
mod private_folder;
mod process;
pub mod sentinel;
mod shim;
mod signals;
mod supervisor;
mod witness;

pub use headroom::{host_headroom, volunteer_for_oom_kill};
pub use loaders::installed_loaders;
pub use memory::{DrmClients, ResidentSet};
pub use process::present_path;
pub use shim::{Shim, Way};
pub use supervisor::{Ending, Supervisor};
