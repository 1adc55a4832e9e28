//! The trials, each of which has a process to itself.

use std::{io, process};

use cltape_model::profile::BufferPlace;
use cltape_process::child::{self, Parent};
use cltape_replay::OpenCl;
use cltape_sampling::InUse;
use opencl_sys::CL_DEVICE_TYPE_GPU;

use crate::MIB;
use crate::messages::{Trial, TrialFailure, TrialJob, TrialReport, TrialResult};
use crate::session::{DeviceSession, MARK, PAGE, TrialKernel};

/// Marks one byte in each page, from `offset` downwards.
const TOUCH: &str = "kernel void trial(global uchar *bytes, ulong offset) {
    bytes[offset - get_global_id(0) * (ulong)PAGE] = MARK;
}";

/// The index comes from outside, so that the compiler has to keep the array.
const HOLD: &str = "kernel void trial(global uchar *bytes, ulong offset) {
    volatile uint array[WORDS];
    for (uint i = 0; i < WORDS; i++)
        array[(i + (uint)offset) % WORDS] = MARK + i;
    bytes[offset] = (uchar)array[offset];
}";

/// The child's side: carries out one trial.
pub fn perform() -> io::Result<()> {
    let (job, mut parent) = child::accept()?;
    let mut report = TrialReport { function: "clGetPlatformIDs".into(), ..TrialReport::default() };
    parent.reply(&report).ok();
    report.outcome = Some(attempt(&job, &mut report, &mut parent));
    parent.reply(&report).ok();
    Ok(())
}

fn attempt(job: &TrialJob, report: &mut TrialReport, parent: &mut Parent) -> TrialResult {
    let unusable = |error: cltape_replay::Error| TrialFailure::Setup(error.to_string());
    let opencl = OpenCl::load().map_err(unusable)?;
    let devices = opencl.devices();
    let first_gpu = devices.iter().position(|device| device.info.is_of_type(CL_DEVICE_TYPE_GPU));
    let chosen = job.device.as_deref().map(|selector| cltape_replay::select(selector, devices));
    let device = &devices[chosen.transpose().map_err(unusable)?.or(first_gpu).unwrap_or(0)];
    let in_use = || cltape_sampling::in_use(process::id(), &device.info);

    let start = matches!(job.trial, Trial::Begin).then(in_use);
    let mut session = DeviceSession::open(&opencl, device, report, parent)?;
    if let Some(start) = start {
        session.report.context_cost = growth(start, in_use());
        session.report.free = start.and_then(|start| start.free);
        session.report.device = Some(device.info.clone());
    }

    // What a driver spends on its first launch is not to be blamed on a later one.
    let touch = session.build(&source(TOUCH, 0))?;
    let small = session.buffer(BufferPlace::Device, PAGE)?;
    // SAFETY: one item marks the first byte.
    unsafe { session.run(touch, small, 0, 1) }?;

    match job.trial {
        Trial::Begin => {}
        Trial::Commit { bytes } => {
            let before = in_use();
            let buffer = session.buffer(BufferPlace::Device, bytes)?;
            session.report.creation_cost = growth(before, in_use());
            // SAFETY: there is an item for each whole page below the last byte.
            unsafe { session.run(touch, buffer, bytes - 1, bytes / PAGE) }?;
            session.report.launch_cost = growth(before, in_use());
        }
        Trial::Buffer { placement, bytes } => add(&mut session, touch, placement, bytes)?,
        Trial::Fill { placement, bytes, piece } => {
            // SAFETY: this trial has no further use for it.
            unsafe { session.release(small) };
            fill(&mut session, touch, placement, bytes, piece)?;
        }
        Trial::Private { bytes } => {
            let hold = session.build(&source(HOLD, bytes / 4))?;
            let before = in_use();
            // SAFETY: it writes the first byte.
            unsafe { session.run(hold, small, 0, 1) }?;
            session.report.launch_cost = growth(before, in_use());
        }
    }
    Ok(())
}

fn source(kernel: &str, words: u64) -> String {
    format!("#define MARK {MARK}\n#define PAGE {PAGE}\n#define WORDS {words}\n{kernel}")
}

/// Makes a buffer and uses it. It is kept if that works.
fn add(
    session: &mut DeviceSession<'_>,
    touch: TrialKernel,
    placement: BufferPlace,
    bytes: u64,
) -> TrialResult {
    let buffer = session.buffer(placement, bytes)?;
    // SAFETY: one item marks the last byte, and the handle is gone with this function.
    unsafe { session.run(touch, buffer, bytes - 1, 1).inspect_err(|_| session.release(buffer)) }
}

fn fill(
    session: &mut DeviceSession<'_>,
    touch: TrialKernel,
    placement: BufferPlace,
    bytes: u64,
    mut piece: u64,
) -> TrialResult {
    while let left @ 1.. = bytes - session.report.held {
        piece = piece.min(left);
        session.report.wanted = session.report.held + piece;
        match add(session, touch, placement, piece) {
            Ok(()) => session.report.held += piece,
            Err(TrialFailure::Status(_)) if piece > MIB => {
                piece = (piece / 2).next_multiple_of(MIB)
            }
            Err(failure) => return Err(failure),
        }
    }
    Ok(())
}

/// This process's where the system tells processes apart, and otherwise the whole device's.
fn growth(before: Option<InUse>, now: Option<InUse>) -> Option<u64> {
    match now?.process {
        Some(own) => own.checked_sub(before.and_then(|before| before.process).unwrap_or(0)),
        None => now?.total?.checked_sub(before?.total?),
    }
}
