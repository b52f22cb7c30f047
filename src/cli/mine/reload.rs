//! Reads the config file again when the user asks: by SIGUSR1, through the API, or by saving it.
//!
//! This runs in the process that the user started, the only one that reads the file. A reload is
//! whole or not at all: after any error, the configuration in force stays as it was. One that
//! fails only for the moment, as on a full disk, is tried again until a later one replaces it.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::Receiver;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::config::{Changes, Config, read_small_file};
use crate::monitor::{ReloadRequest, Reloaded};
use crate::process::{self, signals};
use crate::rig::{NotReloaded, device_names};
use crate::watchdog::SharedRig;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// Serves requests for ever.
pub(super) async fn serve<Never>(
    first: &Config,
    requests: &mut Receiver<ReloadRequest>,
    rig: &SharedRig,
) -> Never {
    let mut config = Arc::new(first.clone());
    let mut watch = first.rig.watch_config.then(|| FileWatch::new(&first.paths()));
    // What was last read, if it came at a bad moment.
    let mut put_off: Option<Config> = None;
    loop {
        let (request, read) = tokio::select! {
            () = signals::reload_asked() => (None, None),
            Some(request) = requests.recv() => (Some(request), None),
            () = saved(&mut watch, put_off.as_ref().unwrap_or(&*config)) => (None, None),
            () = sleep(RETRY_INTERVAL), if put_off.is_some() => (None, put_off.take()),
        };
        let is_retry = read.is_some();
        let read = match read {
            Some(new) => Ok(new),
            None => read_again(&config).await,
        };

        put_off = None;
        let outcome = match read {
            Ok(new) => match rig.reload(&new).await {
                Ok(reloads) => Ok((reloads, take_up(new, &mut config, first))),
                Err(NotReloaded { reason, may_pass: true }) => {
                    put_off = Some(new);
                    Err(format!("{reason}. It is tried again until it works"))
                }
                Err(NotReloaded { reason, may_pass: false }) => Err(reason),
            },
            Err(reason) => Err(reason),
        };
        match &outcome {
            Ok((_, changes)) => log(changes, &config),
            Err(_) if is_retry && put_off.is_some() => {}
            Err(error) => tracing::error!("nothing is reloaded, and mining goes on: {error}"),
        }
        if let Some(request) = request {
            let answer = |(reloads, Changes { changed, needs_restart })| Reloaded {
                reloads,
                changed,
                needs_restart,
            };
            let _ = request.send(outcome.map(answer));
        }
    }
}

/// A disk can be slow, and the pools and the views must not wait for it.
async fn read_again(config: &Arc<Config>) -> Result<Config, String> {
    let in_force = config.clone();
    process::blocking(move || in_force.read_again()).await.map_err(|error| error.0)
}

/// Makes `new` the configuration in force. The devices in use stay those of the `first`.
fn take_up(new: Config, config: &mut Arc<Config>, first: &Config) -> Changes {
    let mut changes = new.changes_since(config);
    // Groups can name other cards than they did, with no change to the key itself.
    let devices = "devices".to_owned();
    if device_names(&new) != device_names(first) && !changes.needs_restart.contains(&devices) {
        changes.needs_restart.push(devices);
    }
    *config = Arc::new(new);
    changes
}

fn log(changes: &Changes, config: &Config) {
    if changes.changed.is_empty() && changes.needs_restart.is_empty() {
        tracing::info!("reloaded: nothing has changed");
    }
    for change in &changes.changed {
        tracing::info!("reloaded: {change}");
    }
    for key in &changes.needs_restart {
        tracing::warn!("reloaded: the change to {key} needs a restart");
    }
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
}

/// Looks at the files' content, which works whatever saves it and on any file system.
struct FileWatch {
    paths: Vec<PathBuf>,
    /// At the last look. `None` is a file that cannot be read.
    contents: Vec<Option<Vec<u8>>>,
    is_reported: bool,
}

impl FileWatch {
    fn new(paths: &[&Path]) -> FileWatch {
        FileWatch {
            paths: paths.iter().map(PathBuf::from).collect(),
            contents: Vec::new(),
            is_reported: false,
        }
    }

    /// Returns true, once, for a content that has stayed the same since the last look. One that is
    /// still being written has not.
    async fn has_settled(&mut self) -> bool {
        let paths = self.paths.clone();
        let read_all = move || paths.iter().map(|path| read_small_file(path).ok()).collect();
        let contents: Vec<_> = spawn_blocking(read_all).await.unwrap_or_default();
        if contents != self.contents {
            self.contents = contents;
            self.is_reported = false;
            return false;
        }
        let is_news = !self.is_reported;
        self.is_reported = true;
        is_news
    }
}

/// Waits until a file has been saved with another content than `config` was read from.
async fn saved(watch: &mut Option<FileWatch>, config: &Config) {
    let Some(watch) = watch else { return pending().await };
    loop {
        sleep(WATCH_INTERVAL).await;
        let has_settled = watch.has_settled().await;
        let in_force = watch.paths.iter().map(|path| config.files.content(path));
        if has_settled && in_force.ne(watch.contents.iter().map(Option::as_deref)) {
            return;
        }
    }
}
