//! The driver's answers about features, without those that the emulated device lacks.

use cltape_format::api::{Arg, Function, Version};
use cltape_format::device::{DeviceInfo, Property, described_queries, name_versions};
use cltape_format::features::Feature;
use cltape_format::{Data, query};
use opencl_sys as cl;

use super::{Emulation, without_prelude};
use crate::intercept::Call;

impl Emulation {
    /// Takes what the emulated device lacks out of a real one's description.
    pub fn hide_features(&self, info: &mut DeviceInfo) {
        for (name, param) in described_queries() {
            match info.properties.get_mut(name) {
                Some(Property::Number(number)) => *number = self.number(param, *number),
                Some(Property::Text(text)) => *text = self.text(param, text),
                _ => {}
            }
        }
    }

    /// The result of a query whose answer is not the driver's.
    pub(super) fn answer(&self, call: &Call<'_>) -> Option<u64> {
        let is_source = call.asks(Function::clGetProgramInfo, cl::CL_PROGRAM_SOURCE);
        let functions = [Function::clGetDeviceInfo, Function::clGetPlatformInfo];
        if !is_source && !functions.contains(&call.function) {
            return None;
        }
        let param = call.word(Arg::param_name) as u32;
        // SAFETY: the driver was about to be asked the same.
        let real = unsafe { call.query(call.function, &[call.word_at(0)]) }.bytes(param)?;
        let shown = match param {
            cl::CL_PROGRAM_SOURCE if is_source => without_prelude(real.clone()),
            cl::CL_DRIVER_VERSION => self.driver_version(call.word_at(0), &real)?,
            _ => self.bytes(param, &real)?,
        };
        (shown != real).then(|| call.answer(&shown))
    }

    /// Programs key their caches of binaries by it, and what is built here must not mix with those.
    fn driver_version(&self, device: u64, real: &[u8]) -> Option<Vec<u8>> {
        let prelude = self.prelude_of(device)?;
        let mark = format!(" emulated-{:08x}\0", Data::of(prelude.as_bytes()).digest() as u32);
        Some([real.strip_suffix(b"\0")?, mark.as_bytes()].concat())
    }

    fn bytes(&self, param: u32, real: &[u8]) -> Option<Vec<u8>> {
        match param {
            cl::CL_DEVICE_EXTENSIONS_WITH_VERSION
            | cl::CL_PLATFORM_EXTENSIONS_WITH_VERSION
            | cl::CL_DEVICE_OPENCL_C_FEATURES
            | cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS
            | cl::CL_DEVICE_ILS_WITH_VERSION => {
                let entries = real.chunks_exact(size_of::<cl::cl_name_version>());
                let kept = entries.zip(name_versions(real)).filter(|&(_, (name, packed))| {
                    self.keeps(param, name, Some(Version::from_packed(packed)))
                });
                Some(kept.flat_map(|(entry, _)| entry).copied().collect())
            }
            cl::CL_DEVICE_VERSION
            | cl::CL_PLATFORM_VERSION
            | cl::CL_DEVICE_OPENCL_C_VERSION
            | cl::CL_DEVICE_EXTENSIONS
            | cl::CL_PLATFORM_EXTENSIONS
            | cl::CL_DEVICE_IL_VERSION => {
                let real = str::from_utf8(real.strip_suffix(b"\0")?).ok()?;
                Some(format!("{}\0", self.text(param, real)).into_bytes())
            }
            _ => match (self.number(param, query::number(real)?), real.len()) {
                (shown, 4) => Some((shown as u32).to_ne_bytes().into()),
                (shown, _) => Some(shown.to_ne_bytes().into()),
            },
        }
    }

    /// Whether an entry stays in a list.
    fn keeps(&self, param: u32, name: &str, version: Option<Version>) -> bool {
        match param {
            cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS => {
                !version.is_some_and(|version| self.lacks(Feature::Standard(version)))
            }
            cl::CL_DEVICE_IL_VERSION | cl::CL_DEVICE_ILS_WITH_VERSION => {
                !self.lacks(Feature::Il)
                    && !version.is_some_and(|it| self.lacks(Feature::SpirV(it)))
            }
            // A profile lists its device's extensions, and this one is the platform's.
            _ => name == "cl_khr_icd" || !self.lacks_macro(name),
        }
    }

