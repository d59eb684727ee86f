//! Whether what stands where a secret could is one. Each is given the text, and the place in it.

use std::ops::Range;

/// In the middle of a sentence, a word shorter than this after `password:` is taken for prose.
const SHORTEST_PASSWORD: usize = 7;
/// Few words are this long, so a token of this length needs no digit.
const LONG_TOKEN: usize = 16;
/// A longer number after `pass=` is taken for a PIN.
const COUNT_DIGITS: usize = 5;

pub(super) fn has_digit(text: &[u8], span: Range<usize>) -> bool {
    text[span].iter().any(u8::is_ascii_digit)
}

/// Whether the name before the value ends with this.
fn is_named(text: &[u8], span: &Range<usize>, end: &str) -> bool {
    let name_end = text[..span.start].iter().rposition(u8::is_ascii_alphabetic);
    let name = &text[..name_end.map_or(0, |last| last + 1)];
    name[name.len().saturating_sub(end.len())..].eq_ignore_ascii_case(end.as_bytes())
}

/// Not a switch, a placeholder, a working directory, or something that was masked already.
pub(super) fn is_value(text: &[u8], span: Range<usize>) -> bool {
    let value = &text[span.clone()];
    let bare = if let [b'(' | b'[', inner @ .., b')' | b']'] = value { inner } else { value };
    let bare = bare.strip_prefix(b"(").unwrap_or(bare);
    let is_switch = ["true", "false", "null", "nil", "none", "undefined", "yes", "no"]
        .iter()
        .any(|word| bare.eq_ignore_ascii_case(word.as_bytes()));
    let is_placeholder = match value {
        [b'$', b'{' | b'(', ..] | [b'{', b'{', ..] | [b'<', .., b'>'] | b"%s" | b"?" => true,
        [b'$', name @ ..] => name.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_'),
        // It opens a block of YAML.
        [b'|' | b'>', style @ ..] if style.len() <= 2 => {
            style.iter().all(|byte| matches!(byte, b'+' | b'-' | b'1'..=b'9'))
        }
        _ => value.iter().all(|byte| b"*xX=. ".contains(byte)),
    };
    !(is_switch
        || is_placeholder
        || value.starts_with(super::MASK.trim_end_matches(']').as_bytes())
        || (is_path(value) && is_named(text, &span, "pwd")))
}

/// After `password: `, a word is the value unless a sentence goes on from it.
pub(super) fn is_not_prose(text: &[u8], span: Range<usize>) -> bool {
    let (value, before, after) = (&text[span.clone()], &text[..span.start], &text[span.end..]);
    let is_word = value[1..].iter().all(u8::is_ascii_lowercase) && value[0].is_ascii_alphabetic();
    let goes_on = after.strip_prefix(b" ").is_some_and(|rest| {
        let next = rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        next > 0 && !matches!(rest.get(next), Some(b':' | b'=' | b'_'))
    });
    // Errors speak of secrets far more often than they quote one.
    let is_short = value.len() < SHORTEST_PASSWORD || is_named(text, &span, "secret");
    // `name=value` has a pattern of its own, which knows where such a value ends.
    let is_pair = matches!(before, [.., b'a'..=b'z' | b'A'..=b'Z', b'='] | [.., b'3', b'd' | b'D']);
    let is_file = before.trim_ascii_end().ends_with(b"/passwd:");
    !(is_pair || is_file || is_call(value) || (is_word && goes_on && is_short))
        && is_value(text, span)
}

/// `form.read(field` or `getpass(`: code that gets a secret, as a trace or a ticket quotes it.
/// `Summer(2026` is a password.
fn is_call(value: &[u8]) -> bool {
    let name = value.iter().take_while(|byte| byte.is_ascii_alphabetic() || b"._".contains(byte));
    let (name, rest) = value.split_at(name.count());
    let is_qualified = name.iter().any(|byte| b"._".contains(byte));
    match rest {
        [b'('] => true,
        [b'(', arguments @ ..] => is_qualified && !arguments.iter().any(u8::is_ascii_digit),
        _ => false,
    }
}

/// `pass=3` and `pass=12/14` count tests or rounds.
pub(super) fn is_not_a_count(text: &[u8], span: Range<usize>) -> bool {
    let mut numbers = text[span.clone()].split(|byte| b"/.,%)".contains(byte));
    let is_count =
        numbers.all(|number| number.len() <= COUNT_DIGITS && number.iter().all(u8::is_ascii_digit));
    !is_count && is_value(text, span)
}

