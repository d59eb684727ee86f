//! Points in time, and the spellings that people give them.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::fmt::{rfc2822, strtime, temporal::Pieces};
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A point in time, to the millisecond, between the years 0 and 9999.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(i64);

const FIRST_MILLIS: i64 = -62_167_219_200_000;
const LAST_MILLIS: i64 = 253_402_200_000_000;

/// Layouts beyond ISO 8601 and RFC 2822. None of them can confuse a day with a month.
const LAYOUTS: &[&str] = &[
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d %I:%M:%S %p",
    "%Y-%m-%d %I:%M %p",
    "%Y-%m-%d",
    "%d/%b/%Y:%H:%M:%S",
    "%d/%b/%y %I:%M %p",
    "%d/%b/%y %H:%M",
    "%d/%b/%Y %I:%M %p",
    "%d/%b/%Y %H:%M",
    "%a %b %d %H:%M:%S %Y",
    "%d %b %Y %H:%M:%S%.f",
    "%d %b %Y %H:%M",
    "%d %b %Y",
    "%d-%b-%Y %H:%M:%S",
    "%d-%b-%Y",
    "%d %B %Y %H:%M:%S",
    "%d %B %Y",
    "%b %d, %Y %H:%M:%S",
    "%b %d, %Y %I:%M:%S %p",
    "%b %d, %Y %I:%M %p",
    "%b %d, %Y",
    "%B %d, %Y %H:%M:%S",
    "%B %d, %Y %I:%M %p",
    "%B %d, %Y",
];

/// A time that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadTime {
    /// No known spelling fits.
    #[error("cannot read the time {0:?}; write it like 2026-03-01T10:00:00Z, or as Unix time")]
    Unreadable(String),
    /// Day and month could be either way round.
    #[error(
        "the time {0:?} could be day first or month first; set date_order, or write it like 2026-03-01T10:00:00Z"
    )]
    Ambiguous(String),
}

/// Which way round a date such as `01/02/2026` is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// Such a date is refused.
    #[default]
    Unknown,
    /// The 1st of February.
    DayFirst,
    /// The 2nd of January.
    MonthFirst,
}

impl Timestamp {
    /// From milliseconds since 1970, held within the supported years.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(FIRST_MILLIS, LAST_MILLIS))
    }

    /// From Unix time in seconds, milliseconds, microseconds or nanoseconds, told apart by size.
    pub(crate) fn from_unix(value: f64) -> Result<Self, BadTime> {
        let millis = match value.abs() {
            ..1e11 => value * 1e3,
            ..1e14 => value,
            ..1e17 => value / 1e3,
            _ => value / 1e6,
        };
        if (FIRST_MILLIS as f64..LAST_MILLIS as f64).contains(&millis) {
            Ok(Self(millis.round() as i64))
        } else {
            Err(BadTime::Unreadable(value.to_string()))
        }
    }

    /// Milliseconds since 1970.
    pub fn millis(self) -> i64 {
        self.0
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0).unsigned_abs())
    }

    /// The time that much later.
    #[must_use]
    pub fn after(self, span: Duration) -> Self {
        let millis = i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        Self::from_millis(self.0.saturating_add(millis))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0).after(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl FromStr for Timestamp {
    type Err = BadTime;

    /// Reads RFC 3339 and its usual relatives. A time without a zone is in UTC.
    fn from_str(text: &str) -> Result<Self, BadTime> {
        Self::read(text, DateOrder::Unknown)
    }
}

impl Timestamp {
    /// Whether a written time says which moment it is, and not only what some clock showed.
    #[doc(hidden)]
    pub fn names_zone(text: &str) -> bool {
        let text = text.trim();
        text.parse::<f64>().is_ok()
            || Pieces::parse(text).is_ok_and(|pieces| pieces.offset().is_some())
            || rfc_2822(text).is_some()
            || split_zone(text).0 != text
    }

    /// As [`FromStr`], for a sender whose order of day and month may be known.
    #[doc(hidden)]
    pub fn read(text: &str, order: DateOrder) -> Result<Self, BadTime> {
        let text = text.trim();
        if let Ok(number) = text.parse() {
            return compact_date(text).map_or_else(|| Self::from_unix(number), Ok);
        }
        if let Some(time) = iso(text).or_else(|| rfc_2822(text)) {
            return Ok(time);
        }
        let (local, offset) = split_zone(text);
        let local = year_first(local, order)?;
        LAYOUTS
            .iter()
            .find_map(|layout| {
                let parsed = strtime::parse(layout, &local).ok()?;
                let time = parsed.to_time().unwrap_or_default();
                at_offset(parsed.to_date().ok()?.to_datetime(time), offset)
            })
            .or_else(|| Some(Self(iso(&local)?.0 - i64::from(offset.seconds()) * 1000)))
            .ok_or_else(|| BadTime::Unreadable(crate::clip(text, 64).to_owned()))
    }
}

fn at_offset(local: jiff::civil::DateTime, offset: Offset) -> Option<Timestamp> {
    let exact = TimeZone::fixed(offset).to_timestamp(local).ok()?;
    Some(Timestamp::from_millis(exact.as_millisecond()))
}

fn iso(text: &str) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    at_offset(local, pieces.to_numeric_offset().unwrap_or(Offset::UTC))
}