    fn text(&self, param: u32, real: &str) -> String {
        let card = &self.orders.card;
        let lowered = |start: &str, most: Option<Version>| {
            let rest = real.strip_prefix(start)?;
            let number = rest.split(' ').next()?;
            let most = most.filter(|&most| Some(most) < Version::from_number(number))?;
            Some(format!("{start}{most}{}", &rest[number.len()..]))
        };
        let shown = match param {
            cl::CL_DEVICE_VERSION => lowered("OpenCL ", card.version()),
            cl::CL_PLATFORM_VERSION => lowered("OpenCL ", card.api_version()),
            cl::CL_DEVICE_OPENCL_C_VERSION => {
                lowered("OpenCL C ", card.stated_standard().or(card.version()))
            }
            cl::CL_DEVICE_EXTENSIONS
            | cl::CL_PLATFORM_EXTENSIONS
            | cl::CL_DEVICE_OPENCL_C_FEATURES
            | cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS
            | cl::CL_DEVICE_IL_VERSION => {
                let (kept, hidden): (Vec<_>, Vec<_>) = real.split_whitespace().partition(|word| {
                    let version = Version::from_number(word.trim_start_matches("SPIR-V_"));
                    self.keeps(param, word, version)
                });
                (!hidden.is_empty()).then(|| kept.join(" "))
            }
            _ => None,
        };
        shown.unwrap_or_else(|| real.to_owned())
    }

    fn number(&self, param: u32, real: u64) -> u64 {
        let card = &self.orders.card;
        let at_most = |most: Option<u64>| most.map_or(real, |most| most.min(real));
        let packed = |version: Option<Version>| version.map(|version| version.packed().into());
        let without = |bits: &[(u64, Feature)]| {
            let hidden = bits.iter().filter(|&&(_, feature)| self.lacks(feature));
            hidden.fold(real, |rest, (bit, _)| rest & !bit)
        };
        match param {
            _ if feature_behind(param).is_some_and(|feature| self.lacks(feature)) => 0,
            cl::CL_DEVICE_NUMERIC_VERSION => at_most(packed(card.version())),
            cl::CL_PLATFORM_NUMERIC_VERSION => at_most(packed(card.api_version())),
            cl::CL_DEVICE_SVM_CAPABILITIES => {
                without(&[1, 2, 4, 8].map(|it| (it, Feature::Svm(it))))
            }
            cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => {
                without(&[(cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, Feature::OutOfOrderQueues)])
            }
            cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES => without(&ATOMICS),
            _ if feature_behind(param) == Some(Feature::Images) => at_most(card.answer(param)),
            _ => real,
        }
    }
}

/// The optional bits of `cl_device_atomic_capabilities`.
const ATOMICS: [(u64, Feature); 4] = [
    (1 << 1, Feature::Extension("__opencl_c_atomic_order_acq_rel")),
    (1 << 2, Feature::Extension("__opencl_c_atomic_order_seq_cst")),
    (1 << 5, Feature::Extension("__opencl_c_atomic_scope_device")),
    (1 << 6, Feature::Extension("__opencl_c_atomic_scope_all_devices")),
];

/// The feature without which a device answers this query with 0.
fn feature_behind(param: u32) -> Option<Feature> {
    Some(match param {
        cl::CL_DEVICE_DOUBLE_FP_CONFIG
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE => Feature::Extension("cl_khr_fp64"),
        cl::CL_DEVICE_HALF_FP_CONFIG
        | cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF
        | cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF => Feature::Extension("cl_khr_fp16"),
        cl::CL_DEVICE_IMAGE_SUPPORT
        | cl::CL_DEVICE_IMAGE2D_MAX_WIDTH..=cl::CL_DEVICE_IMAGE3D_MAX_DEPTH
        | cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE
        | cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE
        | cl::CL_DEVICE_MAX_READ_IMAGE_ARGS
        | cl::CL_DEVICE_MAX_WRITE_IMAGE_ARGS
        | cl::CL_DEVICE_MAX_SAMPLERS => Feature::Images,
        cl::CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS => {
            Feature::Extension("__opencl_c_read_write_images")
        }
        cl::CL_DEVICE_PIPE_SUPPORT
        | cl::CL_DEVICE_MAX_PIPE_ARGS
        | cl::CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS
        | cl::CL_DEVICE_PIPE_MAX_PACKET_SIZE => Feature::Pipes,
        cl::CL_DEVICE_MAX_NUM_SUB_GROUPS | cl::CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS => {
            Feature::SubGroups
        }
        cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => Feature::NonUniformGroups,
        cl::CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES
        | cl::CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES..=cl::CL_DEVICE_MAX_ON_DEVICE_EVENTS => {
            Feature::DeviceQueues
        }
        cl::CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT => {
            Feature::Extension("__opencl_c_generic_address_space")
        }
        cl::CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT => {
            Feature::Extension("__opencl_c_work_group_collective_functions")
        }
        cl::CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE => {
            Feature::Extension("__opencl_c_program_scope_global_variables")
        }
        _ => return None,
    })
}
