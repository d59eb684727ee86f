//! Whether two texts are the same statement for certain.
//!
//! They are when only case, spacing, fillers or the spelling of a word differs. Wherever a rule
//! could be wrong it keeps the texts apart, which costs a duplicate and loses nothing.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::index::is_unspaced;

/// Longer texts are documents, and are the same only word for word.
const MAX_STATEMENT_BYTES: usize = 2400;
const FILLERS: &str = "please really actually basically currently now";
const UNITS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen \
    fourteen fifteen sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
const CONTRACTIONS: [(&str, &str); 9] = [
    ("can't", "can not"),
    ("cannot", "can not"),
    ("won't", "will not"),
    ("it's", "it is"),
    ("n't", " not"),
    ("'m", " am"),
    ("'re", " are"),
    ("'ve", " have"),
    ("'ll", " will"),
];
/// A British ending, the American one, and the fewest letters before it: `four` is not `for`.
const SPELLINGS: [(&str, &str, usize); 11] = [
    ("our", "or", 3),
    ("ours", "ors", 3),
    ("ourite", "orite", 3),
    ("ise", "ize", 4),
    ("ises", "izes", 4),
    ("ised", "ized", 4),
    ("ising", "izing", 4),
    ("isation", "ization", 4),
    ("yse", "yze", 4),
    ("tre", "ter", 3),
    ("tres", "ters", 3),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Article {
    Definite,
    Indefinite,
}

/// A word or a sign, with the article before it.
#[derive(Debug)]
struct Token {
    text: String,
    article: Option<Article>,
}

pub(crate) fn is_same_wording(a: &str, b: &str) -> bool {
    if a.trim().contains('\n') || b.trim().contains('\n') {
        // Indentation may carry meaning.
        return a.trim().lines().map(str::trim_end).eq(b.trim().lines().map(str::trim_end));
    } else if a.split_whitespace().eq(b.split_whitespace()) {
        return true;
    } else if a.len().max(b.len()) > MAX_STATEMENT_BYTES {
        return false;
    }
    let [a, b] = [a, b].map(tokens);
    // "The" may be left out. But "a lead" is not "the lead", nor "is a patient" "is patient".
    let agree = |(index, (a, b)): (usize, (&Token, &Token))| {
        let may_be_left_out = index == 0 || a.article.or(b.article) == Some(Article::Definite);
        a.text == b.text
            && (a.article == b.article || (may_be_left_out && a.article.zip(b.article).is_none()))
    };
    !a.is_empty() && a.len() == b.len() && a.iter().zip(&b).enumerate().all(agree)
}

fn tokens(text: &str) -> Vec<Token> {
    let text: String = text.nfc().map(plain_punctuation).collect();
    let mut pieces = Vec::new();
    for chunk in text.trim().trim_end_matches(['.', '!']).split_whitespace() {
        if is_literal(chunk) {
            pieces.push(chunk.to_owned());
        } else {
            expand(chunk).split(' ').for_each(|part| push_pieces(part, &mut pieces));
        }
    }

    let mut tokens: Vec<Token> = Vec::new();
    let mut article = None;
    for (index, piece) in pieces.iter().enumerate() {
        let previous = index.checked_sub(1).map(|index| pieces[index].as_str());
        let next = pieces.get(index + 1).map(String::as_str);
        if let Some(found) = article_of(previous, piece, next) {
            article = Some(found);
        } else if let Some((tens, sum)) = tokens.last_mut().zip(compound_number(previous, piece)) {
            tens.text = sum.to_string();
        } else if next.is_none() || position(FILLERS, piece).is_none() {
            tokens.push(Token { text: spelling(previous, piece), article: article.take() });
        }
    }
    tokens
}

fn plain_punctuation(c: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = '！' as u32 - '!' as u32;
    match c {
        '！'..='～' => char::from_u32(c as u32 - FULL_WIDTH_OFFSET).unwrap_or(c),
        '。' => '.',
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        _ => c,
    }
}

/// A path, a flag, an identifier or a key, in which case and spacing matter.
fn is_literal(chunk: &str) -> bool {
    let rises = chunk.as_bytes().windows(2).any(|pair| {
        (pair[0].is_ascii_lowercase() || pair[0].is_ascii_digit()) && pair[1].is_ascii_uppercase()
    });
    let is_key = rises && chunk.contains(char::is_numeric) && !chunk.starts_with(char::is_numeric);
    is_key || chunk.starts_with('-') || chunk.contains(['/', '\\', '_', '=', '*'])
}

fn expand(chunk: &str) -> String {
    let word = chunk.trim_end_matches(|c: char| c.is_ascii_punctuation());
    let lower = word.to_lowercase();
    let expanded = CONTRACTIONS.iter().find_map(|(short, long)| {
        Some(format!("{}{long}{}", lower.strip_suffix(short)?, &chunk[word.len()..]))
    });
    expanded.unwrap_or_else(|| chunk.to_owned())
}

/// Splits into runs of letters, runs of digits and single signs. A hyphen within words is a space.
fn push_pieces(mut rest: &str, pieces: &mut Vec<String>) {
    let is_letter = |c: char| (c.is_alphabetic() || is_combining_mark(c)) && !is_unspaced(c);
    let mut follows_letter = false;
    while let Some(first) = rest.chars().next() {
        let end = match first {
            _ if is_letter(first) => rest.find(|c| !is_letter(c)),
            '0'..='9' => rest.find(|c: char| !c.is_ascii_digit()),
            _ => Some(first.len_utf8()),
        };
        let (piece, after) = rest.split_at(end.unwrap_or(rest.len()));
        if !(piece == "-" && follows_letter && after.starts_with(is_letter)) {
            pieces.push(piece.to_owned());
        }
        follows_letter = is_letter(first);
        rest = after;
    }
}

/// "Plan A" and "a few" have none.
fn article_of(previous: Option<&str>, piece: &str, next: Option<&str>) -> Option<Article> {
    let next = next.filter(|next| next.starts_with(char::is_alphanumeric))?;
    match piece {
        _ if piece.eq_ignore_ascii_case("the") => Some(Article::Definite),
        _ if position("few little", next).is_some() => None,
        "a" | "an" => Some(Article::Indefinite),
        "A" | "An" if previous.is_none() => Some(Article::Indefinite),
        _ => None,
    }
}

fn position(list: &str, word: &str) -> Option<usize> {
    list.split_whitespace().position(|listed| listed.eq_ignore_ascii_case(word))
}

fn tens(word: &str) -> Option<usize> {
    position(TENS, word).map(|index| 20 + 10 * index)
}

/// "twenty five".
fn compound_number(previous: Option<&str>, piece: &str) -> Option<usize> {
    Some(tens(previous?)? + position(UNITS, piece).filter(|unit| (1..10).contains(unit))?)
}

fn spelling(previous: Option<&str>, piece: &str) -> String {
    let lower = piece.to_lowercase();
    // `Mb` is not `MB`, nor `mW` `MW`.
    let is_unit = piece.len() <= 3
        && piece != lower
        && piece != piece.to_uppercase()
        && previous.is_some_and(|previous| previous.ends_with(char::is_numeric));
    if is_unit || is_literal(piece) {
        return piece.to_owned();
    } else if let Some(number) = position(UNITS, piece).or_else(|| tens(piece)) {
        return number.to_string();
    } else if lower == "every" {
        return "each".to_owned();
    }
    let respelled = SPELLINGS.iter().find_map(|&(british, american, least)| {
        let start = lower.strip_suffix(british).filter(|start| start.len() >= least)?;
        Some(format!("{start}{american}"))
    });
    respelled.unwrap_or(lower)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_spacing_fillers_and_spelling_change_nothing() {
        for (a, b) in [
            ("The cluster has three nodes.", "cluster has 3 nodes"),
            ("The job isn't running", "The job is  not running."),
            ("Backups run each night", "backups run every night!"),
            ("The choir has twenty-five members.", "The choir has 25 members."),
            ("Her favourite colour is red", "Her favorite color is red"),
            ("The on-call limit is 50MB", "The on call limit is now 50 MB"),
            ("仓库周末不发货，请提前下单。", "仓库周末不发货, 请提前下单"),
        ] {
            assert!(is_same_wording(a, b), "{a} / {b}");
        }
    }

    #[test]
    fn any_other_difference_keeps_two_texts_apart() {
        for (a, b) in [
            ("The user prefers concise answers.", "The user prefers brief answers."),
            ("Der Nutzer mag Kaffee.", "Der Nutzer mag Kaffee nicht."),
            ("Ana works at Acme", "Ana worked at Acme"),
            ("Ana is a lead", "Ana is the lead"),
            ("Ana is a patient", "Ana is patient"),
            ("Do not deploy now.", "Do not deploy."),
            ("a:\n  b: 1\nc: 2", "a:\n  b: 1\n  c: 2"),
            ("Few use it", "A few use it"),
            ("We chose plan A today", "We chose plan today"),
            ("The offset is 5", "The offset is -5"),
            ("The rate is 1,5 percent", "The rate is 15 percent"),
            ("The area is 10²", "The area is 102"),
            ("It is written in C", "It is written in C++"),
            ("The key is aBcD1", "The key is AbCd1"),
            ("The link carries 100 Mb", "The link carries 100 MB"),
            ("Run git branch -d", "Run git branch -D"),
            ("Remove /tmp", "Remove / tmp"),
            ("No, deploy on Friday", "No deploy on Friday"),
            ("It is running.", "It is running?"),
            ("Le café est sur la côte.", "Le café est sur la cote."),
            ("The build is ✅", "The build is ❌"),
            ("Billing calls the ledger", "The ledger calls billing"),
        ] {
            assert!(!is_same_wording(a, b), "{a} / {b}");
        }
    }
}
