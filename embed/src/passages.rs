//! Cuts a text into the passages that get a vector each.

use deja_model::clip;

/// More than the model reads at once, so the first passage is cut by the model and not here.
const LEAD_BYTES: usize = 1200;
/// What the model reads of ordinary text. Anything longer has later passages.
const READ_BYTES: usize = 500;
/// Two or three sentences. In a longer passage, one sentence's meaning is drowned.
const PASSAGE_BYTES: usize = 260;
/// A text of 100 KB is covered whole. A longer one is sampled evenly, to its end.
const MAX_LATER_PASSAGES: usize = 512;

/// The passages that are embedded on arrival: the start, then the title alone if there is more.
pub fn first(title: &str, text: &str) -> Vec<String> {
    let (title, text) = (clip(title, LEAD_BYTES), clip(text, LEAD_BYTES));
    match (title, text) {
        ("", only) | (only, "") => vec![only.to_owned()],
        _ => vec![clip(&format!("{title}\n{text}"), LEAD_BYTES).to_owned(), title.to_owned()],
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
