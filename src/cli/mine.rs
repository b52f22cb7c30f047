//! `warpick mine`

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::process;
use super::signals::Interrupt;
use super::{Context, Exit, Failure, rig, say};
use crate::config::{ApiArgs, Config, GpuErrorAction};
use crate::device::DeviceError;
use crate::farm::{Handle, OnGpuError, Policy, Status, StopReason};
use crate::monitor::tui::Tui;
use crate::monitor::{self, Access, report};
use crate::stratum::{Client, GiveUp, Network};
use crate::text::printable;

/// Each restart in a row doubles how long the program must have run before the next.
const FIRST_RESTART_WAIT: Duration = Duration::from_secs(5);
const LONGEST_RESTART_WAIT: Duration = Duration::from_secs(3600);

pub(super) fn run(context: &Context, config: Config, is_dry_run: bool) -> Result<(), Failure> {
    if is_dry_run {
        say(config.shown.trim_end());
        return Ok(());
    }
    process::block_on(async |interrupt| {
        mine(context, &config, interrupt, async |_| std::future::pending().await).await.map(drop)
    })
}

/// Mines until the user interrupts, `watch` returns, or something fails.
pub(super) async fn mine(
    context: &Context,
    config: &Config,
    interrupt: Interrupt,
    watch: impl AsyncFnOnce(Handle),
) -> Result<Arc<Status>, Failure> {
    let listener = match config.rig.api.api_bind {
        Some(bind) => Some(process::listen(bind.address).await?),
        None => None,
    };
    let restarts = process::restarts();
    let on_gpu_error = match config.rig.on_gpu_error {
        GpuErrorAction::Restart if restarts > 0 => OnGpuError::EndAfter(
            (FIRST_RESTART_WAIT * (1 << restarts.min(16))).min(LONGEST_RESTART_WAIT),
        ),
        GpuErrorAction::Restart | GpuErrorAction::Exit => OnGpuError::EndAfter(Duration::ZERO),
        GpuErrorAction::Continue => OnGpuError::SetAside,
    };
    let mut options = config.client_options();
    if restarts > 0 && options.give_up == GiveUp::IfRefused {
        // The login worked before the restart.
        options.give_up = GiveUp::Never;
    }
    let client = Client::start_with(config.pools.clone(), options, Arc::new(Network));
    let policy = Policy { on_gpu_error, ..Policy::default() };
    let farm =
        rig::start(&config.rig.devices, &config.gpus, (&config.pools, client), policy, &interrupt);
    let Some((supervisor, handle)) = farm.await? else { return Ok(Arc::default()) };

    let tui = config
        .rig
        .tui
        .then(|| Tui::start(&context.screen, handle.clone()))
        .transpose()
        .map_err(Failure::usage)?;
    let progress = tui.is_none().then(|| report::show_progress(&context.screen, handle.clone()));
    for pool in &config.pools {
        let algorithm =
            if pool.algorithm_is_open { "ethash or kawpow" } else { pool.algorithm.name() };
        let login = Some(pool.login_name(true)).filter(|login| !login.is_empty());
        let login = login.map_or(String::new(), |login| format!(", as {}", printable(&login)));
        tracing::info!("pool {} for {algorithm}{login}", pool.url);
    }
    let mut views = JoinSet::new();
    if let Some(listener) = listener {
        tracing::info!("dashboard and API at http://{}", listener.local_addr()?);
        views.spawn(monitor::serve(listener, access(&config.rig.api), handle.clone()));
    }
    if let Some(interval) =
        Some(config.rig.report_interval.0).filter(|time| tui.is_none() && !time.is_zero())
    {
        views.spawn(report::log_tables(handle.clone(), interval));
    }

    let ending = rig::run_until(supervisor, &handle, interrupt, watch(handle.clone())).await.0;
    drop((tui, progress));
    let status = handle.snapshot();
    if ending == StopReason::Stopped || status.shares.found > 0 {
        report::log_summary(&status);
    }
    match ending {
        StopReason::Device(label, DeviceError::NeedsRestart(cause))
            if config.rig.on_gpu_error == GpuErrorAction::Restart =>
        {
            let in_a_row =
                if context.started.elapsed() > 2 * LONGEST_RESTART_WAIT { 1 } else { restarts + 1 };
            Err(Failure::new(
                Exit::Restart(in_a_row),
                format!("{label}: {cause}; warpick restarts itself"),
            ))
        }
        ending => Failure::unless_stopped(ending).map(|()| status),
    }
}

fn access(args: &ApiArgs) -> Access {
    let own_names =
        sysinfo::System::host_name().into_iter().flat_map(|name| [format!("{name}.local"), name]);
    Access {
        token: args.api_token.clone().map(|token| token.0).filter(|token| !token.is_empty()),
        read_only: args.api_bind.is_some_and(|bind| bind.read_only),
        hosts: args.api_hosts.iter().flat_map(|list| list.0.clone()).chain(own_names).collect(),
    }
}
