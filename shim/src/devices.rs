//! Platforms, devices and contexts, described when the program first gets them.

use std::sync::Mutex;

use cltape_format::api::{Arg, Function, Version, is_query};
use cltape_format::device::{DeviceInfo, command_buffer_revision};
use cltape_format::record::Fact;
use cltape_format::zero_copy::ZeroCopy;
use cltape_format::{ObjectId, facts};
use cltape_system::locks::lock;
use opencl_sys as cl;

use crate::handles::Details;
use crate::intercept::Call;
use crate::session::Session;
use crate::{entry_points, unknown};

/// The platforms and root devices, which keep their handles for the life of the process.
#[derive(Default)]
pub struct KnownDevices {
    platforms: Mutex<Vec<u64>>,
    roots: Mutex<Vec<Root>>,
}

#[derive(Clone)]
struct Root {
    device: u64,
    platform: u64,
    info: DeviceInfo,
}

impl KnownDevices {
    pub fn platform(&self, session: &Session, handle: u64) -> ObjectId {
        let mut platforms = lock(&self.platforms);
        session.handles.id(handle).filter(|_| platforms.contains(&handle)).unwrap_or_else(|| {
            platforms.push(handle);
            session.handles.add(handle, Details::Platform)
        })
    }

    /// The id of a root device.
    ///
    /// # Safety
    /// The driver must just have handed `device` out.
    pub unsafe fn device(&self, call: &Call<'_>, device: u64) -> ObjectId {
        let handles = &call.session.handles;
        if let (Some(id), Details::RootDevice) = (handles.id(device), handles.details(device)) {
            return id;
        }
        // SAFETY: passed on to the caller.
        let (query, info) = unsafe {
            (call.query(Function::clGetDeviceInfo, &[device]), DeviceInfo::ask(&call.route, device))
        };
        let platform = query.number(cl::CL_DEVICE_PLATFORM).unwrap_or(0);
        self.announce(call.session, Root { device, platform, info })
    }

    /// Whether these devices' platform has at least this version. Sub-devices came with 1.2.
    pub fn are_all_since(&self, version: Version, devices: &[u64]) -> bool {
        let roots = lock(&self.roots);
        let mut named = roots.iter().filter(|root| devices.contains(&root.device));
        named.all(|root| root.info.platform_version() >= Some(version))
    }

    /// A forked child keeps using the handles that its parent enumerated.
    pub fn inherit(&self, parent: &Self, session: &Session) {
        // A thread that held a lock at the fork does not exist here to release it.
        for &platform in parent.platforms.try_lock().iter().flat_map(|list| list.iter()) {
            self.platform(session, platform);
        }
        for root in parent.roots.try_lock().iter().flat_map(|list| list.iter()) {
            self.announce(session, root.clone());
        }
    }

    /// The description is in the trace before any thread can get the id.
    fn announce(&self, session: &Session, root: Root) -> ObjectId {
        let mut roots = lock(&self.roots);
        let is_known = roots.iter().any(|known| known.device == root.device);
        session.handles.id(root.device).filter(|_| is_known).unwrap_or_else(|| {
            let platform = (root.platform != 0).then(|| self.platform(session, root.platform));
            let (device, mut info) = (session.handles.new_id(), root.info.clone());
            if let Some(emulation) = &session.emulation {
                emulation.add_device(root.device, None, &mut info);
            }
            session.note(Fact::Device(facts::Device { device, platform, parent: None, info }));
            session.handles.insert(root.device, device, Details::RootDevice);
            session.usage.add_device(root.device, &root.info);
            roots.push(root);
            device
        })
    }
}

/// # Safety
/// The driver must just have handed `handle` out.
pub unsafe fn sub_device(call: &Call<'_>, handle: u64) -> ObjectId {
    let device = call.session.handles.add(handle, Details::None);
    // SAFETY: passed on to the caller.
    let mut info = unsafe { DeviceInfo::ask(&call.route, handle) };
    if let Some(emulation) = &call.session.emulation {
        emulation.add_device(handle, Some(call.word(Arg::device)), &mut info);
    }
    let parent = call.args().object(Arg::device);
    call.session.note(Fact::Device(facts::Device { device, platform: None, parent, info }));
    device
}

/// A context that is made from a type gets devices that the program may never have listed.
///
/// # Safety
/// `handle` must be what this call has returned.
pub unsafe fn after_context(call: &Call<'_>, handle: u64) {
    let session = call.session;
    let Some(context) = session.handles.id(handle) else { return };
    // SAFETY: passed on to the caller.
    let query = unsafe { call.query(Function::clGetContextInfo, &[handle]) };
    let handles = query.words(cl::CL_CONTEXT_DEVICES).unwrap_or_default();
    let zero_copy = handles.iter().map(|&device| {
        // SAFETY: the context keeps its devices alive.
        let query = unsafe { call.query(Function::clGetDeviceInfo, &[device]) };
        let unified = query.number(cl::CL_DEVICE_HOST_UNIFIED_MEMORY);
        ZeroCopy::new(query.number(cl::CL_DEVICE_TYPE), unified)
    });
    let zero_copy = zero_copy.min().unwrap_or_default();
    let were_named = call.function == Function::clCreateContext;
    let id_of = |&device: &u64| {
        let named = session.handles.id(device).filter(|_| were_named);
        // SAFETY: the context keeps its devices alive.
        named.unwrap_or_else(|| unsafe { session.devices.device(call, device) })
    };
    let devices = handles.iter().map(id_of).collect();
    session.note(Fact::Context(facts::Context { context, devices }));
    if let Some(emulation) = &session.emulation {
        emulation.add_context(handle, &handles);
    }
    session.handles.insert(handle, context, Details::Context(zero_copy));
}

/// A driver's own address would bypass the shim, so the program gets a stand-in for each function
/// that the table knows. For any other it gets a trampoline, unless that is a mere query.
pub fn after_lookup(call: &Call<'_>, address: u64) -> u64 {
    if address == 0 {
        return 0;
    }
    // SAFETY: the driver has just accepted the platform.
    let revision = || unsafe { command_buffer_revision(&call.route, call.word(Arg::platform)) };
    let (name, real) = (call.args().get(Arg::func_name).text(), address as usize);
    let known = Function::named(&name, revision).and_then(|it| entry_points::stand_in(it, real));
    let stand_in = match known {
        None if !is_query(&name) => unknown::trampoline(call.session, &name, real),
        known => known,
    };
    stand_in.map_or(address, |stand_in| stand_in as u64)
}
