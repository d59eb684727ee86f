//! The few words that mean the same in every system's logs.

use std::sync::LazyLock;

use deja_model::Severity;

const BUCKETS: usize = 1024;

/// What a known word does in a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A log level.
    Level(Severity),
    /// Says that something went wrong. A count beside it matters only as zero or some.
    Failure,
    /// Any other word for how something ended or stands.
    Outcome,
    /// The value after it is an outcome: `status`, `code`.
    OutcomeKey,
    /// A JSON logger's `"level"`, whose value may be a number.
    LevelKey,
    /// The word after it is a name: `user`, `host`.
    NameKey,
    /// The value after it is wording: `msg`, `reason`.
    MessageKey,
    Boolean,
    /// Stands for a missing value.
    Nothing,
    /// A month, weekday or zone: variable when it stands by a number.
    Calendar,
    /// Variable after a number.
    Unit,
}

const WORDS: &[(Role, &str)] = &[
    (Role::Level(Severity::Debug), "trace debug verbose"),
    (Role::Level(Severity::Info), "info notice"),
    (Role::Level(Severity::Warning), "warn warning warnings"),
    (Role::Level(Severity::Error), "err error errors severe"),
    (Role::Level(Severity::Critical), "crit critical fatal panic emerg emergency"),
    (
        Role::Failure,
        "fail fails failed failing failure failures unsuccessful exception exceptions denied \
         refused rejected aborted crashed killed timeout timeouts unreachable unavailable \
         unhealthy corrupt corrupted dropped lost invalid",
    ),
    (
        Role::Outcome,
        "ok success successful successfully succeeded passed healthy up down online offline \
         started stopped starting stopping enabled disabled connected disconnected accepted \
         allowed granted opened closed firing resolved completed cancelled canceled skipped \
         start stop enable disable active inactive not no cannot unable never",
    ),
    (Role::OutcomeKey, "status state code result outcome exit exited returned rc errno http phase"),
    (Role::NameKey, "user username host hostname node server pod container account tenant"),
    (Role::MessageKey, "msg message reason"),
    (Role::Boolean, "true false"),
    (Role::Nothing, "null nil none undefined"),
    (
        Role::Calendar,
        "jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june \
         july august september october november december mon tue wed thu fri sat sun monday \
         tuesday wednesday thursday friday saturday sunday utc gmt am pm",
    ),
    (
        Role::Unit,
        "b kb mb gb tb kib mib gib tib byte bytes ns us ms s sec secs second seconds min mins \
         minute minutes h hour hours day days",
    ),
];

/// Hashes a word's length and three of its letters, which is enough to tell most words from these.
fn bucket_of(word: &[u8]) -> Option<usize> {
    let letters = [*word.first()?, word[word.len() / 2], *word.last()?, word.len() as u8];
    let hash = (u32::from_le_bytes(letters) | 0x0020_2020).wrapping_mul(0x9e37_79b9);
    Some((hash >> (u32::BITS - BUCKETS.ilog2())) as usize)
}

/// Every word of every line is looked up here.
pub(super) fn role_of(word: &[u8]) -> Option<Role> {
    static ROLES: LazyLock<[Vec<(&str, Role)>; BUCKETS]> = LazyLock::new(|| {
        let mut buckets = [const { Vec::new() }; BUCKETS];
        for &(role, words) in WORDS {
            for word in words.split(' ') {
                if let Some(bucket) = bucket_of(word.as_bytes()) {
                    buckets[bucket].push((word, role));
                }
            }
        }
        buckets
    });
    let is_same = |known: &str| known.bytes().eq(word.iter().map(|byte| byte | 0x20));
    ROLES[bucket_of(word)?].iter().find(|(known, _)| is_same(known)).map(|&(_, role)| role)
}

/// The one-letter levels of logcat, glog and their like.
pub(super) fn level_of_letter(letter: u8) -> Option<Severity> {
    match letter {
        b'V' | b'D' => Some(Severity::Debug),
        b'I' => Some(Severity::Info),
        b'W' => Some(Severity::Warning),
        b'E' => Some(Severity::Error),
        b'F' => Some(Severity::Critical),
        _ => None,
    }
}

/// Whether text in a script without spaces says how something ended.
pub(super) fn states_outcome(text: &[u8]) -> bool {
    const OUTCOMES: [&str; 12] = [
        "成功",
        "失败",
        "失敗",
        "错误",
        "錯誤",
        "异常",
        "異常",
        "超时",
        "拒绝",
        "エラー",
        "성공",
        "실패",
    ];
    OUTCOMES.iter().any(|word| memchr::memmem::find(text, word.as_bytes()).is_some())
}

/// What a unit measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quantity {
    Time,
    Size,
    Percent,
    /// It has no unit that is known here.
    Plain,
}

/// What a unit measures, and how many milliseconds, bytes or percent it is.
pub(super) fn unit_of(word: &[u8]) -> Option<(Quantity, f32)> {
    use Quantity::{Percent, Size, Time};
    // In lower case, these may be thousands, minutes or millicores.
    if let [letter] = word
        && let Some(power) = b"KMGT".iter().position(|unit| unit == letter)
    {
        return Some((Size, 1024.0_f32.powi(power as i32 + 1)));
    }
    let mut lower = [0; 8];
    let lower = lower.get_mut(..word.len())?;
    lower.copy_from_slice(word);
    lower.make_ascii_lowercase();
    Some(match &*lower {
        b"%" | b"percent" => (Percent, 1.0),
        b"ns" => (Time, 1e-6),
        b"us" | b"\xc2\xb5s" => (Time, 1e-3),
        b"ms" => (Time, 1.0),
        b"s" | b"sec" | b"secs" | b"second" | b"seconds" => (Time, 1e3),
        b"min" | b"mins" | b"minute" | b"minutes" => (Time, 6e4),
        b"h" | b"hour" | b"hours" => (Time, 3.6e6),
        b"day" | b"days" => (Time, 8.64e7),
        b"b" | b"byte" | b"bytes" => (Size, 1.0),
        b"kb" | b"kib" | b"ki" => (Size, 1024.0),
        b"mb" | b"mib" | b"mi" => (Size, 1024.0_f32.powi(2)),
        b"gb" | b"gib" | b"gi" => (Size, 1024.0_f32.powi(3)),
        b"tb" | b"tib" | b"ti" => (Size, 1024.0_f32.powi(4)),
        _ => return None,
    })
}
