//! Hiding features from the real compiler.
//!
//! Drivers have no common option for that, so each source gets a prelude. It removes the macros of
//! what is hidden, and renames its types and functions, so that a use of them fails with a name
//! that says why.

use std::fmt::Write;

use cltape_format::api::abi::word;
use cltape_format::api::{Arg, Function, Version};
use cltape_format::device::DeviceInfo;
use cltape_format::features::{FEATURES_OF_2_0, IMAGE_MACRO, standard_in};

use super::Emulation;
use crate::handles::Details;
use crate::intercept::Call;
use crate::programs;

const START: &str = "/* Hides what the emulated device lacks. */\n";
const END: &str = "#line 1\n";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The macros that each bring some names, and those names. `*` stands for the sizes of vectors, and
/// `+` for the collective operations.
const NAMES: [(&[&str], &str); 8] = [
    (&["cl_khr_fp64"], "double double* convert_double convert_double* as_double as_double*"),
    (&["cl_khr_fp16"], "half* convert_half convert_half* as_half as_half*"),
    (
        &[IMAGE_MACRO],
        "image1d_t image1d_array_t image1d_buffer_t image2d_t image2d_array_t image3d_t",
    ),
    (
        &["cl_khr_subgroups", "cl_intel_subgroups", "__opencl_c_subgroups"],
        "get_sub_group_size get_max_sub_group_size get_num_sub_groups get_sub_group_id \
         get_sub_group_local_id sub_group_barrier sub_group_+",
    ),
    (
        &["cl_intel_subgroups"],
        "intel_sub_group_shuffle intel_sub_group_shuffle_down intel_sub_group_shuffle_up \
         intel_sub_group_shuffle_xor intel_sub_group_block_read intel_sub_group_block_write",
    ),
    (&["__opencl_c_work_group_collective_functions"], "work_group_+"),
    (&["__opencl_c_pipes"], "read_pipe write_pipe"),
    (&["__opencl_c_device_enqueue"], "enqueue_kernel get_default_queue"),
];

const COLLECTIVES: &str = "all any broadcast reduce_add reduce_min reduce_max scan_exclusive_add \
    scan_exclusive_min scan_exclusive_max scan_inclusive_add scan_inclusive_min scan_inclusive_max";

impl Emulation {
    /// The directives that make a real device's compiler the emulated one's; none where it is that.
    pub(super) fn directives_for(&self, real: &DeviceInfo) -> String {
        let mut text = String::new();
        let has = |name: &str| real.defines(name) == Some(true);
        let implied =
            FEATURES_OF_2_0.split_whitespace().filter(|_| real.version() < Some(Version(3, 0)));
        for name in real.listed_macros().chain(implied).chain([IMAGE_MACRO]) {
            if has(name) && self.lacks_macro(name) {
                writeln!(text, "#undef {name}").ok();
            }
        }
        if let Some(version) = self.orders.card.version().filter(|&it| Some(it) < real.version()) {
            text += &redefinition("__OPENCL_VERSION__", version);
        }
        for (macros, names) in NAMES {
            let is_hidden = |name: &&str| self.lacks_macro(name) && !self.takes_unlisted(name);
            if macros.iter().any(|name| has(name)) && macros.iter().all(is_hidden) {
                expand(names).for_each(|name| text += &renaming(&name, macros[0]));
            }
        }
        text
    }

    /// That for the devices of a context or a program, or for one device.
    pub(super) fn prelude_of(&self, handle: u64) -> Option<String> {
        let devices = self.devices_of(handle);
        let directives: String = devices.iter().map(|device| &*device.directives).collect();
        (!directives.is_empty()).then(|| format!("{START}{directives}"))
    }

