//! What `ctl` does at one rig, from its first request to the outcome.
//!
//! The status is read first, so the token goes only to what answers as warpick does. A rig says 200
//! once it has queued a request, so each errand then waits until the status shows the effect.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::client::{Client, Trouble};
use super::rig_status::{RigStatus, Text};
use crate::clock::UnixTime;
use crate::units::Lasting;

/// Stands for a pool's name, and undoes any preference.
const TOP_OF_EACH_LIST: &str = "first";
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A card can seem to mine for a moment before it finds that its new job does not fit.
const SETTLING_TIME: Duration = Duration::from_secs(1);

pub(super) enum Errand {
    Status,
    Pause { length: Option<Duration>, lasting: bool },
    Resume,
    Prefer(String),
    Reload,
    Wait,
}

/// What has come of an errand at one rig.
pub(super) struct Outcome {
    pub rig: String,
    pub is_ok: bool,
    /// What has been done, or why not.
    pub text: String,
    /// The last that it gave. With none, it has not answered.
    pub status: Option<RigStatus>,
    pub reloaded: Option<Reloaded>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Reloaded {
    #[serde(skip_serializing)]
    reloads: Option<u64>,
    changed: Vec<Text>,
    needs_restart: Vec<Text>,
}

#[derive(Deserialize)]
struct Paused {
    until: Option<UnixTime>,
}

impl Errand {
    pub fn needs_token(&self) -> bool {
        !matches!(self, Errand::Status | Errand::Wait)
    }

    pub fn usual_time_limit(&self) -> Duration {
        Duration::from_secs(match self {
            Errand::Status => 5,
            Errand::Wait => 300,
            _ => 30,
        })
    }

    /// The end of a sentence about the rigs at which it has failed.
    pub fn shortfall(&self) -> &'static str {
        match self {
            Errand::Status => "are not well",
            Errand::Wait => "do not mine for their first choice of pool",
            _ => "have not done as they were told",
        }
    }

    pub async fn carry_out(&self, client: Client) -> Outcome {
        let mut visit = Visit { client, status: None, reloaded: None };
        let result = match self {
            Errand::Status => visit.judge().await,
            Errand::Pause { length, lasting } => visit.pause(*length, *lasting).await,
            Errand::Resume => visit.resume().await,
            Errand::Prefer(pool) => visit.prefer(pool).await,
            Errand::Reload => visit.reload().await,
            Errand::Wait => visit.wait().await,
        };
        let Visit { client, status, reloaded } = visit;
        let is_ok = result.is_ok();
        let (Ok(text) | Err(text)) = result;
        Outcome { rig: client.rig.name, is_ok, text, status, reloaded }
    }
}

/// An errand that is under way. Each step gives the text of the outcome, good or bad.
struct Visit {
    client: Client,
    status: Option<RigStatus>,
    reloaded: Option<Reloaded>,
}

impl Visit {
    async fn read_status(&mut self) -> Result<&RigStatus, String> {
        let status = self.client.status().await.map_err(|trouble| trouble.to_string())?;
        Ok(self.status.insert(status))
    }

    async fn post<T: DeserializeOwned>(&self, path: &str) -> Result<T, String> {
        self.client.post(path).await.map_err(|trouble| trouble.to_string())
    }

    /// Reads the status until `check` passes. At the deadline, it fails with the last reason.
    async fn until(
        &mut self,
        check: impl Fn(&RigStatus) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut reason = Trouble::TooLate.to_string();
        while Instant::now() < self.client.deadline {
            match self.client.status().await {
                Ok(status) => match check(self.status.insert(status)) {
                    Ok(()) => return Ok(()),
                    Err(shortfall) => reason = shortfall,
                },
                Err(Trouble::TooLate) => break,
                // A rig that is being started again does not answer for a moment.
                Err(trouble) => reason = trouble.to_string(),
            }
            sleep(POLL_INTERVAL).await;
        }
        Err(reason)
    }

    /// The same, for a request that has no better reason than that it is still on its way.
    async fn until_shown(&mut self, is_done: impl Fn(&RigStatus) -> bool) -> Result<(), String> {
        self.until(|status| if is_done(status) { Ok(()) } else { Err(not_yet(status)) }).await
    }

    async fn judge(&mut self) -> Result<String, String> {
        let status = self.read_status().await?;
        let summary = status.health.summary.to_string();
        if status.is_well() { Ok(summary) } else { Err(summary) }
    }

