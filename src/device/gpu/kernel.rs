//! Which kernels there are, and what a runtime must know to build one.
//!
//! No kernel depends on the epoch: sizes are parameters. So a new epoch never costs a compile.

use super::Variant;
use super::recipes::recipe_for;
use crate::pow::{Family, ProgPow, Work};

/// The shape of the two kernels that have no variants.
const PLAIN_BLOCK_THREADS: u32 = 128;
const PLAIN_BLOCKS_PER_SM: u32 = 4;

/// Names a kernel. Two that are equal have the same code, so it serves as the key of a compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernel {
    /// Builds or checks a slice of a DAG.
    Dag,
    /// Only reads random DAG rows, to show what the memory allows.
    Ceiling,
    Search {
        family: Family,
        variant: Variant,
        period: u64,
    },
}

/// A kernel as data. Each runtime prints it in its own language.
#[derive(Clone, Debug)]
pub(crate) struct KernelSpec {
    /// Its file in `kernels/`, without the extension.
    pub file: &'static str,
    /// Its entry point.
    pub name: &'static str,
    pub block_threads: u32,
    /// The blocks that must fit on a multiprocessor. This caps the registers.
    pub blocks_per_sm: u32,
    /// Shared memory that each block is given at the launch, beside what the source declares.
    pub dynamic_shared_bytes: u32,
    /// What the source expects to be defined, beside the block's shape.
    pub constants: Vec<(&'static str, Constant)>,
    /// The ProgPoW program that it runs: the algorithm's parameters and the period.
    pub program: Option<(ProgPow, u64)>,
}

/// The value of a compile-time constant.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Constant {
    Word(u32),
    Words(&'static [u32]),
}

impl Kernel {
    pub fn search(work: &Work, variant: Variant) -> Kernel {
        Kernel::Search { family: work.algorithm.row().family, variant, period: work.period }
    }

    pub fn variant(self) -> Option<Variant> {
        match self {
            Kernel::Dag | Kernel::Ceiling => None,
            Kernel::Search { variant, .. } => Some(variant),
        }
    }

    pub fn spec(self) -> KernelSpec {
        match self {
            Kernel::Dag => plain_spec("dag"),
            Kernel::Ceiling => plain_spec("ceiling"),
            Kernel::Search { family, variant, period } => {
                recipe_for(&family).search_kernel(variant, period)
            }
        }
    }
}

fn plain_spec(name: &'static str) -> KernelSpec {
    KernelSpec {
        file: name,
        name,
        block_threads: PLAIN_BLOCK_THREADS,
        blocks_per_sm: PLAIN_BLOCKS_PER_SM,
        dynamic_shared_bytes: 0,
        constants: Vec::new(),
        program: None,
    }
}
