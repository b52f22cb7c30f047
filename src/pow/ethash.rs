//! The Ethash hash, which is also Etchash's.

use std::array::from_fn;

use sha3::{Digest, Keccak256};

use super::light::keccak512;
use super::{Hash256, Hashes, LightCache, fnv1};

const ROUNDS: u32 = 64;

pub(super) fn hash(cache: &LightCache, header: Hash256, nonce: u64) -> Hashes {
    let seed = keccak512(&[&header.0[..], &nonce.to_le_bytes()].concat());

    let mut mix: [u32; 32] = from_fn(|t| seed[t % 16]);
    for round in 0..ROUNDS {
        let index = fnv1(round ^ seed[0], mix[round as usize % 32]) % cache.epoch().dag_items;
        let item = cache.nodes::<2>(2 * index);
        mix = from_fn(|t| fnv1(mix[t], item.as_flattened()[t]));
    }

    let fold = |t: usize| mix[4 * t + 1..4 * t + 4].iter().copied().fold(mix[4 * t], fnv1);
    let mix_hash = Hash256::from_words(from_fn(fold));
    let last = Keccak256::new().chain_update(bytemuck::bytes_of(&seed)).chain_update(mix_hash.0);
    Hashes { mix_hash, final_hash: Hash256(last.finalize().into()) }
}
