pub(crate) mod fake;
mod faults;
mod on_host;
mod simulation;
