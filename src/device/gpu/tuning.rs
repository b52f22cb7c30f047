//! Which search kernels a card uses for one algorithm, and the memory of that between runs.
//!
//! A result is stored as the variant's name, filled up with spaces. It holds for one card model,
//! algorithm, compiler and kernel text, and the file's name says which.

use std::thread;
use std::time::Duration;

use super::recipes::recipe_for;
use super::tuner::VariantTuner;
use super::{CardInfo, GpuOptions, Kernel, Variant};
use crate::device::{DeviceError, Result, Storage};
use crate::pow::{Algorithm, Work};

const NAME_BYTES: usize = 32;

/// A tuner that starts from the stored result, if there is one, and stores its own.
pub(super) struct StoredTuning {
    pub algorithm: Algorithm,
    pub tuner: VariantTuner,
    label: String,
    storage: Storage,
    file: String,
}

impl StoredTuning {
    /// `code_version` is the runtime's.
    pub fn new(
        card: &CardInfo,
        algorithm: Algorithm,
        options: &GpuOptions,
        code_version: &str,
    ) -> Result<StoredTuning> {
        let label = card.label();
        let family = algorithm.row().family;
        let shared_bytes = card.limits.shared_bytes_per_block;
        let mut candidates = Variant::candidates(family, shared_bytes, options.variant)
            .map_err(DeviceError::Unusable)?;
        if let Some(forced) = options.variant
            && !candidates.contains(&forced)
        {
            tracing::warn!(
                "{label} ignores variant {}, which is not for {algorithm}; \
                 `warpick kernel -a {algorithm} --variant all` lists those that are",
                forced.name
            );
        }

        let model = card.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let file = format!("tuning-{model}-{algorithm}-{code_version}");
        if let Some(stored) = read_result(&options.storage, &file)
            && candidates.contains(&stored)
        {
            candidates = vec![stored];
        }
        let tuner = VariantTuner::new(&candidates);
        Ok(StoredTuning { algorithm, tuner, label, storage: options.storage.clone(), file })
    }

    /// The one that mining cannot do without.
    pub fn best_kernel(&self, work: &Work) -> Kernel {
        Kernel::search(work, self.tuner.best())
    }

    /// Those of the coming periods, and the challenger's.
    pub fn kernels_for_later(&self, work: &Work) -> Vec<Kernel> {
        let mut kernels = Vec::new();
        for ahead in 1..=recipe_for(&work.algorithm.row().family).periods_ahead() {
            if let Some(period) = work.period.checked_add(ahead) {
                kernels.push(self.best_kernel(&Work { period, ..*work }));
            }
        }
        if let Some(challenger) = self.tuner.challenger() {
            kernels.push(Kernel::search(work, challenger));
        }
        kernels
    }

    /// Takes a whole batch into account, and stores the result when that ends the tuning.
    pub fn record(&mut self, variant: Variant, period: u64, hashes: u32, busy: Duration) {
        let has_ended = self.tuner.record(variant, period, hashes, busy);
        if !has_ended {
            return;
        }
        let name = self.tuner.best().name;
        tracing::info!("{} is tuned for {}: {name}", self.label, self.algorithm);

        // On another thread, since a disk can be slow.
        let storage = self.storage.clone();
        let file = self.file.clone();
        let write = move || storage.write(&file, format!("{name:NAME_BYTES$}").as_bytes());
        let _ = thread::Builder::new().spawn(write);
    }
}

fn read_result(storage: &Storage, file: &str) -> Option<Variant> {
    let mut content = [0; NAME_BYTES];
    storage.read(file, &mut content).ok()?;
    let name = str::from_utf8(&content).ok()?;
    name.trim_end().parse().ok()
}
