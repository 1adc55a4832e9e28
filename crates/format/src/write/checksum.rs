//! The running CRC-32C of a chunk's records.
//!
//! A record is a dozen bytes or so. For those the library spends more on preparing for long inputs
//! than on the sum, which makes recording a `clSetKernelArg` about an eighth slower.

#[inline(always)]
pub(super) fn extend(checksum: u32, record: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("sse4.2") {
        // SAFETY: the processor has the instructions.
        return unsafe { extend_by_instruction(checksum, record) };
    }
    crc32c::crc32c_append(checksum, record)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse4.2")]
fn extend_by_instruction(checksum: u32, record: &[u8]) -> u32 {
    use std::arch::x86_64::{_mm_crc32_u8, _mm_crc32_u64};

    let (words, rest) = record.as_chunks();
    let add_word = |sum, &word| _mm_crc32_u64(sum, u64::from_le_bytes(word));
    let sum = words.iter().fold((!checksum).into(), add_word) as u32;
    !rest.iter().fold(sum, |sum, &byte| _mm_crc32_u8(sum, byte))
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_the_library_at_every_length() {
        let bytes: Vec<u8> = (0..40_u8).map(|index| index.wrapping_mul(167)).collect();
        for len in 0..bytes.len() {
            let record = &bytes[..len];
            assert_eq!(super::extend(7, record), crc32c::crc32c_append(7, record));
        }
    }
}
