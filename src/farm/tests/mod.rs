pub(crate) mod fake;
mod faults;
mod groups;
mod on_host;
mod pool_faults;
pub(crate) mod sample;
mod simulation;
