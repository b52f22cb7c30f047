mod fake;
mod faults;
mod simulation;
