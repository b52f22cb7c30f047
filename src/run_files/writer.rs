//! Keeps one of a run's files up to date, so that nothing waits for a disk that is slow or full.
//!
//! Only the newest content counts. A write that fails is tried again until it works.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{RunFile, RunFiles};
use crate::process;

const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// How long a stop waits for the last write. A rig's USB stick can take a second.
const LAST_WRITE_TIME_LIMIT: Duration = Duration::from_secs(3);

pub(crate) struct Writer<T> {
    wanted: watch::Sender<Option<Arc<T>>>,
    stored: watch::Receiver<Option<Arc<T>>>,
    task: JoinHandle<()>,
}

impl<T: RunFile> Writer<T> {
    /// `stored` is what the file has now.
    pub fn start(files: RunFiles, stored: Option<T>) -> Writer<T> {
        let (wanted, wishes) = watch::channel(None);
        let (reports, stored) = watch::channel(stored.map(Arc::new));
        Writer { wanted, stored, task: tokio::spawn(keep_writing(files, wishes, reports)) }
    }

    pub fn store(&self, content: T) {
        self.wanted.send_replace(Some(Arc::new(content)));
    }

    /// What is known to be on the disk.
    pub fn stored(&self) -> Option<Arc<T>> {
        self.stored.borrow().clone()
    }

    /// Waits a moment for what has not been written yet.
    pub async fn finish(self) {
        drop(self.wanted);
        let _ = timeout(LAST_WRITE_TIME_LIMIT, self.task).await;
    }
}

async fn keep_writing<T: RunFile>(
    files: RunFiles,
    mut wishes: watch::Receiver<Option<Arc<T>>>,
    reports: watch::Sender<Option<Arc<T>>>,
) {
    let mut has_failed = false;
    let mut is_last_try = false;
    while !is_last_try {
        if has_failed {
            is_last_try = matches!(timeout(RETRY_INTERVAL, wishes.changed()).await, Ok(Err(_)));
        } else if wishes.changed().await.is_err() {
            return;
        }
        let Some(content) = wishes.borrow_and_update().clone() else { continue };

        let own_files = files.clone();
        let own_content = content.clone();
        let outcome = process::blocking(move || own_files.write(&*own_content)).await;
        match &outcome {
            Ok(()) => drop(reports.send_replace(Some(content))),
            Err(_) if has_failed => {}
            Err(error) => {
                let place = files.folder.describe(error);
                tracing::warn!("mining goes on, but {}.json cannot be stored in {place}", T::NAME);
            }
        }
        has_failed = outcome.is_err();
    }
}
