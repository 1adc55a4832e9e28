//! The program's memory, behind pointers that nobody has checked yet.
//!
//! The shim runs before the loader and the driver have refused a bad call, so it must survive
//! what they would never have touched. Each reader tests that the memory can be read, but cannot
//! keep it so.
//!
//! # Safety
//! Every address must come from the program or its driver. What is read must be used only while
//! OpenCL obliges the program to keep that memory: during the call that passed it, or until the
//! program learns that the command or object which uses it has ended.

use std::ffi::CStr;
use std::hash::BuildHasher;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicU64, Ordering};

use cltape_format::layout::Layout;
use opencl_sys::{CL_INVALID_VALUE, CL_SUCCESS};
use rustc_hash::FxBuildHasher;

use crate::sys::{self, PAGE};

/// An argument array larger than this has a wrong count.
const MAX_ARRAY: u64 = 16 << 20;

/// Bulk data, if all of it can be read.
pub unsafe fn bulk<'a>(address: u64, len: u64) -> Option<&'a [u8]> {
    let end = address.checked_add(len).filter(|&end| usize::try_from(end).is_ok())?;
    // SAFETY: the system has just said that it can be read.
    is_readable(address..end).then(|| unsafe { slice(address, len) })
}

/// The runs of a layout, if all of them can be read. Its gaps need not be.
pub unsafe fn runs<'a>(layout: Layout) -> Option<impl Iterator<Item = &'a [u8]>> {
    let readable = is_readable(layout.extent()) || layout.runs().all(sys::is_readable);
    // SAFETY: the system has just said that they can be read.
    readable.then(|| layout.runs().map(|run| unsafe { slice(run.start, run.end - run.start) }))
}

/// Asking about every page takes longer than hashing it. So where the very same range could be
/// read before, only its ends are asked about, which shows if it has been freed since.
fn is_readable(range: Range<u64>) -> bool {
    static SEEN: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];
    if range.end.saturating_sub(range.start) <= 16 * PAGE {
        return sys::is_readable(range);
    }
    let key = FxBuildHasher.hash_one(&range) | 1;
    let slot = &SEEN[(key >> 1) as usize % SEEN.len()];
    let is_readable = if slot.load(Ordering::Relaxed) == key {
        [range.start, range.end - 1].into_iter().all(|byte| sys::is_readable(byte..byte + 1))
    } else {
        sys::is_readable(range)
    };
    slot.store(if is_readable { key } else { 0 }, Ordering::Relaxed);
    is_readable
}

/// A small argument. A page that could be read before is taken on trust, which saves a system call
/// on nearly every call: arguments come from the same few pages again and again.
#[inline(always)]
pub unsafe fn small<'a>(address: u64, len: u64) -> Option<&'a [u8]> {
    static TRUSTED: [AtomicU64; 256] = [const { AtomicU64::new(u64::MAX) }; _];
    let page = address / PAGE;
    let slot = &TRUSTED[page as usize % TRUSTED.len()];
    if len <= PAGE - address % PAGE && slot.load(Ordering::Relaxed) == page {
        // SAFETY: it lies in a page that could be read, and to which the program points again.
        return Some(unsafe { slice(address, len) });
    }
    // SAFETY: passed on to the caller.
    let bytes = (len <= MAX_ARRAY).then(|| unsafe { bulk(address, len) })?;
    bytes.inspect(|_| slot.store(page, Ordering::Relaxed))
}

/// An array of unsigned numbers, each `width` bytes wide.
#[inline(always)]
pub unsafe fn numbers(address: u64, count: u64, width: usize) -> Option<impl Iterator<Item = u64>> {
    // SAFETY: passed on to the caller.
    let bytes = unsafe { small(address, count.checked_mul(width as u64)?) }?;
    Some(bytes.chunks_exact(width).filter_map(cltape_format::query::number))
}

/// An array of sizes, pointers or handles.
#[inline(always)]
pub unsafe fn words(address: u64, count: u64) -> Option<impl Iterator<Item = u64>> {
    // SAFETY: passed on to the caller.
    unsafe { numbers(address, count, size_of::<usize>()) }
}

pub unsafe fn number(address: u64, width: usize) -> Option<u64> {
    // SAFETY: passed on to the caller.
    unsafe { numbers(address, 1, width) }?.next()
}

/// A C string, without its terminator.
pub unsafe fn text<'a>(address: u64) -> Option<&'a [u8]> {
    // SAFETY: the driver will read the same string.
    unsafe {
        bulk(address, 1)?;
        Some(CStr::from_ptr(with_exposed_provenance(address as usize)).to_bytes())
    }
}

/// Writes through one of the program's output pointers, unless that is null.
///
/// # Safety
/// `address` must be null, or have room for `bytes`.
pub unsafe fn write(address: u64, bytes: &[u8]) {
    if address != 0 {
        let target = with_exposed_provenance_mut::<u8>(address as usize);
        // SAFETY: the caller vouches for the room.
        unsafe { target.copy_from(bytes.as_ptr(), bytes.len()) };
    }
}

/// Answers a `clGet…Info` query as a driver would.
///
/// # Safety
/// The last three arguments must be those of the query.
pub unsafe fn answer(bytes: &[u8], size: u64, value: u64, size_ret: u64) -> i32 {
    if value != 0 && size < bytes.len() as u64 {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the caller vouches for the pointers, and the size was checked.
    unsafe {
        write(value, bytes);
        write(size_ret, &bytes.len().to_ne_bytes());
    }
    CL_SUCCESS
}

/// # Safety
/// The range must be readable.
#[inline(always)]
unsafe fn slice<'a>(address: u64, len: u64) -> &'a [u8] {
    // SAFETY: the caller vouches for the range.
    unsafe { std::slice::from_raw_parts(with_exposed_provenance(address as usize), len as usize) }
}
