//! Loggers' levels, as words and as numbers.

use deja_model::Severity;
use serde_json::Value;

use super::lookup;
use crate::format::fields::Object;

pub(super) const KEYS: &[&str] = &[
    "level",
    "severity",
    "lvl",
    "levelname",
    "level_name",
    "log.level",
    "loglevel",
    "log_level",
    "severity_text",
    "@level",
    "@l",
    "record.level.name",
];

/// The level that a line states. A word says more than a number, whose scale has to be told.
pub(super) fn stated(fields: &Object) -> Option<Severity> {
    let levels = || KEYS.iter().filter_map(|key| lookup(fields, key));
    let number = |level: &Value| level.as_u64().or_else(|| level.as_str()?.parse().ok());
    levels()
        .find_map(|level| from_word(level.as_str()?))
        .or_else(|| levels().find_map(|level| from_number(number(level)?)))
}

pub(in crate::format) fn is_stated(fields: &Object) -> bool {
    KEYS.iter().any(|key| lookup(fields, key).is_some())
}

fn from_word(word: &str) -> Option<Severity> {
    Severity::from_word(word).or_else(|| match word.trim().to_ascii_lowercase().as_str() {
        "dbug" | "dbg" | "trce" | "trc" | "fine" | "finer" | "finest" | "silly" => {
            Some(Severity::Debug)
        }
        "inf" | "success" => Some(Severity::Info),
        "wrn" => Some(Severity::Warning),
        "eror" | "fail" | "exception" => Some(Severity::Error),
        "dpanic" | "ftl" => Some(Severity::Critical),
        other => from_slog(other),
    })
}

/// Go's slog writes a level of one's own as the distance from a named one: `ERROR+4`.
fn from_slog(word: &str) -> Option<Severity> {
    let (name, distance) = word.split_at(word.find(['+', '-'])?);
    let (_, base) = [("debug", -4), ("info", 0), ("warn", 4), ("error", 8)]
        .into_iter()
        .find(|(known, _)| *known == name)?;
    Some(match base + i32::from(distance.parse::<i16>().ok()?) {
        ..0 => Severity::Debug,
        0..4 => Severity::Info,
        4..8 => Severity::Warning,
        8..12 => Severity::Error,
        12.. => Severity::Critical,
    })
}

/// The scales do not overlap: syslog's to 7, pino's and bunyan's in tens, Monolog's in hundreds, and
/// Log4j's and Logback's in ten thousands. 0 is left out, since Go's loggers mean "info" by it.
fn from_number(level: u64) -> Option<Severity> {
    Some(match level {
        1..=7 => from_syslog(level as u8),
        10..30 | 100..200 | 5000..20_000 => Severity::Debug,
        30..40 | 200..300 | 20_000..30_000 => Severity::Info,
        40..50 | 300..400 | 30_000..40_000 => Severity::Warning,
        50..60 | 400..500 | 40_000..50_000 => Severity::Error,
        60..100 | 500..=600 | 50_000 => Severity::Critical,
        _ => return None,
    })
}

pub(in crate::format) fn from_syslog(priority: u8) -> Severity {
    match priority {
        0..=2 => Severity::Critical,
        3 => Severity::Error,
        4 => Severity::Warning,
        7 => Severity::Debug,
        _ => Severity::Info,
    }
}