    pub(super) fn add_prelude(&self, call: &mut Call<'_>) {
        if call.function != Function::clCreateProgramWithSource || call.word(Arg::count) == 0 {
            return;
        }
        let Some(prelude) = self.prelude_of(call.word(Arg::context)) else { return };
        let Some(source) = programs::source(call) else { return };
        let (mark, rest) = source.split_at(start_of(&source));
        let text = [mark, prelude.as_bytes(), END.as_bytes(), rest, b"\0"].concat();
        let array = vec![word(text.as_ptr()), text.len() as u64 - 1];
        // SAFETY: the text and both arrays of one element are kept until the call returns.
        unsafe {
            call.replace(Arg::count, 1);
            call.replace(Arg::strings, word(&raw const array[0]));
            call.replace(Arg::lengths, word(&raw const array[1]));
        }
        call.scratch.options.set(text);
        call.scratch.properties.set(array);
    }

    /// What the trace holds of the prelude and of an added `-cl-std`, so that a build takes the same
    /// branches wherever it is done again.
    pub fn header_for(&self, call: &Call<'_>) -> Option<String> {
        let prelude = self.prelude_of(call.word(Arg::program));
        let standard = self.added_standard(call).map(|it| redefinition("__OPENCL_C_VERSION__", it));
        prelude.into_iter().chain(standard).reduce(|prelude, standard| prelude + &standard)
    }

    pub(super) fn add_options(&self, call: &mut Call<'_>) {
        let standard = self.added_standard(call).map(|version| format!("-cl-std=CL{version} "));
        let info = if self.needs_argument_info(call) { "-cl-kernel-arg-info " } else { "" };
        let added = standard.unwrap_or_default() + info;
        if !added.is_empty() {
            let own = call.args().get(Arg::options).as_bytes().unwrap_or_default();
            let options = [added.as_bytes(), own, b"\0"].concat();
            // SAFETY: the string is terminated, and is kept until the call returns.
            unsafe { call.replace(Arg::options, word(options.as_ptr())) };
            call.scratch.options.set(options);
        }
    }

    /// The emulated device's default OpenCL C, where the real one's is newer and the build has none.
    fn added_standard(&self, call: &Call<'_>) -> Option<Version> {
        let standard = self.orders.card.default_standard()?.max(Version(1, 1));
        let devices = self.devices_of(call.word(Arg::program));
        let is_newer = devices.iter().any(|device| device.default_standard > Some(standard));
        let is_open = standard_in(&call.args().get(Arg::options).text()).is_none();
        (is_newer && is_open && has_source(call)).then_some(standard)
    }
}

pub(super) fn has_source(call: &Call<'_>) -> bool {
    matches!(call.details(Arg::program), Details::Program(program) if program.from_source)
}

/// A source as the program gave it.
pub fn without_prelude(mut source: Vec<u8>) -> Vec<u8> {
    let start = start_of(&source);
    if source[start..].starts_with(START.as_bytes())
        && let Some(end) = source.windows(END.len()).position(|text| text == END.as_bytes())
    {
        source.drain(start..end + END.len());
    }
    source
}

/// A compiler takes a byte-order mark only before all else.
fn start_of(source: &[u8]) -> usize {
    if source.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }
}

fn redefinition(name: &str, version: Version) -> String {
    format!("#undef {name}\n#define {name} {}\n", version.in_macro())
}

/// A `-D` of the program's own stays. PoCL has turned its functions' names into `_cl_NAME`.
fn renaming(name: &str, feature: &str) -> String {
    let renamed = format!("{name}_needs_{}", feature.trim_matches('_'));
    let line = |name: &str| format!("#ifndef {name}\n#define {name} {renamed}\n#endif\n");
    line(name) + &line(&format!("_cl_{name}"))
}

fn expand(names: &str) -> impl Iterator<Item = String> {
    names.split_whitespace().flat_map(|name| {
        let (stem, endings) = match (name.strip_suffix('*'), name.strip_suffix('+')) {
            (Some(stem), _) => (stem, "2 3 4 8 16"),
            (_, Some(stem)) => (stem, COLLECTIVES),
            _ => (name, ""),
        };
        endings.split(' ').map(move |ending| format!("{stem}{ending}"))
    })
}
