//! What a driver's compiler knows before the source's first line: its macros and its folders.
//!
//! No query tells these. A macro that is not listed here counts as undefined.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cltape_format::api::Version;
use cltape_format::device::DeviceInfo;
use cltape_format::features::FEATURES_OF_2_0;
use cltape_format::includes::FEATURES;
use itertools::Itertools;

use crate::options::{BuildOption, Kind};

/// The headers that compilers bring themselves.
pub(super) const OWN_HEADERS: [&str; 8] = [
    "opencl-c.h",
    "opencl-c-base.h",
    "float.h",
    "limits.h",
    "stdarg.h",
    "stdbool.h",
    "stddef.h",
    "stdint.h",
];

/// What OpenCL C defines everywhere. Lists of macros here are written as for `-D`.
const LANGUAGE: &str = "CL_VERSION_1_0=100 CL_VERSION_1_1=110 CL_VERSION_1_2=120 \
    CL_VERSION_2_0=200 CL_VERSION_3_0=300 __kernel_exec kernel_exec __STDC__ __STDC_HOSTED__ \
    __STDC_VERSION__=199901L __FILE__ __LINE__ NULL MAXFLOAT HUGE_VALF INFINITY NAN \
    CHAR_BIT=8 CHAR_MAX=127 CHAR_MIN=(-128) SCHAR_MAX=127 SCHAR_MIN=(-128) UCHAR_MAX=255 \
    SHRT_MAX=32767 SHRT_MIN=(-32768) USHRT_MAX=65535 INT_MAX=2147483647 INT_MIN=(-2147483648) \
    UINT_MAX=0xffffffff LONG_MAX=0x7fffffffffffffff LONG_MIN=(-LONG_MAX-1) \
    ULONG_MAX=0xffffffffffffffff FLT_DIG=6 FLT_MANT_DIG=24 FLT_RADIX=2 FLT_MAX FLT_MIN FLT_EPSILON \
    DBL_DIG=15 DBL_MANT_DIG=53 DBL_MAX DBL_MIN DBL_EPSILON M_E M_E_F M_PI M_PI_F M_PI_2 M_PI_2_F \
    M_LN2 M_LN2_F M_SQRT2 M_SQRT2_F CLK_LOCAL_MEM_FENCE CLK_GLOBAL_MEM_FENCE=2 CLK_ADDRESS_NONE=0 \
    CLK_FILTER_NEAREST CLK_FILTER_LINEAR CLK_NORMALIZED_COORDS_TRUE CLK_NORMALIZED_COORDS_FALSE=0";

/// Every driver of today is built on clang. Its tests are defined as themselves, so that they
/// outlast expansion.
const CLANG: &str = "__clang__ __clang_major__=15 __llvm__ __has_include=__has_include \
    __has_builtin=__has_builtin __has_attribute=__has_attribute __has_extension=__has_extension \
    __has_feature=__has_feature __opencl_c_int64 __ORDER_LITTLE_ENDIAN__=1234 \
    __ORDER_BIG_ENDIAN__=4321 __CHAR_BIT__=8 __SIZEOF_INT__=4 __SIZEOF_LONG__=8";

/// Where the working folder stands among the folders of `-I`.
#[derive(Clone, Copy)]
enum WorkingFolder {
    First,
    Last,
    /// Only the source's own quoted includes are looked for there.
    Absent,
}

pub(crate) struct DriverDialect {
    /// How its platform's name begins.
    platform: &'static str,
    pub macros: &'static str,
    working_folder: WorkingFolder,
    /// The variables whose options it adds to every build.
    variables: &'static [&'static str],
}

const UNKNOWN: DriverDialect =
    DriverDialect { platform: "", macros: "", working_folder: WorkingFolder::Last, variables: &[] };

const POCL: &str = "Portable Computing Language";
const OCLGRIND: &str = "Oclgrind";
const AMD: &str = "AMD Accelerated";

/// AMD's row is from clang's AMDGPU target. The others were measured.
const DRIVERS: [DriverDialect; 6] = [
    DriverDialect {
        platform: POCL,
        macros: "POCL_DEVICE_ADDRESS_BITS=64 cl_khr_int64 cl_khr_depth_images __OPTIMIZE__",
        working_folder: WorkingFolder::First,
        variables: &["POCL_EXTRA_BUILD_FLAGS"],
    },
    DriverDialect {
        platform: OCLGRIND,
        macros: "__SPIR__ __SPIR64__ cl_khr_fp16 cl_khr_depth_images cl_intel_subgroups \
                 cl_amd_media_ops",
        working_folder: WorkingFolder::Absent,
        variables: &["OCLGRIND_BUILD_OPTIONS"],
    },
    DriverDialect {
        platform: "rusticl",
        macros: "__SPIR64__",
        working_folder: WorkingFolder::Absent,
        variables: &[],
    },
    DriverDialect {
        platform: "Intel",
        macros: "__SPIR__ __SPIR64__ __ELF__ __OPTIMIZE__",
        ..UNKNOWN
    },
    DriverDialect { platform: "NVIDIA", macros: "__NV_CL_C_VERSION=120", ..UNKNOWN },
    DriverDialect {
        platform: AMD,
        macros: "__AMD__ __AMDGPU__ __AMDGCN__",
        variables: &["AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND"],
        ..UNKNOWN
    },
];