/// After a flag such as `--token`, a path names the file that holds the secret. A password may
/// start with a slash.
pub(super) fn is_not_a_path(text: &[u8], span: Range<usize>) -> bool {
    let before = text[..span.start].trim_ascii_end();
    let flag = before.rsplit(|&byte| byte == b'-').next().unwrap_or_default().to_ascii_lowercase();
    let is_password = flag.windows(4).any(|part| part == b"pass") || flag.starts_with(b"pw");
    // So may a token in Base64.
    let may_be_token = text[span.start] == b'/' && has_digit(text, span.clone());
    let is_file = !is_password && !may_be_token && is_path(&text[span.clone()]);
    !is_file && is_value(text, span)
}

fn is_path(value: &[u8]) -> bool {
    matches!(value, [b'/', ..] | [b'.' | b'~', b'/', ..] | [_, b':', b'\\', ..])
}

/// Not a word, a count, a path or a dotted name.
pub(super) fn is_token(text: &[u8], span: Range<usize>) -> bool {
    let value = &text[span.clone()];
    let has_letter = value.iter().any(u8::is_ascii_alphabetic);
    let is_sound = match has_digit(text, span.clone()) {
        true => has_letter || value.len() >= LONG_TOKEN,
        false => value.len() >= LONG_TOKEN && !value.iter().any(|byte| b"./:".contains(byte)),
    };
    is_sound && is_value(text, span)
}

/// Letters and digits take turns, as they do in no name.
pub(super) fn is_random(text: &[u8], span: Range<usize>) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let mut runs = text[span.clone()].split(|byte| !byte.is_ascii_alphanumeric());
    let is_mixed = |run: &[u8]| {
        let turns = run.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count();
        run.len() >= 12 && 4 * turns >= run.len()
    };
    has_digit(text, span) && runs.any(is_mixed)
}

/// What follows an issuer's prefix is no run of words, as in `sk-learn-model-selection`.
pub(super) fn is_issued(text: &[u8], span: Range<usize>) -> bool {
    let mut runs = text[span.clone()].split(|byte| !byte.is_ascii_alphanumeric());
    has_digit(text, span)
        && runs.any(|run| run.len() >= 10 && !run.iter().all(u8::is_ascii_lowercase))
}

/// Ids and hashes are random too, but are written in one case. So such a value counts only after
/// the name of a variable, such as `MAPS_KEY`, or in a query.
pub(super) fn is_random_key(text: &[u8], span: Range<usize>) -> bool {
    let (value, before) = (&text[span.clone()], &text[..span.start]);
    let has_both_cases =
        value.iter().any(u8::is_ascii_lowercase) && value.iter().any(u8::is_ascii_uppercase);
    let name = &before[..before.iter().rposition(u8::is_ascii_alphabetic).map_or(0, |at| at + 1)];
    let is_telling = [&b"_KEY"[..], b"?key", b"&key"].iter().any(|end| name.ends_with(end));
    (has_both_cases || is_telling) && is_random(text, span)
}

/// In `http://web:8080/a@b`, what looks like a password is a port and a path.
pub(super) fn is_not_a_port(text: &[u8], span: Range<usize>) -> bool {
    let value = &text[span.clone()];
    let digits = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_port = digits <= 5
        && (digits > 0 || value.starts_with(b"//"))
        && value.contains(&b'/')
        && !value.get(digits).is_some_and(u8::is_ascii_alphabetic);
    let is_in_ipv6 = text[..span.start]
        .rsplit(|&byte| byte == b'/')
        .next()
        .is_some_and(|host| host.starts_with(b"["));
    !is_port && !is_in_ipv6 && !value.starts_with(b"${")
}

/// `-u 1000:1000` names a user and a group.
pub(super) fn is_not_a_group(text: &[u8], span: Range<usize>) -> bool {
    let is_numbered = text[span.clone()].iter().all(u8::is_ascii_digit)
        && text[..span.start - 1].iter().rev().find(|byte| !byte.is_ascii_digit()) == Some(&b' ');
    !is_numbered && !text[span.clone()].starts_with(b"//") && is_value(text, span)
}

/// `-p 5432` and `-p 8080:80` name ports.
pub(super) fn is_not_a_mapping(text: &[u8], span: Range<usize>) -> bool {
    let is_port = |part: &[u8]| part.len() <= 5 && part.iter().all(u8::is_ascii_digit);
    !text[span.clone()].split(|byte| b":.;,".contains(byte)).all(is_port) && is_value(text, span)
}
