//! What the HTTP API and ethminer's API share: the farm, and the rules on who may control it.
//!
//! Every request for control goes through [`Api::authorize`], so both protocols grant the same.

use ring::digest::{SHA256, digest};
use tokio::sync::{mpsc, oneshot};

use super::history::SharedHistory;
use crate::device::DeviceId;
use crate::farm::{Control, Handle, Pause, Status};
use crate::stratum::Secret;

/// Asks for the config file to be read again. It is only the way back for the answer, so it can
/// carry no setting. `Err` has the reason why nothing has changed.
pub(crate) type ReloadRequest = oneshot::Sender<Result<Reloaded, String>>;

/// What a reload has done, in words.
pub(crate) struct Reloaded {
    /// What the status has as `reloads`, once the miner has taken this one up.
    pub reloads: u64,
    pub changed: Vec<String>,
    pub needs_restart: Vec<String>,
}

/// Who may do what. The default lets nobody control the miner.
#[derive(Clone, Default)]
pub(crate) struct Access {
    /// Control is for those who know this.
    pub token: Option<Secret>,
    /// No control, even with the token.
    pub read_only: bool,
    /// Names that may stand in `Host`, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
    /// Where those who may control the miner ask for a reload.
    pub reloads: Option<mpsc::Sender<ReloadRequest>>,
}

/// The state that all connections share. Only `reload` waits.
pub(super) struct Api {
    pub access: Access,
    pub farm: Handle,
    pub history: SharedHistory,
    /// Whether the port is bound to a loopback address.
    pub is_on_loopback: bool,
}

/// A request for control. A device or a pool is named by its place in the status.
#[derive(Clone, Copy)]
pub(super) enum Asked {
    /// One device, or all.
    Pause(Option<usize>, Pause),
    Resume(Option<usize>),
    PreferPool(usize),
}

/// Why a request for control was not passed on. The text is for the client.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Denied {
    #[error("this API is read-only; control needs the miner started with --api-token")]
    NoToken,
    #[error("this API is read-only; control needs the miner started with no minus before the port")]
    ReadOnly,
    #[error("the token is missing or wrong")]
    WrongToken,
    #[error("there is no such device or pool")]
    NotFound,
    #[error("another device or pool is now at that place; read the status again")]
    Replaced,
    #[error("the miner is busy or stopping; try again")]
    Busy,
    #[error("{0}")]
    BadConfig(String),
}

impl Api {
    /// Always false for a miner that has no token.
    pub fn is_token(&self, offered: &str) -> bool {
        let Some(token) = &self.access.token else { return false };
        // Digests are compared, so the time taken says nothing about the token.
        let expected = digest(&SHA256, token.expose().as_bytes());
        let offered = digest(&SHA256, offered.as_bytes());
        expected.as_ref() == offered.as_ref()
    }

    /// Whether a client that knows the token may control the miner.
    pub fn allows_control(&self) -> bool {
        self.access.token.is_some() && !self.access.read_only
    }

    /// Passes the request to the farm. `has_token` is what [`Api::is_token`] said of the client's.
    /// `expected` is the label or URL that the client believes to be at the place which it names.
    pub fn control(
        &self,
        has_token: bool,
        asked: Asked,
        expected: Option<&str>,
    ) -> Result<(), Denied> {
        self.authorize(has_token)?;
        let control = resolve(&self.farm.snapshot(), asked, expected)?;
        self.farm.controls.try_send(control).map_err(|_| Denied::Busy)
    }

    /// Has the config file read again, and waits for the outcome.
    pub async fn reload(&self, has_token: bool) -> Result<Reloaded, Denied> {
        self.authorize(has_token)?;
        let (request, answer) = oneshot::channel();
        let reloads = self.access.reloads.as_ref().ok_or(Denied::Busy)?;
        reloads.try_send(request).map_err(|_| Denied::Busy)?;
        answer.await.map_err(|_| Denied::Busy)?.map_err(Denied::BadConfig)
    }

    pub fn authorize(&self, has_token: bool) -> Result<(), Denied> {
        if self.access.read_only {
            return Err(Denied::ReadOnly);
        }
        if self.access.token.is_none() {
            return Err(Denied::NoToken);
        }
        if !has_token {
            return Err(Denied::WrongToken);
        }
        Ok(())
    }
}

/// A client names a device by its place. From here on, it goes by its identity.
fn resolve(status: &Status, asked: Asked, expected: Option<&str>) -> Result<Control, Denied> {
    let check = |name: &str| match expected {
        Some(expected) if expected != name => Err(Denied::Replaced),
        _ => Ok(()),
    };
    let device_at = |place: usize| -> Result<DeviceId, Denied> {
        let device = &status.devices.get(place).ok_or(Denied::NotFound)?.identity;
        check(&device.label)?;
        Ok(device.id.clone())
    };
    match asked {
        Asked::Pause(place, pause) => Ok(Control::Pause(place.map(device_at).transpose()?, pause)),
        Asked::Resume(place) => Ok(Control::Resume(place.map(device_at).transpose()?)),
        Asked::PreferPool(place) => {
            check(&status.pools.get(place).ok_or(Denied::NotFound)?.url)?;
            Ok(Control::PreferPool(place))
        }
    }
}
