//! The shapes in which a search kernel can be built. Which is fastest depends on the card.

use crate::pow::Family;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Variant {
    pub name: &'static str,
    pub block_threads: u32,
    /// The blocks that must fit on a multiprocessor. This caps the registers.
    pub blocks_per_sm: u32,
    /// Ethash: hashes that a group of lanes has in flight. ProgPoW: copies of the table.
    pub width: u32,
    /// The shared memory that a card must offer for it to be worth trying.
    needs_kib: u32,
}

const fn variant(name: &'static str, shape: (u32, u32), width: u32, needs_kib: u32) -> Variant {
    Variant { name, block_threads: shape.0, blocks_per_sm: shape.1, width, needs_kib }
}

// In each list, the first that fits is mined with until tuning knows better.
const ETHASH: [Variant; 4] = [
    variant("flight4x6", (128, 6), 4, 227),
    variant("flight4x5", (128, 5), 4, 96),
    variant("flight4x4", (128, 4), 4, 48),
    variant("flight8x3", (128, 3), 8, 48),
];
const PROGPOW: [Variant; 5] = [
    variant("table8x640", (640, 1), 8, 188),
    variant("table4x640", (640, 1), 4, 124),
    variant("table2x640", (640, 1), 2, 92),
    variant("table1x512", (512, 1), 1, 64),
    variant("table1x256", (256, 2), 1, 40),
];

// A program that leaves registers unwritten has work that the compiler hoists out of the loop.
// Keeping its results takes more registers than each of 640 threads can have.
const SPARSE_PROGPOW: [Variant; 5] = [
    variant("table8x512", (512, 1), 8, 176),
    variant("table4x512", (512, 1), 4, 112),
    variant("table2x512", (512, 1), 2, 80),
    PROGPOW[3],
    PROGPOW[4],
];

impl Variant {
    pub fn all() -> impl Iterator<Item = Variant> {
        ETHASH
            .into_iter()
            .chain(PROGPOW)
            .chain(SPARSE_PROGPOW.into_iter().filter(|variant| !PROGPOW.contains(variant)))
    }

    /// Those for a card whose blocks may have `shared_bytes`.
    pub fn fitting(family: Family, shared_bytes: u32) -> Vec<Variant> {
        let list: &[Variant] = match family {
            Family::Ethash => &ETHASH,
            Family::ProgPow(params)
                if params.cache_ops + params.math_ops + 3 < params.registers =>
            {
                &SPARSE_PROGPOW
            }
            Family::ProgPow(_) => &PROGPOW,
        };
        list.iter().copied().filter(|variant| variant.needs_kib * 1024 <= shared_bytes).collect()
    }

    /// `forced` alone if it is one of this family's, else all that fit. Never empty.
    pub fn candidates(
        family: Family,
        shared_bytes: u32,
        forced: Option<Variant>,
    ) -> Result<Vec<Variant>, String> {
        let fitting = Variant::fitting(family, shared_bytes);
        match forced.filter(|forced| Variant::fitting(family, u32::MAX).contains(forced)) {
            Some(forced) if fitting.contains(&forced) => Ok(vec![forced]),
            Some(forced) => Err(format!(
                "variant {} needs {} KiB of shared memory and this card has {}; \
                 leave out --variant",
                forced.name,
                forced.needs_kib,
                shared_bytes / 1024
            )),
            None if fitting.is_empty() => Err("the card has too little shared memory".into()),
            None => Ok(fitting),
        }
    }
}

impl std::str::FromStr for Variant {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Variant::all().find(|variant| variant.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = Variant::all().map(|variant| variant.name).collect();
            format!("choose one of: {}", names.join(", "))
        })
    }
}
