//! The built program, run as a user runs it. Every server is on loopback.
#![cfg(unix)]

mod commands;
mod doctor;
mod harness;
mod history;
mod host;
mod interop;
mod mining;
mod on_gpu;
mod pascal;
mod patching_nvrtc;
mod pools;
mod spills;
mod stub_driver;
mod transports;
mod watchdog;
mod watchdog_cards;
mod watchdog_hooks;
