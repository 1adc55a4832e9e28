//! Coarse-grained SVM in the place of fine-grained, on a device that has only that.

use cltape_format::Value;
use cltape_format::api::{Arg, Function};
use cltape_format::device::DeviceInfo;
use cltape_plan::{Invocation, SvmAccess};
use opencl_sys as cl;

use super::Result;
use super::contents::home_of;
use super::dispatcher::{Dispatcher, Handle, failure};
use super::log::PlayerLog;
use super::memory::Memory;
use crate::job::Halt;

#[derive(Default)]
pub struct FineGrain {
    /// Whether any allocation was made coarse. A map does no harm to the others.
    pub is_lacking: bool,
    /// The queue and the address of the open map.
    mapped: Option<(Handle, u64)>,
}

impl FineGrain {
    pub fn adapt(&mut self, it: &mut Invocation, device: &DeviceInfo, log: &PlayerLog) {
        const GRAINS: u64 =
            cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER;
        let offered = || device.number("CL_DEVICE_SVM_CAPABILITIES").unwrap_or(0) & GRAINS;
        if it.allocates_fine_grain() && offered() == cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER {
            let fine = cl::CL_MEM_SVM_FINE_GRAIN_BUFFER | cl::CL_MEM_SVM_ATOMICS;
            it.set(Arg::flags, Value::Int(it.args().int(Arg::flags) & !fine));
            self.is_lacking = true;
            log.adapted("fine-grained SVM became coarse-grained, mapped where the host uses it");
        }
    }

    pub fn need(&self, reason: &str) -> Result {
        if !self.is_lacking {
            return Ok(());
        }
        Err(Halt::incomplete(format!("the device has only coarse-grained SVM, and {reason}")))
    }

    /// It takes a queue of its own, as the program's may be busy, or gone.
    pub fn map(
        &mut self,
        SvmAccess { context, start, size, writes }: SvmAccess,
        dispatcher: &Dispatcher<'_>,
        memory: &Memory<'_>,
    ) -> Result {
        if !self.is_lacking {
            return Ok(());
        }
        let lost = || failure(Function::clGetContextInfo, cl::CL_INVALID_CONTEXT);
        let (context, device) = home_of(context, dispatcher).ok_or_else(lost)?;
        let flags = if writes { cl::CL_MAP_WRITE } else { cl::CL_MAP_READ };
        let address = memory.address(start);
        // SAFETY: the device is the live context's, and the plan names bytes of a live allocation.
        unsafe {
            let queue = dispatcher.new_queue(context, device)?;
            self.mapped = Some((queue, address));
            dispatcher.call(Function::clEnqueueSVMMap, queue, &[1, flags, address, size, 0, 0, 0])
        }
    }

    pub fn unmap(&mut self, dispatcher: &Dispatcher<'_>) -> Result {
        let Some((queue, address)) = self.mapped.take() else { return Ok(()) };
        // SAFETY: the queue is the player's own, and has mapped the address.
        unsafe {
            dispatcher.call(Function::clEnqueueSVMUnmap, queue, &[address, 0, 0, 0])?;
            dispatcher.call(Function::clFinish, queue, &[])?;
            dispatcher.release(queue);
        }
        Ok(())
    }
}
