//! logfmt: a line of nothing but `key=value` pairs, one of which is its message.

use deja_model::Input;
use serde_json::{Map, Value};

/// The line's event, or nothing if it is not logfmt.
pub(super) fn read(line: &str) -> Option<Input> {
    let (mut fields, mut rest) = (Map::new(), line);
    while !rest.is_empty() {
        let is_in_key =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'@');
        let (key, after) = rest.split_at(rest.bytes().take_while(is_in_key).count());
        let (value, after) = split_value(after.strip_prefix('=').filter(|_| !key.is_empty())?)?;
        fields.insert(key.to_owned(), Value::String(value));
        rest = after.trim_start_matches(' ');
    }
    super::payloads::read_json_log(&Value::Object(fields))?.pop()
}

fn split_value(text: &str) -> Option<(String, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, after) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        return Some((value.to_owned(), after));
    };
    let (mut value, mut chars) = (String::new(), quoted.chars());
    loop {
        value.push(match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => '\n',
                't' => '\t',
                escaped => escaped,
            },
            plain => plain,
        });
    }
}
