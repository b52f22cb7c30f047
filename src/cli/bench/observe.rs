//! Waiting for a farm's snapshots to show something.

use std::sync::Arc;
use std::time::Instant;

use crate::cli::{Exit, Failure};
use crate::farm::{DeviceStatus, Handle, Progress, Status};

/// Waits until every device satisfies `condition`. A device in trouble ends the benchmark.
pub(super) async fn until_all(
    farm: &Handle,
    condition: impl Fn(&DeviceStatus) -> bool,
) -> Result<Arc<Status>, Failure> {
    let trouble = |status: &Status| {
        status
            .devices
            .iter()
            .find_map(|d| Some(Failure::of_device(&d.identity.label, d.state.error()?.clone())))
    };
    let mut snapshots = farm.status.clone();
    let reached = snapshots
        .wait_for(|status| trouble(status).is_some() || status.devices.iter().all(&condition));
    let status = reached.await.map_err(|error| Failure::new(Exit::Other, error))?.clone();
    trouble(&status).map_or(Ok(status), Err)
}

/// Each device's first exact count after `moment`.
pub(super) async fn progress_after(
    farm: &Handle,
    moment: Instant,
) -> Result<Vec<Progress>, Failure> {
    let status =
        until_all(farm, |device| device.progress.is_some_and(|progress| progress.at >= moment))
            .await?;
    Ok(status.devices.iter().filter_map(|device| device.progress).collect())
}

pub(super) fn rates(from: &[Progress], to: &[Progress]) -> Vec<f64> {
    from.iter().zip(to).map(|(from, to)| to.rate_since(*from).unwrap_or(0.0)).collect()
}
