//! Finds a share on the CPU, then checks it as a pool would. Needs no feature.

use warpick::{Hash256, LightCache, Target, Work};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let work = Work::new("kawpow".parse()?, 1000, Hash256([7; 32]))?;
    let cache = LightCache::new(work.epoch())?;
    let target = Target::from_difficulty(50.0).ok_or("a difficulty must be positive")?;

    let mut attempts = (0..).map(|nonce| (nonce, work.hash(&cache, nonce)));
    let (nonce, hashes) =
        attempts.find(|(_, hashes)| target.is_met_by(hashes.final_hash)).ok_or("no share")?;

    for nonce in [nonce, nonce + 1] {
        match work.verify(&cache, nonce, Some(hashes.mix_hash), target) {
            Ok(hashes) => println!("nonce {nonce}: accepted, {}", hashes.final_hash),
            Err(reason) => println!("nonce {nonce}: rejected, {reason}"),
        }
    }
    Ok(())
}
