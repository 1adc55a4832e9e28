#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    cltape_fuzz::profile(input);
});
