//! The rig, as a reload and the watchdog share it. They take turns, and neither holds up the
//! other's loop.
//!
//! A reload is checked and put into force here, whether or not there is a miner at that moment. The
//! one that runs is then told of it, and any later one starts with it.

use std::rc::Rc;

use tokio::sync::{Mutex, watch};

use super::protocol::Orders;
use crate::config::{Config, Files, Price};
use crate::failure::Failure;
use crate::rig::{FoundCards, Lineup, NotReloaded, Rig, Wishes};

pub(crate) struct SharedRig {
    rig: Mutex<Rig>,
    pub(super) in_force: watch::Sender<InForce>,
}

/// The last configuration that has worked.
#[derive(Clone)]
pub(super) struct InForce {
    pub generation: u64,
    pub files: Files,
    pub price: Option<Price>,
    /// `None` until a miner has found the cards.
    pub lineup: Option<Rc<Lineup>>,
}

impl SharedRig {
    /// `config` is the one that `rig` was made from.
    pub fn new(rig: Rig, config: &Config) -> Rc<SharedRig> {
        let in_force = watch::Sender::new(InForce::new(0, config, None));
        Rc::new(SharedRig { rig: Mutex::new(rig), in_force })
    }

    /// Returns the new generation. A reload that comes before the cards are known waits for them.
    pub async fn reload(&self, config: &Config) -> Result<u64, NotReloaded> {
        let _ = self.in_force.subscribe().wait_for(|in_force| in_force.lineup.is_some()).await;
        let mut rig = self.rig.lock().await;
        let lineup = Some(rig.reload(Wishes::of(config)).await?);
        let generation = self.in_force.borrow().generation + 1;
        self.in_force.send_replace(InForce::new(generation, config, lineup));
        Ok(generation)
    }

    pub(super) async fn take_in(&self, found: FoundCards) -> Result<Rc<Lineup>, Failure> {
        let mut rig = self.rig.lock().await;
        let lineup = rig.take_in(found).await?;
        self.in_force.send_modify(|in_force| in_force.lineup = Some(lineup.clone()));
        Ok(lineup)
    }
}

impl InForce {
    fn new(generation: u64, config: &Config, lineup: Option<Rc<Lineup>>) -> InForce {
        let price = config.rig.energy.power_price;
        InForce { generation, files: config.files.clone(), price, lineup }
    }

    pub fn orders(&self) -> Orders {
        let devices = self.lineup.as_ref().map_or(Vec::new(), |lineup| lineup.orders());
        Orders { generation: self.generation, files: self.files.clone(), devices }
    }
}
