//! Searches a million nonces on the first GPU, and checks what it finds on the CPU.

use std::sync::Arc;

use warpick::gpu::Gpu;
use warpick::{Hash256, LightCache, Target, Work};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut gpu = Gpu::open(0)?;
    let work = Work::new("kawpow".parse()?, 1000, Hash256([7; 32]))?;
    let cache = Arc::new(LightCache::new(work.epoch())?);
    let target = Target::from_difficulty(200_000.0).ok_or("a difficulty must be positive")?;

    for found in gpu.search(&work, &cache, 0..=999_999, target)? {
        work.verify(&cache, found.nonce, Some(found.hashes.mix_hash), target)?;
        println!("{}: nonce {} gives {}", gpu.name(), found.nonce, found.hashes.final_hash);
    }
    Ok(())
}
