//! Pool and proxy URLs.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| warpick::stratum::fuzz::url(input));
