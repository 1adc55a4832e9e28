//! Keeps the shim's memory out of LeakSanitizer's sight.
//!
//! The shim remembers handles and host addresses. LeakSanitizer would take those for references,
//! and miss the program's leaks. It searches only memory from its own `malloc`, so in its presence
//! the shim allocates from glibc's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::sync::LazyLock;

// Sanitizers replace `__libc_memalign` too, but not these.
unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

static HAS_LEAK_SANITIZER: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: the name is terminated. A failed search leaves an error that is not the program's.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"__lsan_do_leak_check".as_ptr());
        libc::dlerror();
        !found.is_null()
    }
});

struct ShimAllocator;

#[global_allocator]
static HEAP: ShimAllocator = ShimAllocator;

// SAFETY: each block goes back to the allocator that it came from, since the choice never changes.
unsafe impl GlobalAlloc for ShimAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { allocator().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same.
        unsafe { allocator().alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the same.
        unsafe { allocator().realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same.
        unsafe { allocator().dealloc(block, layout) }
    }
}

#[inline(always)]
fn allocator() -> &'static dyn GlobalAlloc {
    if *HAS_LEAK_SANITIZER { &Glibc } else { &System }
}

/// Aligns each block within a larger one, whose address it keeps in the word before.
struct Glibc;

// SAFETY: the larger block has room for the word, the padding and the layout.
unsafe impl GlobalAlloc for Glibc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let align = layout.align().max(size_of::<usize>());
        // SAFETY: `malloc` aligns to a word at least, so the padding is a word or more.
        unsafe {
            let outer = __libc_malloc(layout.size() + align);
            if outer.is_null() {
                return outer.cast();
            }
            let block = outer.byte_add(align - outer.addr() % align);
            block.cast::<*mut c_void>().sub(1).write(outer);
            block.cast()
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: `alloc` has put the address there.
        unsafe { __libc_free(block.cast::<*mut c_void>().sub(1).read()) };
    }
}
