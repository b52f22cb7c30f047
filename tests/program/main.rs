//! The built program, run as a user runs it. Every server is on loopback.
#![cfg(unix)]

mod commands;
mod harness;
mod interop;
mod mining;
mod on_gpu;
mod stub_driver;
mod transports;
