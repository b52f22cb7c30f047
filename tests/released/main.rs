//! Holds today's program and library to what has been released. README.md explains the files.
#![cfg(target_os = "linux")]

// Shared with the other tests of the program, which use more of it.
#[allow(dead_code)]
#[path = "../program/harness.rs"]
mod harness;

mod api;
mod command_line;
mod golden;
mod json;
mod library;
mod stage;
mod stored;
