mod pow;
#[cfg(test)]
mod testing;
pub use pow::*;
