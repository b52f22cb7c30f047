//! What the doctor has found: printed at once, and kept for the report.
//!
//! A finding goes into the report as it was printed. So whoever prints a path, or anything else
//! that could tell who the user is, must follow that with [`Finding::shared_as`].

use std::fmt::Display;

use serde::Serialize;

use crate::cli::say;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// Mining works, but could work better.
    Note,
    Fault,
}

/// One line of the doctor's, in the form that may be shared.
#[derive(Serialize)]
pub(super) struct Finding {
    level: Level,
    subject: String,
    text: String,
}

impl Finding {
    /// Puts other words into the report than were printed.
    pub fn shared_as(&mut self, text: impl Display) {
        self.text = text.to_string();
    }
}

#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, level: Level, subject: &str, text: impl Display) -> &mut Finding {
        let word = match level {
            Level::Ok => "ok",
            Level::Note => "note",
            Level::Fault => "FAULT",
        };
        say(format_args!("{word:<6}{subject:<7}{text}"));
        self.0.push_mut(Finding { level, subject: subject.into(), text: text.to_string() })
    }

    pub fn ok(&mut self, subject: &str, text: impl Display) -> &mut Finding {
        self.add(Level::Ok, subject, text)
    }

    pub fn note(&mut self, subject: &str, text: impl Display) -> &mut Finding {
        self.add(Level::Note, subject, text)
    }

    pub fn fault(&mut self, subject: &str, text: impl Display) -> &mut Finding {
        self.add(Level::Fault, subject, text)
    }

    /// Reports an error as a fault, and passes on a success.
    pub fn check<T>(&mut self, subject: &str, result: Result<T, impl Display>) -> Option<T> {
        if let Err(error) = &result {
            self.fault(subject, error);
        }
        result.ok()
    }

    pub fn faults(&self) -> usize {
        self.0.iter().filter(|finding| finding.level == Level::Fault).count()
    }

    pub fn into_shareable(self) -> Vec<Finding> {
        self.0
    }
}
