//! When the office is open.

use kubewright_sdk::prelude::*;

const MINUTE_MILLIS: i64 = 60_000;
const DAY_MINUTES: i64 = 24 * 60;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

/// The week, from the day of the Unix epoch.
const WEEK: [Day; 7] = [Day::Thu, Day::Fri, Day::Sat, Day::Sun, Day::Mon, Day::Tue, Day::Wed];

/// Opening hours, with times in minutes.
pub struct Hours<'a> {
    days: &'a [Day],
    opens: i64,
    closes: i64,
    utc_offset: i64,
}

impl<'a> Hours<'a> {
    pub fn new(days: &'a [Day], opens: &str, closes: &str, utc_offset: &str) -> Result<Self> {
        let utc_offset = match utc_offset.strip_prefix('-') {
            Some(west) => -minutes(west)?,
            None => minutes(utc_offset.trim_start_matches('+'))?,
        };
        let hours = Self { days, opens: minutes(opens)?, closes: minutes(closes)?, utc_offset };
        ensure!(hours.opens < hours.closes, "opens ({opens}) must come before closes ({closes})");
        Ok(hours)
    }

    /// Whether the office is open, and the next time that this may change.
    pub fn at(&self, now: Timestamp) -> (bool, Timestamp) {
        let local = now.as_millis().div_euclid(MINUTE_MILLIS) + self.utc_offset;
        let (day, minute) = (local.div_euclid(DAY_MINUTES), local.rem_euclid(DAY_MINUTES));
        let open = self.days.contains(&WEEK[day.rem_euclid(7) as usize]) && (self.opens..self.closes).contains(&minute);
        let next =
            [self.opens, self.closes].into_iter().find(|&edge| edge > minute).unwrap_or(self.opens + DAY_MINUTES);
        (open, Timestamp::from_millis((day * DAY_MINUTES + next - self.utc_offset) * MINUTE_MILLIS))
    }
}

fn minutes(time: &str) -> Result<i64> {
    let parse = |(hour, minute): (&str, &str)| Some((hour.parse::<u8>().ok()?, minute.parse::<u8>().ok()?));
    match time.split_once(':').and_then(parse) {
        Some((hour @ 0..24, minute @ 0..60) | (hour @ 24, minute @ 0)) => Ok(i64::from(hour) * 60 + i64::from(minute)),
        _ => bail!("{time:?} is not a time from 00:00 to 24:00"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_office_opens_and_closes_on_its_own_clock() {
        let hours = Hours::new(&[Day::Fri], "08:00", "18:00", "-05:00").unwrap();
        for (now, open, next) in [
            ("2026-01-02T12:59:59Z", false, "2026-01-02T13:00:00Z"),
            ("2026-01-02T13:00:00Z", true, "2026-01-02T23:00:00Z"),
            ("2026-01-02T23:00:00Z", false, "2026-01-03T13:00:00Z"),
            ("2026-01-03T15:00:00Z", false, "2026-01-03T23:00:00Z"),
        ] {
            assert_eq!(hours.at(now.parse().unwrap()), (open, next.parse().unwrap()), "{now}");
        }
    }

    #[test]
    fn impossible_hours_are_refused() {
        for (opens, closes) in [("18:00", "08:00"), ("8", "18:00"), ("08:00", "24:01")] {
            assert!(Hours::new(&[], opens, closes, "+00:00").is_err(), "{opens} to {closes}");
        }
    }
}
