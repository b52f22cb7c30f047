//! How long a pause is to be, from a length or from a time of day.
//!
//! A rig is always told a length, so its own clock and its time zone need not agree with ours.

use std::time::Duration;

use chrono::{DateTime, NaiveTime, TimeDelta, TimeZone};

const LONGEST: Duration = Duration::from_secs(366 * 86_400);

pub(super) fn length(text: &str) -> Result<Duration, &'static str> {
    let length = humantime::parse_duration(&text.to_lowercase()).ok();
    length
        .filter(|length| (Duration::from_secs(1)..=LONGEST).contains(length))
        .ok_or("write a time with its unit, such as 45s, 90m, 1h30m or 2d, and at most a year")
}

pub(super) fn time_of_day(text: &str) -> Result<NaiveTime, &'static str> {
    NaiveTime::parse_from_str(text, "%H:%M").map_err(|_| "write a time such as 06:30 or 22:00")
}

/// Until the clock next shows `time`.
pub(super) fn time_until<Zone: TimeZone>(time: NaiveTime, now: DateTime<Zone>) -> Duration {
    let on_day = |date: chrono::NaiveDate| {
        let at = |shown| now.timezone().from_local_datetime(&shown).earliest();
        let shown = date.and_time(time);
        // Summer time skips an hour.
        at(shown).or_else(|| at(shown + TimeDelta::hours(1)))
    };
    let mut moments = now.date_naive().iter_days().filter_map(on_day);
    let next = moments.find(|moment| *moment > now).expect("there is a tomorrow");
    (next - now.clone()).to_std().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_that_has_passed_is_tomorrow_s() {
        let now = DateTime::parse_from_rfc3339("2027-01-05T07:00:00+02:00").unwrap();
        let hours = |text| time_until(time_of_day(text).unwrap(), now).as_secs_f64() / 3600.0;
        assert_eq!(["22:00", "7:30", "07:00", "06:00"].map(hours), [15.0, 0.5, 24.0, 23.0]);
    }

    #[test]
    fn a_length_needs_its_unit_and_a_capital_m_is_no_month() {
        assert_eq!(length("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(length("90M"), Ok(Duration::from_secs(5400)));
        for text in ["90", "0s", "-1h", "2y", ""] {
            assert!(length(text).is_err(), "{text}");
        }
    }
}
