//! Configuration files.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| warpick::fuzz_config(input));
