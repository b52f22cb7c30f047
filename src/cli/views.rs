//! Starts all that shows a running farm: the history, the dashboards, the API, and the tables in the log.

use std::sync::mpsc::Sender;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Context, Failure, process};
use crate::config::{ApiArgs, Config, GpuErrorAction};
use crate::farm::Handle;
use crate::monitor::tui::Tui;
use crate::monitor::{self, Access, history, report};
use crate::stratum::Pool;
use crate::text::printable;

/// The views run until this is dropped, which also gives the terminal back.
pub(super) struct Views {
    _tui: Option<Tui>,
    _progress: Option<Sender<()>>,
    _tasks: JoinSet<()>,
}

/// The API's port, if one is wanted. It is taken first, so that a port in use costs no wait.
pub(super) async fn listen(config: &Config) -> Result<Option<TcpListener>, Failure> {
    match config.rig.api.api_bind {
        Some(bind) => process::listen(bind.address).await.map(Some),
        None => Ok(None),
    }
}

impl Views {
    pub fn start(
        context: &Context,
        config: &Config,
        listener: Option<TcpListener>,
        farm: &Handle,
    ) -> Result<Views, Failure> {
        let mut tui = None;
        let mut progress = None;
        let mut tasks = JoinSet::new();
        let restarts = config.rig.on_gpu_error == GpuErrorAction::Restart;
        let (history, recording) = history::record(farm.clone(), restarts);
        tasks.spawn(recording);

        if config.rig.tui {
            let started = Tui::start(&context.screen, farm.clone(), history.clone());
            tui = Some(started.map_err(Failure::usage)?);
        } else {
            progress = Some(report::show_progress(&context.screen, farm.clone()));
            let interval = config.rig.report_interval.0;
            if !interval.is_zero() {
                tasks.spawn(report::log_tables(farm.clone(), interval));
            }
        }

        for pool in &config.pools {
            log_pool(pool);
        }
        if let Some(listener) = listener {
            tracing::info!("dashboard and API at http://{}", listener.local_addr()?);
            tasks.spawn(monitor::serve(listener, access(&config.rig.api), farm.clone(), history));
        }
        Ok(Views { _tui: tui, _progress: progress, _tasks: tasks })
    }
}

fn log_pool(pool: &Pool) {
    let algorithm = if pool.algorithm_is_open { "ethash or kawpow" } else { pool.algorithm.name() };
    let login = printable(&pool.login_name(true));
    if login.is_empty() {
        tracing::info!("pool {} for {algorithm}", pool.url);
    } else {
        tracing::info!("pool {} for {algorithm}, as {login}", pool.url);
    }
}

fn access(args: &ApiArgs) -> Access {
    let mut hosts = args.api_hosts.as_ref().map_or(Vec::new(), |list| list.0.clone());
    if let Some(name) = sysinfo::System::host_name() {
        hosts.push(format!("{name}.local"));
        hosts.push(name);
    }
    let token = args.api_token.as_ref().map(|token| token.0.clone());
    Access {
        token: token.filter(|token| !token.is_empty()),
        read_only: args.api_bind.is_some_and(|bind| bind.read_only),
        hosts,
    }
}
