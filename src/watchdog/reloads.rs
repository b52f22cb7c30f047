//! The parent's part in a reload: it offers the new files to the child, and waits for its answer.
//!
//! Only the child can tell whether the settings suit the cards. So the files that later children
//! start with are replaced only once a child has taken the new ones up.

use tokio::sync::{mpsc, oneshot};

use crate::config::Files;

/// `Err` has the reason why nothing has changed.
type Answer = Result<(), String>;

struct Offer {
    files: Files,
    reply: oneshot::Sender<Answer>,
}

/// The way to give a running watchdog new files.
pub(crate) struct ReloadHandle(mpsc::Sender<Offer>);

impl ReloadHandle {
    /// Waits until a child has answered, or has ended without an answer.
    pub async fn offer(&self, files: Files) -> Answer {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Offer { files, reply }).await;
        answer.await.unwrap_or_else(|_| Err("the miner process ended meanwhile; try again".into()))
    }
}

/// The files of the configuration in force, and those on offer.
pub(super) struct Reloads {
    pub files: Files,
    sender: mpsc::Sender<Offer>,
    offers: mpsc::Receiver<Offer>,
    /// The one that the child has been sent.
    unanswered: Option<Offer>,
}

impl Reloads {
    pub fn new(files: Files) -> Reloads {
        let (sender, offers) = mpsc::channel(1);
        Reloads { files, sender, offers, unanswered: None }
    }

    pub fn handle(&self) -> ReloadHandle {
        ReloadHandle(self.sender.clone())
    }

    /// Waits for files to send to the child. Nothing is lost if the wait is cancelled.
    pub async fn next_offer(&mut self) -> Option<Files> {
        if self.unanswered.is_some() {
            return None;
        }
        let offer = self.offers.recv().await?;
        Some(self.unanswered.insert(offer).files.clone())
    }

    pub fn on_answer(&mut self, answer: Answer) {
        let Some(offer) = self.unanswered.take() else { return };
        if answer.is_ok() {
            self.files = offer.files;
        }
        let _ = offer.reply.send(answer);
    }

    pub fn on_child_ended(&mut self) {
        self.unanswered = None;
    }
}
