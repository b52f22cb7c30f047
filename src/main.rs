//! The `warpick` program.

fn main() {
    warpick::run_program()
}
