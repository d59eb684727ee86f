//! logfmt: a line of `key=value` pairs, one of which is its message.

use std::str::Chars;

use serde_json::Value;

use crate::format::fields::Object;

/// The line's fields, or nothing if it is not logfmt.
pub(super) fn fields(line: &str) -> Option<Object> {
    // Every plain line comes here, and nearly all end at this.
    if memchr::memchr3(b' ', b'=', b'"', line.as_bytes())
        .is_none_or(|at| line.as_bytes()[at] == b' ')
    {
        return None;
    }
    let (mut fields, mut rest, mut flags) = (Object::new(), line, 0);
    // A bare word is a flag, unless it starts the line or may go on from a message without quotes.
    let mut allows_flag = false;
    while !rest.is_empty() {
        let (key, after) = match rest.starts_with('"') {
            true => split_value(rest).filter(|(_, after)| after.starts_with('='))?,
            false => {
                let (key, after) =
                    rest.split_at(rest.find([' ', '\t', '=', '"']).unwrap_or(rest.len()));
                (key.to_owned(), after)
            }
        };
        let (value, after) = match after.strip_prefix('=') {
            _ if key.is_empty() => return None,
            Some(written) => {
                let is_message = super::is_message_key(&key);
                allows_flag = written.starts_with('"') || !is_message;
                let (value, after) = split_value(written)?;
                // As in auditd's `msg=audit(1.2:3): …`, the message goes on past this word.
                let goes_on =
                    !allows_flag && (value.ends_with([':', ',']) || value.starts_with('\''));
                if goes_on || (is_message && fields.contains_key(&key)) {
                    return None;
                }
                (Value::String(value), after)
            }
            None if allows_flag => {
                flags += 1;
                (Value::Bool(true), after)
            }
            None => return None,
        };
        fields.insert(key, value);
        rest = after.trim_start_matches([' ', '\t']);
    }
    (2 * flags <= fields.len()).then_some(fields)
}

fn split_value(text: &str) -> Option<(String, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, after) = text.split_at(text.find([' ', '\t']).unwrap_or(text.len()));
        return Some((value.to_owned(), after));
    };
    let (mut value, mut chars) = (String::new(), quoted.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => {
                let mut after = chars.clone();
                // A backslash that starts no escape, as in a Windows path, stands for itself.
                value.push(unescape(&mut after).inspect(|_| chars = after).unwrap_or('\\'));
            }
            plain => value.push(plain),
        }
    }
}

/// What follows a backslash, as Go and JSON write it.
fn unescape(chars: &mut Chars) -> Option<char> {
    let digits = match chars.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        plain @ ('"' | '\\' | '/') => return Some(plain),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    let mut code = hex(chars, digits)?;
    if (0xd800..0xdc00).contains(&code) {
        *chars = chars.as_str().strip_prefix("\\u")?.chars();
        code = 0x10000 + ((code - 0xd800) << 10) + hex(chars, 4)?.checked_sub(0xdc00)?;
    }
    char::from_u32(code)
}

fn hex(chars: &mut Chars, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |code, _| Some(code << 4 | chars.next()?.to_digit(16)?))
}