    async fn pause(&mut self, length: Option<Duration>, lasting: bool) -> Result<String, String> {
        let is_of_earlier_release = self.read_status().await?.reloads.is_none();
        if is_of_earlier_release && (lasting || length.is_some()) {
            return Err("its warpick knows no timed or lasting pause; upgrade it".into());
        }
        let seconds = length.map(|length| length.as_secs_f64().ceil());
        let end = seconds.map(|seconds| format!("&seconds={seconds}")).unwrap_or_default();
        let Paused { until } = self.post(&format!("/api/pause?lasting={lasting}{end}")).await?;

        let check = |status: &RigStatus| {
            let pause = status.pause.unwrap_or_default();
            let is_paused = status.devices.iter().all(|card| card.paused_by_user);
            if !is_paused || pause.until != until {
                return Err(not_yet(status));
            }
            if lasting && !pause.lasting {
                return Err(
                    "it is paused, but has not stored that for a reboot; see its log".into()
                );
            }
            Ok(())
        };
        self.until(check).await?;
        let how_long = seconds.map(|seconds| format!(" for {}", Lasting(seconds)));
        let through = if lasting { ", through any reboot" } else { "" };
        Ok(format!("paused{}{through}", how_long.unwrap_or_default()))
    }

    async fn resume(&mut self) -> Result<String, String> {
        self.read_status().await?;
        self.post::<IgnoredAny>("/api/resume").await?;
        let is_done = |status: &RigStatus| {
            status.pause.is_none() && status.devices.iter().all(|card| !card.paused_by_user)
        };
        self.until_shown(is_done).await?;
        Ok("resumed".into())
    }

    /// A name may stand for one pool in each group.
    async fn prefer(&mut self, name: &str) -> Result<String, String> {
        let pools = &self.read_status().await?.pools;
        let is_named = |place: &usize| {
            name == TOP_OF_EACH_LIST || name.parse() == Ok(*place) || pools[*place].is_called(name)
        };
        let mut places: Vec<_> = (0..pools.len()).filter(is_named).collect();
        places.dedup_by_key(|place| &pools[*place].group);
        let chosen: Vec<_> =
            places.iter().map(|place| (*place, pools[*place].url.clone())).collect();
        if chosen.is_empty() {
            let urls: Vec<_> = pools.iter().map(|pool| &pool.url).collect();
            return Err(format!("it has no such pool; it has {}", joined(urls, ", ")));
        }

        for (place, url) in &chosen {
            let url = utf8_percent_encode(&url.0, NON_ALPHANUMERIC);
            self.post::<IgnoredAny>(&format!("/api/pools/{place}/prefer?expect={url}")).await?;
        }
        let is_done = |status: &RigStatus| {
            places
                .iter()
                .all(|place| status.pools.get(*place).is_some_and(|pool| pool.first_choice))
        };
        self.until_shown(is_done).await?;
        Ok(format!("prefers {}", joined(chosen.iter().map(|(_, url)| url), ", ")))
    }

    async fn reload(&mut self) -> Result<String, String> {
        self.read_status().await?;
        let reloaded: Reloaded = self.post("/api/reload").await?;
        self.reloaded = Some(reloaded.clone());
        let is_done = |status: &RigStatus| status.reloads >= reloaded.reloads;
        self.until_shown(is_done).await?;

        let mut news = reloaded.changed;
        let in_vain = reloaded.needs_restart.iter();
        news.extend(in_vain.map(|key| Text(format!("the change to {key} needs a restart"))));
        Ok(if news.is_empty() { "nothing has changed".into() } else { joined(&news, "; ") })
    }

    async fn wait(&mut self) -> Result<String, String> {
        self.until(RigStatus::check_first_choices).await?;
        if Instant::now() + 2 * SETTLING_TIME < self.client.deadline {
            sleep(SETTLING_TIME).await;
            self.until(RigStatus::check_first_choices).await?;
        }
        let pools = self.status.iter().flat_map(|status| &status.pools);
        let urls = pools.filter(|pool| pool.first_choice).map(|pool| &pool.url);
        Ok(format!("mines for {}", joined(urls, ", ")))
    }
}

fn not_yet(status: &RigStatus) -> String {
    format!("it has been told, but does not show that yet. Its health: {}", status.health.summary)
}

fn joined<'a>(texts: impl IntoIterator<Item = &'a Text>, separator: &str) -> String {
    Vec::from_iter(texts.into_iter().map(|text| text.0.as_str())).join(separator)
}