fn rfc_2822(text: &str) -> Option<Timestamp> {
    let exact = rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(Timestamp::from_millis(exact.as_millisecond()))
}

/// `20260301` and `20260301100000` are dates, though they also read as Unix times.
fn compact_date(text: &str) -> Option<Timestamp> {
    let plausible = text.starts_with("19") || text.starts_with("20");
    match text.len() {
        8 if plausible => iso(text),
        14 if plausible => iso(&format!("{}T{}", text.get(..8)?, text.get(8..)?)),
        _ => None,
    }
}

/// Takes `UTC`, `GMT`, `+0100` or `+01:00 CET` off the end.
fn split_zone(text: &str) -> (&str, Offset) {
    let offset_of = |word: &str| match word {
        "UTC" | "GMT" | "Z" | "utc" => Some(Offset::UTC),
        _ => ["%z", "%:z"].iter().find_map(|layout| strtime::parse(layout, word).ok()?.offset()),
    };
    let Some((rest, last)) = text.rsplit_once(' ') else { return (text, Offset::UTC) };
    match rest.rsplit_once(' ').and_then(|(local, word)| Some((local, offset_of(word)?))) {
        Some(found) => found,
        None => offset_of(last).map_or((text, Offset::UTC), |offset| (rest, offset)),
    }
}

/// Rewrites an all-numeric date as `year-month-day`, where that needs no guess.
fn year_first(text: &str, order: DateOrder) -> Result<String, BadTime> {
    let (date, rest) = text.split_at(text.find([' ', 'T', ',']).unwrap_or(text.len()));
    let parts: Option<Vec<u32>> = date.split(['/', '.', '-']).map(|p| p.parse().ok()).collect();
    let Some(&[first, second, last]) = parts.as_deref() else { return Ok(text.to_owned()) };
    // Spreadsheets write the year with two digits, and then only the setting tells its place.
    let year = if last < 100 && order != DateOrder::Unknown { 2000 + last } else { last };
    let (year, month, day) = match order {
        _ if first >= 1000 => (first, second, last),
        _ if year < 1000 => return Err(BadTime::Ambiguous(text.to_owned())),
        _ if first > 12 || first == second => (year, second, first),
        _ if second > 12 => (year, first, second),
        DateOrder::MonthFirst => (year, first, second),
        DateOrder::DayFirst => (year, second, first),
        DateOrder::Unknown if date.contains('.') => (year, second, first),
        DateOrder::Unknown => return Err(BadTime::Ambiguous(text.to_owned())),
    };
    Ok(format!("{year}-{month:02}-{day:02}{}", rest.trim_start_matches(',')))
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_millisecond(self.0).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self::from_millis)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        text.parse::<Timestamp>().map_or_else(|error| error.to_string(), |time| time.to_string())
    }

    #[test]
    fn the_usual_spellings_name_the_same_moment() {
        for spelling in [
            "2026-03-21T10:00:00Z",
            " 2026-03-21t10:00:00.000z ",
            "2026-03-21 10:00:00",
            "2026-03-21 10:00",
            "2026-03-21 10:00:00,000",
            "2026-03-21 10:00:00 UTC",
            "2026-03-21T19:00:00+09:00",
            "2026-03-21T03:00:00-0700",
            "2026-03-21 11:00:00 +0100 CET",
            "2026/3/21 10:00:00",
            "21.03.2026 10:00",
            "21/03/2026 10:00:00",
            "3/21/2026 10:00 AM",
            "21/Mar/2026:12:00:00 +0200",
            "Sat, 21 Mar 2026 10:00:00 GMT",
            "Sat Mar 21 10:00:00 2026",
            "March 21, 2026 10:00 AM",
            "20260321T100000Z",
            "20260321100000",
            "1774087200",
            "1774087200.0",
            "1774087200000",
            "1774087200000000000",
        ] {
            assert_eq!(read(spelling), "2026-03-21T10:00:00Z", "{spelling}");
        }
    }

    #[test]
    fn a_known_order_settles_a_date_that_could_be_either_way_round() {
        for date in ["01/02/2026 10:00", "1-2-2026 10:00", "1/2/26 10:00 AM"] {
            let read = |order| Timestamp::read(date, order).unwrap().to_string();
            assert_eq!(read(DateOrder::DayFirst), "2026-02-01T10:00:00Z");
            assert_eq!(read(DateOrder::MonthFirst), "2026-01-02T10:00:00Z");
        }
    }

    #[test]
    fn a_time_that_needs_a_guess_is_refused() {
        assert!(read("01/02/2026 10:00").contains("day first or month first"));
        for text in ["yesterday", "2026-13-45", "NaN", "1e300", "2026-03-21 10:00 CET", ""] {
            assert!(read(text).starts_with("cannot read the time"), "{text}: {}", read(text));
        }
    }
}