impl DriverDialect {
    pub fn of(device: &DeviceInfo) -> &'static Self {
        let platform = device.text("CL_PLATFORM_NAME").unwrap_or_default();
        DRIVERS.iter().find(|driver| platform.starts_with(driver.platform)).unwrap_or(&UNKNOWN)
    }

    pub fn complete_options(&self, given: &str, environment: &BTreeMap<String, String>) -> String {
        let added = self.variables.iter().filter_map(|&name| environment.get(name));
        added.fold(given.to_owned(), |options, added| options + " " + added)
    }

    pub fn search_path(&self, options: &[BuildOption]) -> Vec<PathBuf> {
        let given = options.iter().filter_map(|option| match &option.kind {
            Kind::IncludePath(folder) if !folder.is_empty() => Some(PathBuf::from(folder)),
            _ => None,
        });
        let mut folders: Vec<_> = given.collect();
        match self.working_folder {
            WorkingFolder::First => folders.insert(0, ".".into()),
            WorkingFolder::Last => folders.push(".".into()),
            WorkingFolder::Absent => {}
        }
        folders
    }

    /// The directives that set up the driver's macros, and then those of the options.
    pub fn prelude(&self, device: &DeviceInfo, options: &[BuildOption]) -> String {
        let lists = [LANGUAGE, CLANG, self.macros, &self.macros_of(device, options)].join(" ");
        let predefined = lists.split_whitespace().map(|word| Kind::Define(word.to_owned()));
        let kinds = predefined.chain(options.iter().map(|option| option.kind.clone()));
        kinds.map(|kind| kind.directives()).collect()
    }

    fn macros_of(&self, device: &DeviceInfo, options: &[BuildOption]) -> String {
        let version = device.version().map_or(120, Version::in_macro);
        let standard = options.iter().rev().find_map(|option| match &option.kind {
            Kind::Standard(standard) => Some(standard.to_ascii_uppercase()),
            _ => None,
        });
        let (language, mut lists) = match standard.as_deref() {
            Some("CLC++2021") => (300, vec!["__OPENCL_CPP_VERSION__=202100 __cplusplus=201703L"]),
            Some("CLC++" | "CLC++1.0") => {
                (200, vec!["__OPENCL_CPP_VERSION__=100 __cplusplus=201703L"])
            }
            Some(name) => {
                (name.replace(['C', 'L', '.'], "").parse().unwrap_or(12) * 10, Vec::new())
            }
            None => (device.default_standard().map_or(120, Version::in_macro), Vec::new()),
        };
        let has = |name| device.number(name) != Some(0);
        let is_wide = device.number("CL_DEVICE_ADDRESS_BITS") != Some(32);
        let is_cpu = device.is_of_type(opencl_sys::CL_DEVICE_TYPE_CPU);
        // Oclgrind keeps this option from its compiler.
        let is_fast = self.platform != OCLGRIND
            && options.iter().any(|option| option.text == "-cl-fast-relaxed-math");
        let (host, chip) = (host_macros(), device.name().split(':').next().unwrap_or_default());
        let (chip, standard) = (format!("__{chip}__"), format!("__OPENCL_C_VERSION__={language}"));
        let conditional = [
            (lists.is_empty(), &*standard),
            (
                has("CL_DEVICE_ENDIAN_LITTLE"),
                "__ENDIAN_LITTLE__ __LITTLE_ENDIAN__ __BYTE_ORDER__=1234",
            ),
            (has("CL_DEVICE_IMAGE_SUPPORT"), "__IMAGE_SUPPORT__"),
            (device.text("CL_DEVICE_PROFILE") == Some("EMBEDDED_PROFILE"), "__EMBEDDED_PROFILE__"),
            (is_fast, "__FAST_RELAXED_MATH__"),
            (is_wide, "__LP64__ _LP64 __SIZEOF_POINTER__=8 __SIZEOF_SIZE_T__=8"),
            (!is_wide, "__SIZEOF_POINTER__=4 __SIZEOF_SIZE_T__=4"),
            (true, device.text("CL_DEVICE_EXTENSIONS").unwrap_or_default()),
            (language == 200, FEATURES_OF_2_0),
            (language >= 300, device.text(FEATURES).unwrap_or_default()),
            (self.platform == POCL && is_cpu, &host),
            (self.platform == AMD && chip.starts_with("__gfx"), &chip),
        ];
        lists.extend(conditional.iter().filter(|(holds, _)| *holds).map(|(_, list)| list));
        format!("__OPENCL_VERSION__={version} {}", lists.join(" "))
    }
}

/// PoCL compiles for a CPU as for any other program of this machine.
fn host_macros() -> String {
    #[cfg(target_arch = "x86_64")]
    let processor = [
        (true, "__x86_64__ __x86_64 __amd64__ __SSE__ __SSE2__"),
        (is_x86_feature_detected!("sse4.2"), "__SSE3__ __SSSE3__ __SSE4_1__ __SSE4_2__"),
        (is_x86_feature_detected!("avx"), "__AVX__"),
        (is_x86_feature_detected!("avx2"), "__AVX2__ __FMA__"),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let processor = [(cfg!(target_arch = "aarch64"), "__aarch64__ __ARM_NEON")];
    let system = [
        (cfg!(target_os = "linux"), "__linux__ __linux __gnu_linux__ __unix__ __unix __ELF__"),
        (cfg!(windows), "_WIN32 _WIN64"),
    ];
    processor.into_iter().chain(system).filter_map(|(holds, list)| holds.then_some(list)).join(" ")
}
