//! Asking a driver through its `clGet…Info` functions.

use opencl_sys::CL_SUCCESS;
use smallvec::SmallVec;

use crate::api::Function;
use crate::api::abi::word;

/// Something that can call OpenCL: the shim's way to the driver, or the replayer's.
pub trait Driver {
    /// Calls `function`, and returns its result; `None` where it is not available.
    ///
    /// # Safety
    /// The words must be arguments that the function may get.
    unsafe fn call(&self, function: Function, words: &[u64]) -> Option<u64>;
}

/// The questions that one `clGet…Info` function answers about one object.
pub struct Query<'a> {
    driver: &'a dyn Driver,
    function: Function,
    subject: SmallVec<[u64; 2]>,
}

impl<'a> Query<'a> {
    /// # Safety
    /// `subject` must be the function's arguments before `param_name`, and its handles must stay
    /// valid as long as the query lives.
    pub unsafe fn new(driver: &'a dyn Driver, function: Function, subject: &[u64]) -> Self {
        Self { driver, function, subject: SmallVec::from_slice(subject) }
    }

    /// The answer, of any size. `param` must not be one that writes through pointers in it.
    pub fn bytes(&self, param: u32) -> Option<Vec<u8>> {
        let mut answer = vec![0; self.ask(param, &mut [])?];
        if !answer.is_empty() {
            self.ask(param, &mut answer)?;
        }
        Some(answer)
    }

    /// An answer that is one unsigned number of up to 64 bits.
    pub fn number(&self, param: u32) -> Option<u64> {
        let mut answer = 0_u64.to_ne_bytes();
        let size = self.ask(param, &mut answer)?;
        number(answer.get(..size)?)
    }

    /// An answer that is a list of sizes or handles.
    pub fn words(&self, param: u32) -> Option<Vec<u64>> {
        self.bytes(param)?.chunks_exact(size_of::<usize>()).map(number).collect()
    }

    pub fn text(&self, param: u32) -> Option<String> {
        let bytes = self.bytes(param)?;
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
    }

    /// Returns the answer's size.
    fn ask(&self, param: u32, room: &mut [u8]) -> Option<usize> {
        let mut size = 0_usize;
        let answer = if room.is_empty() { 0 } else { word(room.as_mut_ptr()) };
        let mut words = SmallVec::<[u64; 6]>::from_slice(&self.subject);
        words.extend([param.into(), room.len() as u64, answer, word(&raw mut size)]);
        // SAFETY: the creator vouched for the subject, and the room is as large as is said.
        let status = unsafe { self.driver.call(self.function, &words) }?;
        (status as i32 == CL_SUCCESS).then_some(size)
    }
}

/// The handles that `clGetPlatformIDs` or `clGetDeviceIDs` lists; none where it fails.
///
/// # Safety
/// `subject` must be the function's arguments before `num_entries`.
pub unsafe fn enumerate(driver: &dyn Driver, function: Function, subject: &[u64]) -> Vec<u64> {
    let ask = |room: [u64; 3]| {
        // SAFETY: the caller vouches for the subject, and the room is as large as is said.
        let status = unsafe { driver.call(function, &[subject, &room].concat()) };
        status.is_some_and(|status| status as i32 == CL_SUCCESS)
    };
    let mut count = 0_u32;
    if !ask([0, 0, word(&raw mut count)]) || count == 0 {
        return Vec::new();
    }
    let mut handles = vec![0_usize; count as usize];
    if !ask([count.into(), word(handles.as_mut_ptr()), 0]) {
        return Vec::new();
    }
    handles.into_iter().map(|handle| handle as u64).collect()
}

/// The unsigned number in four or eight bytes of this machine's order.
pub fn number(bytes: &[u8]) -> Option<u64> {
    match bytes.len() {
        4 => bytes.try_into().ok().map(u32::from_ne_bytes).map(u64::from),
        _ => bytes.try_into().ok().map(u64::from_ne_bytes),
    }
}
