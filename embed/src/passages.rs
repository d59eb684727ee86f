//! Cuts a text into the passages that get a vector each.

use std::borrow::Cow;

use deja_model::clip;

/// More than the model reads at once, so the first passage is cut by the model and not here.
const LEAD_BYTES: usize = 1200;
/// What the model reads of ordinary text. Anything longer has later passages.
pub const READ_BYTES: usize = 500;
/// Two or three sentences. In a longer passage, one sentence's meaning is drowned.
const PASSAGE_BYTES: usize = 260;
/// A text of 100 KB is covered whole. A longer one is sampled evenly, to its end.
const MAX_LATER_PASSAGES: usize = 512;
/// How many of a log line's first fields may come before its time of day.
const FIELDS_BEFORE_CLOCK: usize = 5;
/// A word with this many digits holds a time, an id or an address, unless it is written as a code.
const VALUE_DIGITS: usize = 6;

/// The passages that are embedded on arrival: the start, then the title alone if there is more.
pub fn first(title: &str, text: &str) -> Vec<String> {
    let [title, text] = [title, text].map(|part| without_values(clip(part, LEAD_BYTES)));
    let (title, text) = (&*title, &*text);
    match (title, text) {
        ("", only) | (only, "") => vec![only.to_owned()],
        _ => vec![clip(&format!("{title}\n{text}"), LEAD_BYTES).to_owned(), title.to_owned()],
    }
}

/// A dated log line without its times and ids. They would take most of the model's time, and make
/// unrelated lines look alike. Any other text stays as it is, since its numbers may be its point.
fn without_values(text: &str) -> Cow<'_, str> {
    let has_clock = |field: &str| {
        field.as_bytes().array_windows().any(|window| {
            matches!(window, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'5'])
        })
    };
    let start = text.split_whitespace().take(FIELDS_BEFORE_CLOCK + 1);
    let is_prose = |field: &&str| field.bytes().all(|byte| byte.is_ascii_lowercase());
    if !start.take_while(|field| !is_prose(field)).any(has_clock) {
        return text.into();
    }
    let is_joiner = |c: char| matches!(c, '-' | '.' | ':' | '_');
    let mut rest = String::with_capacity(text.len());
    for word in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && !is_joiner(c)) {
        let is_code = word.starts_with("0x") || word.starts_with(char::is_uppercase);
        if is_code || word.bytes().filter(u8::is_ascii_digit).count() < VALUE_DIGITS {
            rest.push_str(word);
        } else {
            // `payments-api-7d9f8b6c54` still names a service.
            let is_name = |part: &&str| !part.contains(|c: char| c.is_ascii_digit());
            rest.extend(word.split_inclusive(is_joiner).filter(is_name).chain([" "]));
        }
    }
    let fields = rest.split_whitespace().filter(|field| field.contains(char::is_alphanumeric));
    match Vec::from_iter(fields).join(" ") {
        kept if kept.is_empty() => text.into(),
        kept => kept.into(),
    }
}

/// Whether a text has passages after its [first].
pub fn has_later(title: &str, text: &str) -> bool {
    title.len() + text.len() > READ_BYTES
}

/// The passages after the start, which can wait for idle time.
pub fn later<'a>(title: &'a str, text: &'a str) -> Vec<&'a str> {
    if !has_later(title, text) {
        return Vec::new();
    }
    let mut rest = if text.is_empty() { title } else { text };
    let mut passages = Vec::new();
    while !rest.is_empty() {
        let (passage, after) = rest.split_at(break_point(rest));
        passages.push(passage.trim());
        rest = after;
    }
    if title.is_empty() || text.is_empty() {
        passages.remove(0);
    }
    passages.retain(|passage| !passage.is_empty());
    let total = passages.len();
    let kept = total.min(MAX_LATER_PASSAGES);
    (1..=kept).map(|nth| passages[nth * total / kept - 1]).collect()
}

/// Where the next passage ends: after a sentence if one ends late enough, else after a word.
fn break_point(text: &str) -> usize {
    let window = clip(text, PASSAGE_BYTES);
    if window.len() == text.len() {
        return text.len();
    }
    let last = |mark: &str| window.rfind(mark).map(|at| at + mark.len());
    let late = |end: &usize| *end > PASSAGE_BYTES / 2;
    let sentence = ["\n", ". ", "。"].into_iter().filter_map(last).max().filter(late);
    sentence.or_else(|| last(" ").filter(late)).unwrap_or(window.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dated_line_loses_its_times_and_ids() {
        for (text, read) in [
            (
                "2026-03-01 10:00:01.5 ERROR shop.api [req-83af6cc1-33b7 - -] got 502, ORA-00942",
                "ERROR shop.api [req- got 502, ORA-00942",
            ),
            ("Mar 2 11:30:00 db-1 cron: no route to 10.0.20.46", "Mar 2 db-1 cron: no route to"),
            (
                "The backup at 02:30:00 goes to 10.0.20.46",
                "The backup at 02:30:00 goes to 10.0.20.46",
            ),
            ("10:00:01 shop-api-7d9f8b6c54 has CVE-2024-3094", "shop-api- has CVE-2024-3094"),
            ("10:00:01", "10:00:01"),
        ] {
            assert_eq!(first("", text), [read]);
        }
    }

    #[test]
    fn the_passages_of_any_text_reach_its_end() {
        for unit in ["A sentence of some length. ", "连接池", "x"] {
            for repeats in [600, 100_000] {
                let text = unit.repeat(repeats) + "END";
                let passages = later("", &text);
                assert!(passages.len() <= MAX_LATER_PASSAGES);
                assert!(passages.last().unwrap().ends_with('D'), "{unit} {repeats}");
            }
        }
    }
}
