//! `--force-source`: makes a program's cache of binaries miss, so that the trace holds source.
//!
//! Most caches are keyed by the driver's version, and some programs give up when a cached binary
//! is refused. So the version gets a suffix that no cache has seen, and only a program that loads
//! an old binary all the same has it refused.

use std::collections::BTreeSet;
use std::sync::Mutex;

use cltape_format::api::{Arg, Function};
use cltape_format::{Data, Value};
use cltape_system::locks::lock;
use opencl_sys::{CL_DRIVER_VERSION, CL_INVALID_BINARY};

use crate::intercept::Call;
use crate::memory;

/// The digests of the binaries that this process has fetched, whose source the trace has.
static FETCHED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub fn allow(call: &Call<'_>, binaries: &Value) {
    if call.session.settings.force_source {
        lock(&FETCHED).extend(digests(binaries));
    }
}

/// The call's result, where the shim answers in the driver's place.
pub fn before(call: &Call<'_>) -> Option<u64> {
    let settings = &call.session.settings;
    if settings.misses_caches && call.asks(Function::clGetDeviceInfo, CL_DRIVER_VERSION) {
        salted_version(call)
    } else if settings.force_source {
        refuse_old_binaries(call)
    } else {
        None
    }
}

fn salted_version(call: &Call<'_>) -> Option<u64> {
    call.args().object(Arg::device)?;
    // SAFETY: the driver was about to be asked the same.
    let query = unsafe { call.query(Function::clGetDeviceInfo, &[call.word(Arg::device)]) };
    let (version, run) = (query.text(CL_DRIVER_VERSION)?, call.session.settings.run.to_string());
    Some(call.answer(format!("{version} cltape-{run:.6}-{}\0", std::process::id()).as_bytes()))
}

fn refuse_old_binaries(call: &Call<'_>) -> Option<u64> {
    let binaries = call.args().get(Arg::binaries);
    if digests(binaries).all(|digest| lock(&FETCHED).contains(&digest)) {
        return None;
    }
    let statuses = CL_INVALID_BINARY.to_ne_bytes().repeat(binaries.list().len());
    // SAFETY: the program gave room for a status for each binary, or null.
    unsafe { memory::write(call.word(Arg::binary_status), &statuses) };
    Some(call.refuse(CL_INVALID_BINARY))
}

fn digests(binaries: &Value) -> impl Iterator<Item = u64> {
    binaries.list().iter().filter_map(Value::data).map(Data::digest)
}
