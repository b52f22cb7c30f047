//! Lines from a server, fed to every dialect.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| warpick::stratum::fuzz::session(input));
