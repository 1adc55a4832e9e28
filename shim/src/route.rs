//! Where a call goes after the shim.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use cltape_format::api::abi::{DISPATCH_SLOTS, EntryPoint};
use cltape_format::api::{Function, Returns};
use cltape_format::query::Driver;
use libloading::Library;

use crate::sys;

/// The way by which a call came, which is also the way on for the shim's own queries: a layer is
/// started from inside its loader, and must not call back into it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Through an export, and on to the loader that the program would have got.
    Export,
    /// Through a loader, and on to its next layer or the driver.
    Layer,
}

pub static NEXT_LAYER: [AtomicUsize; DISPATCH_SLOTS] = [const { AtomicUsize::new(0) }; _];

struct Loader {
    path: Option<PathBuf>,
    slots: [Option<EntryPoint>; DISPATCH_SLOTS],
    /// Keeps the slots valid.
    _library: Option<Library>,
}

static LOADER: LazyLock<Loader> = LazyLock::new(|| {
    let (path, library) = sys::open_loader().unzip();
    let mut slots = [None; DISPATCH_SLOTS];
    for function in Function::ALL {
        if let Some((library, slot)) = library.as_ref().zip(function.dispatch_slot()) {
            // SAFETY: only the address is taken.
            let symbol = unsafe { library.get::<usize>(function.name()) };
            slots[slot] = symbol.ok().and_then(|address| EntryPoint::new(*address));
        }
    }
    Loader { path, slots, _library: library }
});

pub fn open_loader_now() {
    LazyLock::force(&LOADER);
}

impl Route {
    #[inline(always)]
    pub fn entry_point(self, function: Function) -> Option<EntryPoint> {
        let slot = function.dispatch_slot()?;
        match self {
            Self::Export => LOADER.slots[slot],
            Self::Layer => EntryPoint::new(NEXT_LAYER[slot].load(Ordering::Acquire)),
        }
    }

    /// The route for a function that the program calls by its address.
    pub fn in_use() -> Self {
        let has_layer = Self::Layer.entry_point(Function::clGetPlatformIDs).is_some();
        if has_layer { Self::Layer } else { Self::Export }
    }

    /// The path of the loader that this route leads through.
    pub fn loader(self) -> Option<String> {
        let path = match self {
            Self::Export => LOADER.path.clone(),
            Self::Layer => {
                sys::library_at(self.entry_point(Function::clGetPlatformIDs)?.0.as_ptr())
            }
        };
        Some(path?.display().to_string())
    }

    /// # Safety
    /// The words must be arguments that the function may get.
    pub unsafe fn create(self, function: Function, words: &[u64]) -> Option<OwnObject> {
        let Returns::New(kind) = function.spec().returns else { return None };
        let release = kind.releaser()?;
        // SAFETY: passed on to the caller.
        let handle = unsafe { self.call(function, words) }.filter(|&it| it != 0)?;
        Some(OwnObject { handle, route: self, release })
    }
}

/// An object that the shim has made for itself. Dropping this releases it.
pub struct OwnObject {
    pub handle: u64,
    route: Route,
    release: Function,
}

impl Drop for OwnObject {
    fn drop(&mut self) {
        // SAFETY: the reference is the shim's own, and is not used again.
        unsafe { self.route.call(self.release, &[self.handle]) };
    }
}

impl Driver for Route {
    unsafe fn call(&self, function: Function, words: &[u64]) -> Option<u64> {
        let entry = self.entry_point(function)?;
        let _own_call = crate::thread::enter(crate::thread::Inside::OwnCall);
        // SAFETY: the entry point is this function's, and the caller vouches for the words.
        Some(unsafe { function.invoke(entry, words) })
    }
}
