//! Finds a share on the CPU, then checks it as a pool would. Needs no feature.

use warpick::{Hash256, LightCache, Target, Work};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let work = Work::new("kawpow".parse()?, 1000, Hash256([7; 32]))?;
    let cache = LightCache::new(work.epoch())?;
    let target = Target::from_difficulty(50.0).ok_or("a difficulty must be positive")?;

    let wins = |nonce: &u64| target.is_met_by(work.hash(&cache, *nonce).final_hash);
    let winner = (0..).find(wins).ok_or("no share")?;
    let mix_hash = work.hash(&cache, winner).mix_hash;

    // The second claims the same mix hash for another nonce.
    for nonce in [winner, winner + 1] {
        match work.verify(&cache, nonce, Some(mix_hash), target) {
            Ok(hashes) => println!("nonce {nonce}: accepted, {}", hashes.final_hash),
            Err(reason) => println!("nonce {nonce}: rejected, {reason}"),
        }
    }
    Ok(())
}
