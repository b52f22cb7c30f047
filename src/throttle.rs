//! A token bucket that is told the time.

use std::time::Instant;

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
        let elapsed = self.refilled.replace(now).map_or(0.0, |then| (now - then).as_secs_f64());
        self.tokens = self.burst.min(self.tokens + elapsed * self.per_second);
        let allowed = self.tokens >= 1.0;
        self.tokens -= f64::from(allowed);
        allowed
    }
}
