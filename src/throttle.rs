//! A token bucket that is told the time.

use std::time::Instant;

/// Allows `burst` things at once, and `per_second` in the long run. It starts full.
pub(crate) struct Throttle {
    per_second: f64,
    burst: f64,
    tokens: f64,
    refilled: Option<Instant>,
}

impl Throttle {
    pub fn new(per_second: f64, burst: f64) -> Throttle {
        Throttle { per_second, burst, tokens: burst, refilled: None }
    }

    /// Takes a token, if there is one.
    pub fn allow(&mut self, now: Instant) -> bool {
        let elapsed = self.refilled.map_or(0.0, |then| (now - then).as_secs_f64());
        self.refilled = Some(now);
        self.tokens = self.burst.min(self.tokens + elapsed * self.per_second);

        if self.tokens < 1.0 {
            return false;
        }
        self.tokens -= 1.0;
        true
    }
}
