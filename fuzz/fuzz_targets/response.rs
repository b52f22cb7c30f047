//! A node's HTTP response, the wording of its verdict, and a pinned certificate.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| warpick::stratum::fuzz::response(input));
