//! The flags that several commands share.

use clap::Args;

use super::Failure;
use crate::pow::{Algorithm, Hash256, Work};

/// An algorithm and a height, for the commands that work on one block.
#[derive(Args, Clone, Debug)]
pub(super) struct Block {
    /// The algorithm; `warpick algorithms` lists them
    #[arg(short, long, alias = "algorithm", required_unless_present = "coin")]
    algo: Option<Algorithm>,
    /// Choose the algorithm by the coin's ticker
    #[arg(long, value_name = "TICKER", value_parser = Algorithm::for_coin, conflicts_with = "algo")]
    coin: Option<Algorithm>,
    /// Use the rules of the coin's test network
    #[arg(long)]
    testnet: bool,
    /// The block height [default: about where the chain stands]
    #[arg(long)]
    height: Option<u64>,
}

impl Block {
    pub fn algorithm(&self) -> Algorithm {
        let algorithm = self.algo.or(self.coin).expect("clap requires one of the two");
        if self.testnet { algorithm.on_testnet() } else { algorithm }
    }

    pub fn height(&self) -> u64 {
        self.height.unwrap_or(self.algorithm().row().typical_height)
    }

    pub fn work(&self, header: Hash256) -> Result<Work, Failure> {
        Ok(Work::new(self.algorithm(), self.height(), header)?)
    }
}
