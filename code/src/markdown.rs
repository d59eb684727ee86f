//! Other people's text in Markdown, where it must not become a link, a mention or markup.

use deja_model::printable;

/// As inline code, in more backticks than it holds.
pub(crate) fn code(text: &str) -> String {
    let text = printable(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let ticks = "`".repeat(longest + 1);
    let space = if longest > 0 || text.is_empty() { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

/// As it is if it is plain words, and else as code.
pub(crate) fn text(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || " ,;'".contains(c));
    if is_plain { text.to_owned() } else { code(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_gets_out_of_its_quotation() {
        assert_eq!(code("a` @all\n<img>"), "`` a` @all <img> ``");
        assert_eq!([text("it fits"), text("[x](y)")], ["it fits", "`[x](y)`"]);
    }
}
