//! Tells what says how a problem was fixed from what only says that it is over.

use deja_model::clip;
use deja_model::limits::NOTE_BYTES;

/// A text with no other words than these gives nobody anything to do.
const CLOSING_WORDS: &str = "\
    fix fixed done resolved unresolved solved closed close closing complete completed resolution \
    ok okay works working worked confirmed verified lgtm good great fine normal back all now again \
    thanks thank thx you cheers much very ack acknowledged looking looks investigating into \
    issue ticket incident problem alert bug caller user customer permanently automatically auto \
    self itself marking marked todo tbd none na n a s no longer action needed required yet see above below \
    this that it is was has have been be should seems the as by for to in on of and i we me my so";

/// How a text starts that closes a ticket without a fix.
const DISMISSALS: &[&str] = &[
    "duplicate",
    "dup of",
    "dupe",
    "wont fix",
    "wontfix",
    "wont do",
    "will not fix",
    "not planned",
    "cannot reproduce",
    "cant reproduce",
    "could not reproduce",
    "unable to reproduce",
    "not reproducible",
    "not a bug",
    "not solved",
    "no resolution",
    "works as designed",
    "works for me",
    "declined",
    "incomplete",
    "cancelled",
    "canceled",
    "stale",
    "inactivity",
];
/// What may stand before that: "Closing this as a duplicate".
const LEAD_IN: &str = "closing closed close resolved marking marked this it is as a due to";

const FIX_WORDS: &str = "\
    fix fixes fixed resolution resolve resolved mitigation mitigations mitigate mitigated \
    remediation remediate remedy solution solutions workaround workarounds recovery recover";
/// What a heading may have beside those. With any other word, as in "DNS resolution", it is no fix.
const HEADING_WORDS: &str = "\
    how what to the it this we was and or steps step action actions taken applied procedure note \
    notes immediate short term temporary permanent quick recommended known root cause issue problem";

/// The words of a text, in lower case and without apostrophes.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let is_apostrophe = |c: char| matches!(c, '\'' | '’');
    text.split(move |c: char| !c.is_alphanumeric() && !is_apostrophe(c))
        .map(move |word| word.replace(is_apostrophe, "").to_lowercase())
        .filter(|word| !word.is_empty())
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// The text as a note, if it names a remedy.
pub(super) fn of(text: &str) -> Option<String> {
    let mut said = text.split_whitespace().filter(|field| !field.starts_with('@')).flat_map(words);
    let says_more = said.any(|word| {
        let stem = word.strip_suffix('s').unwrap_or(&word);
        !is_among(&word, CLOSING_WORDS) && !is_among(stem, CLOSING_WORDS) && word != "1"
    });
    (says_more && !is_dismissal(text)).then(|| clip(text.trim(), NOTE_BYTES).to_owned())
}

/// Whether a text closes a ticket as a duplicate, or as not to be fixed.
pub(super) fn is_dismissal(text: &str) -> bool {
    /// "Duplicate of OPS-3" is one, and "Duplicate rows were deleted from orders" is not.
    const MOST_FURTHER_WORDS: usize = 2;
    let sentence = text.trim().split(['\n', '.', ',', ';', ':', '(']).next().unwrap_or_default();
    let said: Vec<String> = words(sentence).skip_while(|word| is_among(word, LEAD_IN)).collect();
    let said = said.join(" ") + " ";
    let mut rests =
        DISMISSALS.iter().filter_map(|start| said.strip_prefix(start)?.strip_prefix(' '));
    rests.any(|rest| rest.starts_with("of ") || words(rest).count() <= MOST_FURTHER_WORDS)
}

/// Whether a heading or a label announces the fix.
pub(super) fn is_heading(heading: &str) -> bool {
    let heading = heading.split('(').next().unwrap_or_default();
    let mut said = words(heading)
        .filter(|word| !is_among(word, HEADING_WORDS) && !word.chars().all(char::is_numeric))
        .peekable();
    said.peek().is_some() && said.all(|word| is_among(&word, FIX_WORDS))
}
