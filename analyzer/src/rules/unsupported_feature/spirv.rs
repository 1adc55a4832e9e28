//! What a SPIR-V module declares that it needs.

use cltape_format::api::Version;
use cltape_format::features::Feature;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
/// `OpCapability`, with its length of two words.
const CAPABILITY: u32 = 2 << 16 | 17;

/// `None` for anything else.
pub(super) fn needs(module: &[u8]) -> Option<Vec<Feature>> {
    let words = module.as_chunks().0;
    let word = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes);
    let ([magic, version, ..], rest) = words.split_first_chunk::<HEADER_WORDS>()?;
    let [_, minor, major, _] = *version;
    // The capabilities come before all else.
    let declared = rest.as_chunks().0.iter().take_while(|[code, _]| word(code) == CAPABILITY);
    let features = declared.filter_map(|[_, capability]| feature(word(capability)));
    let version = Feature::SpirV(Version(major, minor));
    (word(magic) == MAGIC).then(|| [version].into_iter().chain(features).collect())
}

fn feature(capability: u32) -> Option<Feature> {
    Some(match capability {
        9 => Feature::Extension("cl_khr_fp16"),
        10 => Feature::Extension("cl_khr_fp64"),
        12 => Feature::Extension("cl_khr_int64_base_atomics"),
        13 => Feature::Images,
        17 => Feature::Pipes,
        19 => Feature::DeviceQueues,
        38 => Feature::Extension("__opencl_c_generic_address_space"),
        _ => return None,
    })
}
