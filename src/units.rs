//! Quantities as operators read them.
//!
//! Each type wraps a number for `Display`, and honours a format's width, so that tables line up.

use std::fmt;

pub(crate) const JOULES_PER_KWH: f64 = 3.6e6;

/// Three or four digits and an SI prefix, then the unit.
fn scaled(f: &mut fmt::Formatter<'_>, value: f64, unit: &str) -> fmt::Result {
    const PREFIXES: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];
    let power = (value.max(1.0).log10() / 3.0) as usize;
    let Some(prefix) = PREFIXES.get(power) else {
        return f.pad(format!("{value:.2e} {unit}").trim_end());
    };
    let value = value / 1000_f64.powi(power as i32);
    let decimals = match power {
        0 => 0,
        _ if value < 100.0 => 2,
        _ => 1,
    };
    f.pad(format!("{value:.decimals$} {prefix}{unit}").trim_end())
}

/// Unknown, too, for a card that claims to use no power.
pub(crate) fn megahashes_per_joule(hashrate: Option<f64>, watts: Option<f64>) -> Option<f64> {
    let watts = watts.filter(|watts| *watts > 0.0)?;
    Some(hashrate? / watts / 1e6)
}

/// Hashes per second.
pub(crate) struct Hashrate(pub f64);

/// Hashes per share.
pub(crate) struct Difficulty(pub f64);

/// An amount of memory, shown in GiB.
pub(crate) struct Bytes(pub u64);

/// Seconds, shown in the largest unit of which there are two or more.
pub(crate) struct Lasting(pub f64);

/// A value that may be unknown.
pub(crate) struct OrDash<T>(pub Option<T>);

impl fmt::Display for Hashrate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        scaled(f, self.0, "H/s")
    }
}

impl fmt::Display for Difficulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        scaled(f, self.0, "")
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.2} GiB", self.0 as f64 / f64::from(1 << 30)))
    }
}

impl fmt::Display for Lasting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(f64, &str); 3] = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "min")];
        let unit = UNITS.into_iter().find(|(seconds, _)| self.0 >= 2.0 * seconds);
        let (seconds, name) = unit.unwrap_or((1.0, "s"));
        f.pad(&format!("{:.0} {name}", self.0 / seconds))
    }
}

impl<T: fmt::Display> fmt::Display for OrDash<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            // Not `pad`, which would take a number's precision for a length.
            None => write!(f, "{:>1$}", "-", f.width().unwrap_or(0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_well() {
        assert_eq!(Hashrate(167.64e6).to_string(), "167.6 MH/s");
        assert_eq!(Hashrate(0.0).to_string(), "0 H/s");
        assert_eq!(Difficulty(4_295_032_833.0).to_string(), "4.30 G");
        assert_eq!([119.0, 185.0].map(|seconds| Lasting(seconds).to_string()), ["119 s", "3 min"]);
        assert_eq!(Difficulty(1e77).to_string(), "1.00e77");
        assert_eq!(format!("{:4.0}|{:4.0}", OrDash(Some(1.2)), OrDash(None::<f64>)), "   1|   -");
    }
}
