//! Taking locks inside a recorded program.
//!
//! An exit on Windows kills the other threads wherever they are, and libraries' destructors then
//! still call OpenCL. To wait for a lock would be to wait for good, so these unwind instead.
//! Poison is passed over: it means that recording has stopped, and the contents no longer matter.

use std::panic::resume_unwind;
use std::sync::{
    LockResult, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard,
    TryLockError, TryLockResult,
};

use crate::is_last_thread;

/// What is unwound with where a lock's holder is dead.
#[derive(Debug)]
pub struct Abandoned;

#[inline(always)]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    take(|| mutex.try_lock(), || mutex.lock())
}

#[inline(always)]
pub fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    take(|| lock.try_read(), || lock.read())
}

#[inline(always)]
pub fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    take(|| lock.try_write(), || lock.write())
}

#[inline(always)]
fn take<G>(attempt: impl FnOnce() -> TryLockResult<G>, wait: impl FnOnce() -> LockResult<G>) -> G {
    match is_last_thread().then(attempt) {
        None => wait().unwrap_or_else(PoisonError::into_inner),
        Some(Ok(guard)) => guard,
        Some(Err(TryLockError::Poisoned(poison))) => poison.into_inner(),
        Some(Err(TryLockError::WouldBlock)) => resume_unwind(Box::new(Abandoned)),
    }
}
