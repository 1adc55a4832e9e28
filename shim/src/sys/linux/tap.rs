//! Copies what a driver's libraries write to stdout, by standing in for the functions they import.
//!
//! Each stand-in passes its call on unchanged, so the text goes where and when it would have.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{ptr, slice};

use cltape_format::api::Function;
use cltape_system::locks::lock;
use libloading::os::unix::{Library, RTLD_LAZY};

use super::imports::{Import, imports_of};
use crate::sys::LoadedFile;

/// Which argument says where the text goes.
#[derive(Clone, Copy)]
enum OutputTarget {
    Stdout,
    Stream(usize),
    Descriptor,
    /// A C++ stream, of which the function is a method.
    Object,
}

/// Which arguments hold the text.
#[derive(Clone, Copy)]
enum OutputText {
    /// A format, and after it its values.
    Format(usize),
    /// A format, and after it a `va_list`.
    FormatList(usize),
    Terminated,
    /// The same, with a newline added.
    Line,
    Character(usize),
    /// An address, and after it a length.
    Counted(usize),
    /// An address, a size and a count.
    Items,
}

struct Tap {
    name: &'static CStr,
    target: OutputTarget,
    text: OutputText,
    stand_in: StandIn,
}

macro_rules! taps {
    ($($index:literal $name:literal => $target:expr, $text:expr;)*) => {{
        use OutputTarget::*;
        use OutputText::*;
        [$(Tap { name: $name, target: $target, text: $text, stand_in: stand_in::<$index> }),*]
    }};
}

const COUNT: usize = 19;
static TAPS: [Tap; COUNT] = taps! {
    0 c"write" => Descriptor, Counted(1);
    1 c"printf" => Stdout, Format(0);
    2 c"__printf_chk" => Stdout, Format(1);
    3 c"vprintf" => Stdout, FormatList(0);
    4 c"__vprintf_chk" => Stdout, FormatList(1);
    5 c"fprintf" => Stream(0), Format(1);
    6 c"__fprintf_chk" => Stream(0), Format(2);
    7 c"vfprintf" => Stream(0), FormatList(1);
    8 c"__vfprintf_chk" => Stream(0), FormatList(2);
    9 c"puts" => Stdout, Line;
    10 c"fputs" => Stream(1), Terminated;
    11 c"putchar" => Stdout, Character(0);
    12 c"putc" => Stream(1), Character(0);
    13 c"_IO_putc" => Stream(1), Character(0);
    14 c"fputc" => Stream(1), Character(0);
    15 c"fwrite" => Stream(3), Items;
    // What `<<` comes to for text and for characters, in GCC's library.
    16 c"_ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l" => Object, Counted(1);
    17 c"_ZNSo5writeEPKcl" => Object, Counted(1);
    18 c"_ZNSo3putEc" => Object, Character(1);
};

/// The functions that the stand-ins pass their calls on to.
static REAL: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; _];
/// The address of `std::cout`.
static COUT: AtomicUsize = AtomicUsize::new(0);
static LISTENER: OnceLock<fn(&[u8])> = OnceLock::new();

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn asprintf(text: *mut *mut c_char, format: *const c_char, ...) -> c_int;
    fn vasprintf(text: *mut *mut c_char, format: *const c_char, values: *mut c_void) -> c_int;
}

/// From now on `listener` gets what the driver of an object prints. Returns the names by which
/// the tapped libraries are known, such as `libpocl`.
///
/// # Safety
/// `object` must be a valid handle.
pub unsafe fn tap_driver(object: u64, listener: fn(&[u8])) -> Vec<String> {
    LISTENER.get_or_init(|| listener);
    // SAFETY: passed on to the caller.
    let mut families = unsafe { driver_families(object) };
    let imports = imports_of(|path| families.contains(&family(&path.to_string_lossy())));
    // SAFETY: the object keeps its driver loaded.
    let is_tapped = unsafe { tap(&imports) };
    families.retain(|_| is_tapped);
    families
}

/// Returns whether there is a way to print among the imports, and all such are tapped.
///
/// # Safety
/// Their libraries must stay loaded meanwhile.
unsafe fn tap(imports: &[Import]) -> bool {
    // Two threads must not change the protection of one page at once.
    static BUSY: Mutex<()> = Mutex::new(());
    let tapped = imports.iter().filter_map(|import| {
        if &*import.name == c"dlsym" && family(&import.library.to_string_lossy()) == "libpocl" {
            return Some((import, find_kernel as *const () as usize));
        }
        let index = TAPS.iter().position(|tap| tap.name == &*import.name)?;
        REAL[index].store(resolve(import, &import.name)?, Ordering::Release);
        if matches!(TAPS[index].target, OutputTarget::Object) {
            COUT.store(resolve(import, c"_ZSt4cout")?, Ordering::Release);
        }
        Some((import, TAPS[index].stand_in as usize))
    });
    let tapped: Vec<_> = tapped.collect();
    let _busy = lock(&BUSY);
    // SAFETY: the caller vouches for the libraries, and a stand-in serves for any function.
    let is_whole = tapped.iter().all(|(import, stand_in)| unsafe { import.redirect(*stand_in) });
    is_whole && !tapped.is_empty()
}

