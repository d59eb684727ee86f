//! Cutting and showing other people's text.

/// Few tokenizers need more tokens than this for text, logs or code, so budgets need none.
pub const BYTES_PER_TOKEN: usize = 3;

/// The first `max_bytes` of `text` at most, cut between characters.
pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// What stands for an input in a list: its title, else the start of its text.
pub fn headline<'a>(title: &'a str, text: &'a str) -> &'a str {
    /// Long enough for a whole log line, fact or chat turn.
    const MAX_BYTES: usize = 1000;
    clip(if title.is_empty() { text } else { title }, MAX_BYTES)
}

/// `text` on one line, without the characters that steer a terminal or reorder what it shows.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| match c {
            '\n' | '\r' | '\t' => ' ',
            _ if c.is_control() || reorders(c) => char::REPLACEMENT_CHARACTER,
            _ => c,
        })
        .collect()
}

/// Whether one such character can be a word. In Thai and its neighbours it is only a letter.
pub fn is_ideograph(c: char) -> bool {
    is_unspaced(c) && c >= '\u{2e80}'
}

/// Whether a character is of a script that puts no spaces between its words, or is Korean, whose
/// words carry their particles.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{1950}'..='\u{1aaf}'
        | '\u{1b00}'..='\u{1b7f}' | '\u{2e80}'..='\u{9fff}' | '\u{a000}'..='\u{a4cf}'
        | '\u{a980}'..='\u{aadf}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(clip("aé", 2), "a");
        assert_eq!(clip("aé", 9), "aé");
    }

    #[test]
    fn escape_codes_do_not_reach_the_terminal() {
        assert_eq!(printable("a\u{1b}[2J\nb\u{9b}\u{202e}"), "a\u{fffd}[2J b\u{fffd}\u{fffd}");
    }
}
