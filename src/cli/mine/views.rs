//! Starts all that shows a running farm: the dashboards, the API, and the tables in the log.

use std::sync::mpsc::Sender;

use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::cli::Context;
use crate::config::{ApiArgs, Config};
use crate::failure::Failure;
use crate::farm::Handle;
use crate::monitor::history::SharedHistory;
use crate::monitor::tui::Tui;
use crate::monitor::{self, Access, ReloadRequest, report};
use crate::process;
use crate::stratum::Pool;
use crate::text::printable;

const RELOAD_QUEUE: usize = 8;

/// The views run until this is dropped, which also gives the terminal back.
pub(super) struct Views {
    /// The API's.
    pub reload_requests: mpsc::Receiver<ReloadRequest>,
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
        history: SharedHistory,
    ) -> Result<Views, Failure> {
        let mut tui = None;
        let mut progress = None;
        let mut tasks = JoinSet::new();
        tasks.spawn(report::log_problems(farm.clone()));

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

        for group in &config.groups {
            let prefix = if config.groups.len() > 1 {
                format!("group {}: ", group.name)
            } else {
                String::new()
            };
            config.pools_of(group).iter().for_each(|pool| log_pool(&prefix, pool));
        }
        let (reloads, reload_requests) = mpsc::channel(RELOAD_QUEUE);
        if let Some(listener) = listener {
            tracing::info!("dashboard and API at http://{}", listener.local_addr()?);
            let access = access(&config.rig.api, reloads);
            tasks.spawn(monitor::serve(listener, access, farm.clone(), history));
        }
        Ok(Views { reload_requests, _tui: tui, _progress: progress, _tasks: tasks })
    }
}

fn log_pool(prefix: &str, pool: &Pool) {
    let algorithm = pool.describe_algorithm();
    let login = printable(&pool.login_name());
    if login.is_empty() {
        tracing::info!("{prefix}pool {} for {algorithm}", pool.url);
    } else {
        tracing::info!("{prefix}pool {} for {algorithm}, as {login}", pool.url);
    }
}

fn access(args: &ApiArgs, reloads: mpsc::Sender<ReloadRequest>) -> Access {
    let mut hosts = args.api_hosts.as_ref().map_or(Vec::new(), |list| list.0.clone());
    if let Some(name) = sysinfo::System::host_name() {
        hosts.push(format!("{name}.local"));
        hosts.push(name);
    }
    Access {
        token: args.api_token.clone().filter(|token| !token.is_empty()),
        read_only: args.api_bind.is_some_and(|bind| bind.read_only),
        hosts,
        reloads: Some(reloads),
    }
}
