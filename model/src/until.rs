//! The end of a period, where a date stands for the whole of that day.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use crate::{BadTime, Timestamp};

const DAY_MILLIS: u64 = 86_400_000;
/// A longer run of digits is Unix time, or has a time of day in it.
const COMPACT_DATE_DIGITS: usize = "20260301".len();

/// Reads a time, and a date alone as the last moment of that day.
pub fn parse_until(text: &str) -> Result<Timestamp, BadTime> {
    let time: Timestamp = text.parse()?;
    let text = text.trim();
    let has_time_of_day = match text.parse::<f64>() {
        Ok(_) => text.len() != COMPACT_DATE_DIGITS,
        Err(_) => text.contains(':') || time.millis() % DAY_MILLIS.cast_signed() != 0,
    };
    Ok(if has_time_of_day { time } else { time.after(Duration::from_millis(DAY_MILLIS - 1)) })
}

/// [`parse_until`] for serde's `deserialize_with`.
pub fn deserialize_until<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| parse_until(&text).map_err(de::Error::custom)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_ends_with_its_day_and_a_time_is_kept() {
        for (written, meant) in [
            ("2026-03-01", "2026-03-01T23:59:59.999Z"),
            ("20260301", "2026-03-01T23:59:59.999Z"),
            ("1 Mar 2026", "2026-03-01T23:59:59.999Z"),
            ("2026-03-01T00:00:00Z", "2026-03-01T00:00:00Z"),
            ("1772323200", "2026-03-01T00:00:00Z"),
        ] {
            assert_eq!(parse_until(written).unwrap().to_string(), meant, "{written}");
        }
    }
}
