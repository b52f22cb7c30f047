mod device;
mod pow;
mod timeline;
#[cfg(test)]
mod testing;
pub use pow::*;
