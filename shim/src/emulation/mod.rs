//! `--emulate`: every device reports a profile's limits and features, and a call that needs more is
//! refused before the driver sees it.

mod answers;
mod compiler;
mod devices;
mod features;
mod kernels;
mod ledger;
mod memory;
mod residency;

use std::mem;
use std::path::Path;
use std::sync::Mutex;

use cltape_format::api::{Action, Arg, Function, Work};
use cltape_settings::emulation::{EmulationFolder, Orders};
use cltape_system::locks::lock;
use opencl_sys::CL_SUCCESS;
use rustc_hash::FxHashMap;

use crate::complaints::complain;
use crate::intercept::Call;
pub use compiler::without_prelude;
use devices::DeviceSet;
use kernels::KernelNeeds;
use ledger::Ledger;
pub use memory::Grant;
use residency::{Holdings, Key};

/// The error is the code with which the emulated device refuses the call.
type Admission<T = ()> = Result<T, i32>;

/// One process's part in an emulation. Any thread may use it. The maps are by handle, and an entry
/// stays until its address is reused.
pub struct Emulation {
    orders: Orders,
    folder: EmulationFolder<'static>,
    devices: Mutex<FxHashMap<u64, DeviceSet>>,
    kernels: Mutex<FxHashMap<u64, KernelNeeds>>,
    holdings: Mutex<Holdings>,
}

impl Emulation {
    pub fn start(path: &'static Path) -> Option<Self> {
        let folder = EmulationFolder(path);
        let orders = folder.read_orders().inspect_err(|error| {
            complain(format_args!("not emulating: cannot read {}: {error}", path.display()));
        });
        Some(Self {
            orders: orders.ok()?,
            folder,
            devices: Mutex::default(),
            kernels: Mutex::default(),
            holdings: Holdings::new(Ledger::new(folder.ledger())).into(),
        })
    }

    fn admit(&self, call: &mut Call<'_>) -> Admission {
        let action = call.action();
        self.check_features(call)?;
        if action.work() == Some(Work::Launch) {
            self.check_launch(call)?;
        }
        match action {
            _ if action.creates_memory() => call.grant = self.allocate(call)?,
            Action::CreateSubBuffer => self.check_alignment(call)?,
            Action::Enqueue(work) => call.grant = self.commit(call, work)?,
            Action::CreateProgram => self.add_prelude(call),
            Action::Build | Action::Compile => self.add_options(call),
            // Memory is given up before the driver can hand its address to another thread.
            Action::Free => lock(&self.holdings).end(Key::Shared(call.word(Arg::ptr))),
            _ if call.function == Function::clReleaseMemObject => {
                lock(&self.holdings).release(call.word(Arg::memobj));
            }
            _ => {}
        }
        Ok(())
    }
}

/// The call's result, where the emulated device refuses it or answers in the driver's place.
pub fn before(call: &mut Call<'_>) -> Option<u64> {
    let emulation = call.session.emulation.as_ref()?;
    match emulation.admit(call) {
        Ok(()) => emulation.answer(call),
        Err(status) => Some(call.refuse(status)),
    }
}

pub fn after(call: &mut Call<'_>, result: u64, status: i32) {
    let Some(emulation) = &call.session.emulation else { return };
    let grant = mem::take(&mut call.grant);
    match call.action() {
        _ if status != CL_SUCCESS => emulation.revoke(grant),
        action if action.creates_memory() => emulation.add_memory(call, result, grant),
        Action::CreateSubBuffer => emulation.add_memory(call, result, grant),
        Action::CreateQueue => emulation.inherit_devices(result, call.word(Arg::device)),
        Action::CreateProgram => emulation.inherit_devices(result, call.word(Arg::context)),
        Action::CloneKernel => emulation.clone_kernel(result, call.word(Arg::kernel)),
        Action::Enqueue(Work::Migrate) => emulation.migrate(call),
        _ if call.function == Function::clRetainMemObject => {
            lock(&emulation.holdings).retain(call.word(Arg::memobj));
        }
        _ => {}
    }
}
