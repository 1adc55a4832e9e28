//! A context and a queue, with the few calls that trials make. The process ends with its trial,
//! so little is ever released.

use std::alloc::{Layout, alloc_zeroed};
use std::ffi::CString;

use cltape_format::api::Function;
use cltape_format::api::abi::word;
use cltape_format::query::Driver;
use cltape_model::profile::BufferPlace;
use cltape_process::child::Parent;
use cltape_replay::{Device, OpenCl};
use opencl_sys as cl;

use crate::messages::{TrialFailure, TrialReport, TrialResult};

/// Drivers use a host pointer in place only where it is aligned to a page.
pub const PAGE: u64 = 4096;
/// What every kernel leaves at its `offset`.
pub const MARK: u8 = 0xa5;

#[derive(Debug, Clone, Copy)]
pub struct TrialBuffer(u64);

/// Its arguments are a `global` pointer and a `ulong`.
#[derive(Debug, Clone, Copy)]
pub struct TrialKernel(u64);

pub struct DeviceSession<'a> {
    opencl: &'a OpenCl,
    pub report: &'a mut TrialReport,
    parent: &'a mut Parent,
    context: u64,
    queue: u64,
}

impl<'a> DeviceSession<'a> {
    pub fn open(
        opencl: &'a OpenCl,
        device: &Device,
        report: &'a mut TrialReport,
        parent: &'a mut Parent,
    ) -> TrialResult<Self> {
        let mut session = Self { opencl, report, parent, context: 0, queue: 0 };
        let devices = [device.handle as usize];
        // SAFETY: the list holds one device of this loader, and the context is made for it.
        unsafe {
            let arguments = [0, 1, word(devices.as_ptr()), 0, 0];
            session.context = session.create(Function::clCreateContext, &arguments)?;
            let arguments = [session.context, device.handle, 0];
            session.queue = session.create(Function::clCreateCommandQueue, &arguments)?;
        }
        Ok(session)
    }

    pub fn build(&mut self, source: &str) -> TrialResult<TrialKernel> {
        let source = CString::new(source).unwrap_or_default();
        let sources = [source.as_ptr()];
        // SAFETY: the strings are terminated, and each handle has just been made.
        unsafe {
            let arguments = [self.context, 1, word(sources.as_ptr()), 0];
            let program = self.create(Function::clCreateProgramWithSource, &arguments)?;
            self.ask(Function::clBuildProgram, &[program, 0, 0, 0, 0, 0])?;
            self.create(Function::clCreateKernel, &[program, word(c"trial".as_ptr())])
                .map(TrialKernel)
        }
    }

    pub fn buffer(&mut self, placement: BufferPlace, bytes: u64) -> TrialResult<TrialBuffer> {
        let (flag, host) = match placement {
            BufferPlace::Device => (0, 0),
            BufferPlace::AllocHostPtr => (cl::CL_MEM_ALLOC_HOST_PTR, 0),
            BufferPlace::UseHostPtr => (cl::CL_MEM_USE_HOST_PTR, self.host_memory(bytes)?),
            BufferPlace::CopyHostPtr => (cl::CL_MEM_COPY_HOST_PTR, self.host_memory(bytes)?),
        };
        let arguments = [self.context, cl::CL_MEM_READ_WRITE | flag, bytes, host];
        // SAFETY: the host's memory has that size, and is never freed.
        unsafe { self.create(Function::clCreateBuffer, &arguments).map(TrialBuffer) }
    }

    /// # Safety
    /// The buffer must not be used again.
    pub unsafe fn release(&mut self, buffer: TrialBuffer) {
        // SAFETY: the buffer is of this context, and the caller vouches for the rest.
        unsafe { self.opencl.call(Function::clReleaseMemObject, &[buffer.0]) };
    }

    /// Runs the kernel to its end, and looks for its mark: a driver may accept a buffer whose end
    /// its kernels cannot address.
    ///
    /// # Safety
    /// With `offset` for its second argument, the kernel must stay within the buffer.
    pub unsafe fn run(
        &mut self,
        TrialKernel(kernel): TrialKernel,
        TrialBuffer(buffer): TrialBuffer,
        offset: u64,
        items: u64,
    ) -> TrialResult {
        let (handle, items, mut byte) = (buffer as usize, items as usize, 0_u8);
        // SAFETY: each pointer is to a value of the size that goes with it, and the read blocks.
        unsafe {
            let arguments = [kernel, 0, size_of::<usize>() as u64, word(&raw const handle)];
            self.ask(Function::clSetKernelArg, &arguments)?;
            self.ask(Function::clSetKernelArg, &[kernel, 1, 8, word(&raw const offset)])?;
            let arguments = [self.queue, kernel, 1, 0, word(&raw const items), 0, 0, 0, 0];
            self.ask(Function::clEnqueueNDRangeKernel, &arguments)?;
            self.ask(Function::clFinish, &[self.queue])?;
            let arguments = [self.queue, buffer, 1, offset, 1, word(&raw mut byte), 0, 0, 0];
            self.ask(Function::clEnqueueReadBuffer, &arguments)?;
        }
        if byte == MARK { Ok(()) } else { Err(TrialFailure::End("got a wrong result".to_owned())) }
    }

    /// Aligned by hand, since the allocator would touch every page to zero an aligned block.
    fn host_memory(&mut self, bytes: u64) -> TrialResult<u64> {
        self.report.function = "calloc".to_owned();
        let size = usize::try_from(bytes.saturating_add(PAGE)).ok();
        let layout = size.and_then(|size| Layout::array::<u8>(size).ok());
        // SAFETY: the size is above zero.
        let address = layout.map_or(0, |layout| word(unsafe { alloc_zeroed(layout) }));
        match address {
            0 => Err(TrialFailure::End("ran out of host memory".to_owned())),
            _ => Ok(address.next_multiple_of(PAGE)),
        }
    }

    /// # Safety
    /// The words must be the function's arguments before `errcode_ret`.
    unsafe fn create(&mut self, function: Function, words: &[u64]) -> TrialResult<u64> {
        let mut status = cl::CL_SUCCESS;
        // SAFETY: the caller vouches for the others, and the last is room for a status.
        let handle = unsafe { self.call(function, &[words, &[word(&raw mut status)]].concat()) }?;
        if status == cl::CL_SUCCESS { Ok(handle) } else { Err(TrialFailure::Status(status)) }
    }

    /// # Safety
    /// The words must be the arguments of a function that returns a status.
    unsafe fn ask(&mut self, function: Function, words: &[u64]) -> TrialResult {
        // SAFETY: the caller vouches for them.
        match unsafe { self.call(function, words) }? as i32 {
            cl::CL_SUCCESS => Ok(()),
            status => Err(TrialFailure::Status(status)),
        }
    }

    /// # Safety
    /// The words must be the function's arguments.
    unsafe fn call(&mut self, function: Function, words: &[u64]) -> TrialResult<u64> {
        self.report.function = function.name().to_owned();
        // A report that cannot be stored reads as a trial that failed.
        self.parent.reply(self.report).ok();
        // SAFETY: the caller vouches for them.
        let result = unsafe { self.opencl.call(function, words) };
        result.ok_or_else(|| TrialFailure::Setup(format!("the OpenCL loader has no {function}")))
    }
}
