//! A log line's message, without the header that says when it was written and by what.

use deja_model::Severity;

use super::tokens::HEADER_FIELDS;

const REDIS_LEVEL_FIELD: usize = 5;

/// The text after a line's level, and after the logger's name, ids and brackets that follow that.
/// Indentation within the message is kept, since it marks the frames of a trace.
pub fn message_of(line: &str) -> &str {
    let Some(mut rest) = after_level(line) else { return line };
    loop {
        let start = rest.trim_start();
        let field = match start.strip_prefix('[') {
            Some(inner) => inner.find(']').map_or(start, |end| &start[..end + 2]),
            None => start.split(' ').next().unwrap_or_default(),
        };
        let is_indented = rest.len() - start.len() > 2 && reads_as_frame(start);
        if field.is_empty() || is_indented || !is_header_field(field) {
            return if is_indented { rest } else { start };
        }
        rest = &start[field.len()..];
    }
}

/// Whether a line is a trace's heading or one of its frames, which say nothing on their own.
pub fn is_frame(line: &str) -> bool {
    let message = message_of(line);
    message.starts_with(char::is_whitespace) || message.starts_with("Traceback (")
}

/// Tells a frame or a line of source from prose, which may follow a padded column just as far in.
fn reads_as_frame(text: &str) -> bool {
    const FIELDS: usize = 3;
    let is_code = |field: &str| field.trim_end_matches('.').contains(['(', ')', '=', '_', '.']);
    let mut fields = text.split_whitespace().take(FIELDS);
    let is_short = fields.clone().count() < FIELDS;
    !text.starts_with(['-', ':', '|']) && (is_short || fields.any(is_code))
}

fn after_level(line: &str) -> Option<&str> {
    let mut has_time = false;
    for (index, field) in line.split_whitespace().take(HEADER_FIELDS).enumerate() {
        let word = field.trim_matches(['[', ']', ':', '<', '>']);
        let is_marked = word.len() < field.len() || !word.contains(char::is_lowercase);
        // Redis writes its level as a sign, after a date in four parts.
        let is_sign = index == REDIS_LEVEL_FIELD && matches!(field, "#" | "*");
        let is_level = is_sign || (Severity::from_word(word).is_some() && is_marked);
        if is_level && (has_time || index == 0) {
            let end = field.as_ptr().addr() - line.as_ptr().addr() + field.len();
            return Some(&line[end..])
                .map(|rest| if rest.starts_with("   ") { rest.trim_start() } else { rest });
        }
        has_time |= field.contains(':') && field.contains(|c: char| c.is_ascii_digit());
    }
    None
}

/// A bracket, a sign, a number such as `77#77:` or `*5`, or a dotted name that is no exception's.
fn is_header_field(field: &str) -> bool {
    let is_logger = field.contains('.')
        && !field.ends_with([':', '.', ')'])
        && field.starts_with(char::is_lowercase)
        && field.chars().all(|c| c.is_alphabetic() || matches!(c, '.' | '_'));
    let is_bracket = field.starts_with('[') && field.ends_with(']');
    let is_amount = field.bytes().all(|byte| byte.is_ascii_digit());
    is_bracket || is_logger || !(is_amount || field.contains(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_goes_and_the_message_stays_whole() {
        for (line, message) in [
            ("2026/03/01 10:00:01 [error] 77#77: *5 connect() failed", "connect() failed"),
            ("2026-03-01 10:00:01 UTC [81] FATAL:  too many clients", "too many clients"),
            ("10:00:01 6712 ERROR shop.api [req-1 - -] KeyError: 'id'", "KeyError: 'id'"),
            ("10:00:01 6712 ERROR shop.api     return f(x)", "     return f(x)"),
            ("10:00:01 ERROR [db]     could not write to the disk", "could not write to the disk"),
            ("10:00:01 ERROR [main] shop.pool     - take() timed out", "take() timed out"),
            ("ERROR 3 workers are gone", "3 workers are gone"),
            ("The backup ended with an error today", "The backup ended with an error today"),
        ] {
            assert_eq!(message_of(line), message);
        }
    }
}
