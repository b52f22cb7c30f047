//! Marks for the timeline that `--trace` writes. With no trace, each costs one atomic load.

/// The `tracing` target of everything on the timeline.
pub(crate) const TARGET: &str = "timeline";

/// Something that lasts until the returned guard is dropped.
macro_rules! span {
    ($($arguments:tt)*) => {
        tracing::trace_span!(target: $crate::timeline::TARGET, $($arguments)*).entered()
    };
}

/// Something that happens now. With the fields `track`, `ago_us` and `lasted_us`, it is instead
/// a stretch of a device's time that began so long ago.
macro_rules! mark {
    ($name:literal, $($fields:tt)*) => {
        tracing::event!(name: $name, target: $crate::timeline::TARGET, tracing::Level::TRACE, $($fields)*)
    };
}

pub(crate) use {mark, span};