/// Stands in for PoCL's `dlsym`. Its versions 4 to 6 make a library of each kernel, which prints
/// by itself.
unsafe extern "C" fn find_kernel(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments are the driver's, which keeps the library loaded for this call.
    unsafe {
        let found = libc::dlsym(library, name);
        if CStr::from_ptr(name).to_bytes().starts_with(b"_pocl_kernel")
            && let Some(image) = LoadedFile::at(found as usize)
        {
            tap(&imports_of(|path| path.to_bytes() == image.name.as_os_str().as_encoded_bytes()));
            // An error of the tapping is not the driver's.
            libc::dlerror();
        }
        found
    }
}

/// A handle starts with the address of its driver's table of functions.
///
/// # Safety
/// `object` must be a valid handle.
unsafe fn driver_families(object: u64) -> Vec<String> {
    // SAFETY: the driver keeps a valid object and its table.
    let word = |address| unsafe { crate::memory::number(address, size_of::<usize>()) };
    let table = word(object);
    let slot = Function::clFinish.dispatch_slot().unwrap_or_default() * size_of::<usize>();
    let places = table.into_iter().chain(table.and_then(|table| word(table + slot as u64)));
    let paths = places.filter_map(|place| LoadedFile::at(place as usize)).map(|image| image.name);
    let families = paths.map(|path| family(&path.to_string_lossy()));
    // The executable has no name, and its output is the program's own.
    families.filter(|family| family.len() > "lib".len()).collect()
}

/// The first word of a library's name, which all parts of a driver share.
fn family(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.split(['-', '.']).next().unwrap_or_default().to_owned()
}

/// Looks a name up as the dynamic linker does for a library: a slot may not be bound yet.
fn resolve(import: &Import, name: &CStr) -> Option<usize> {
    let path = import.library.to_str().ok()?;
    // SAFETY: the library is loaded already, so no code runs, and only addresses are taken.
    unsafe {
        let own = Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
        [Library::this(), own].iter().find_map(|scope| scope.get::<usize>(name).ok().map(|it| *it))
    }
}

/// Rust cannot define a variadic function. On both processors, though, a function with all of the
/// registers for arguments and then some words of the stack gets whatever a caller has passed.
macro_rules! any_arguments {
    ($first:ident $($word:ident)*; $($float:ident)*) => {
        type StandIn = unsafe extern "C-unwind" fn(
            $first: usize, $($word: usize,)* $($float: f64),*
        ) -> usize;

        #[allow(clippy::too_many_arguments)]
        unsafe extern "C-unwind" fn stand_in<const INDEX: usize>(
            $first: usize, $($word: usize,)* $($float: f64),*
        ) -> usize {
            type Real = unsafe extern "C-unwind" fn(usize, ...) -> usize;
            // SAFETY: the arguments are the driver's to this tap's function, which is in `REAL`.
            unsafe {
                hear(&TAPS[INDEX], &[$first, $($word),*], [$($float),*]);
                let real = std::mem::transmute::<usize, Real>(REAL[INDEX].load(Ordering::Acquire));
                real($first, $($word,)* $($float),*)
            }
        }

        /// `asprintf` with a format and its values.
        unsafe fn format(text: *mut *mut c_char, words: &[usize], floats: [f64; 8]) -> c_int {
            let mut words = words.iter().copied();
            let [$first, $($word),*] = std::array::from_fn(|_| words.next().unwrap_or(0));
            let [$($float),*] = floats;
            // SAFETY: the caller vouches for the format and its values.
            unsafe { asprintf(text, $first as _, $($word,)* $($float),*) }
        }
    };
}

any_arguments! {
    w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 w16 w17 w18 w19 w20 w21 w22 w23;
    f0 f1 f2 f3 f4 f5 f6 f7
}

/// # Safety
/// The arguments must be valid for the tap's function.
unsafe fn hear(tap: &Tap, words: &[usize], floats: [f64; 8]) {
    const LIST_WORDS: usize = if cfg!(target_arch = "aarch64") { 4 } else { 3 };
    let is_stdout = match tap.target {
        OutputTarget::Stdout => true,
        // SAFETY: the C library sets it before any code runs.
        OutputTarget::Stream(at) => words[at] == unsafe { stdout } as usize,
        OutputTarget::Descriptor => words[0] as c_int == libc::STDOUT_FILENO,
        OutputTarget::Object => words[0] == COUT.load(Ordering::Acquire),
    };
    let Some(listener) = LISTENER.get().filter(|_| is_stdout) else { return };
    // SAFETY: the caller vouches for the arguments. A `va_list` is used up, so it is copied.
    unsafe {
        let errno = *libc::__errno_location();
        let tell = |address: usize, len: usize| {
            if len > 0 {
                listener(slice::from_raw_parts(address as *const u8, len));
            }
        };
        let mut made = ptr::null_mut();
        let mut len = -1;
        match tap.text {
            OutputText::Format(at) => len = format(&raw mut made, &words[at..], floats),
            OutputText::FormatList(at) => {
                let mut list = *(words[at + 1] as *const [usize; LIST_WORDS]);
                len = vasprintf(&raw mut made, words[at] as _, list.as_mut_ptr().cast());
            }
            OutputText::Terminated => listener(CStr::from_ptr(words[0] as _).to_bytes()),
            OutputText::Line => {
                listener(&[CStr::from_ptr(words[0] as _).to_bytes(), b"\n"].concat())
            }
            OutputText::Character(at) => listener(&[words[at] as u8]),
            OutputText::Counted(at) => tell(words[at], words[at + 1]),
            OutputText::Items => tell(words[0], words[1] * words[2]),
        }
        if let Ok(len) = usize::try_from(len) {
            tell(made as usize, len);
            libc::free(made.cast());
        }
        *libc::__errno_location() = errno;
    }
}
