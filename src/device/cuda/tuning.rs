//! Which search kernels a card uses for one algorithm, and the memory of that between runs.

use std::thread;
use std::time::Duration;

use super::tuner::VariantTuner;
use super::{CardInfo, Kernel, Variant, Version, source};
use crate::device::{DeviceError, Storage};
use crate::pow::{Algorithm, Family, Work};

const NAME_BYTES: usize = 32;

pub(super) struct StoredTuning {
    pub algorithm: Algorithm,
    pub tuner: VariantTuner,
    label: String,
    storage: Storage,
    /// A result holds for one card model, algorithm, compiler and kernel text.
    file: String,
}

impl StoredTuning {
    pub fn new(
        card: &CardInfo,
        algorithm: Algorithm,
        forced: Option<Variant>,
        nvrtc: Version,
        storage: &Storage,
    ) -> Result<StoredTuning, DeviceError> {
        let (family, label) = (algorithm.row().family, card.label());
        let mut candidates = Variant::candidates(family, card.shared_bytes_per_block, forced)
            .map_err(DeviceError::Unusable)?;
        if let Some(Variant { name, .. }) = forced.filter(|forced| !candidates.contains(forced)) {
            tracing::warn!(
                "{label} ignores variant {name}, which is not for {algorithm}; \
                 `warpick kernel -a {algorithm} --variant all` lists those that are"
            );
        }
        let model = card.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let file = format!("tuning-{model}-{algorithm}-{nvrtc}-{:08x}", source::fingerprint());
        if let Some(known) = recall(storage, &file).filter(|known| candidates.contains(known)) {
            candidates = vec![known];
        }
        let tuner = VariantTuner::new(&candidates);
        Ok(StoredTuning { algorithm, tuner, label, storage: storage.clone(), file })
    }

    /// The one that mining cannot do without.
    pub fn best_kernel(&self, work: &Work) -> Kernel {
        Kernel::search(work, self.tuner.best())
    }

    /// Those of the coming periods, and the challenger's.
    pub fn kernels_for_later(&self, work: &Work) -> impl Iterator<Item = Kernel> {
        let ahead = match work.algorithm.row().family {
            Family::Ethash => 0,
            // Where each block has its own program, two blocks can come within one compile.
            Family::ProgPow(params) if params.period == 1 => 2,
            Family::ProgPow(_) => 1,
        };
        let periods = (1..=ahead).filter_map(|n| work.period.checked_add(n));
        let challenger = self.tuner.challenger().map(|variant| Kernel::search(work, variant));
        periods.map(|period| self.best_kernel(&Work { period, ..*work })).chain(challenger)
    }

    /// Takes a whole batch into account, and stores the result when that ends the tuning.
    pub fn record(&mut self, variant: Variant, period: u64, hashes: u32, busy: Duration) {
        if !self.tuner.record(variant, period, hashes, busy) {
            return;
        }
        let name = self.tuner.best().name;
        tracing::info!("{} is tuned for {}: {name}", self.label, self.algorithm);
        // On another thread, since a disk can be slow.
        let (storage, file) = (self.storage.clone(), self.file.clone());
        let write = move || storage.write(&file, format!("{name:NAME_BYTES$}").as_bytes());
        let _ = thread::Builder::new().spawn(write);
    }
}

fn recall(storage: &Storage, file: &str) -> Option<Variant> {
    let mut name = [0; NAME_BYTES];
    storage.read(file, &mut name).ok()?;
    str::from_utf8(&name).ok()?.trim_end().parse().ok()
}
