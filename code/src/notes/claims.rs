//! Tests what a claim refers to against the repository. What it says of those is never judged.

use deja_model::Standing;
use serde::Serialize;

use super::{Freshness, Note};
use crate::Project;
use crate::error::{Result, check_text};
use crate::index::{File, Place};
use crate::journal::{Journal, Record};
use crate::syntax::{Symbol, looks_like_code};
use crate::text::{extension, is_within, regex};
use crate::words::Bag;

const CLAIM_BYTES: usize = 64 << 10;
const MAX_REFERENCES: usize = 200;

/// What was found for one reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It is there, and a note is approved and current.
    Holds,
    /// It is not there.
    Missing,
    /// The note is stale, historical or archived.
    Outdated,
    /// The repository cannot tell.
    Unjudged,
}

/// One reference of a claim.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// As the claim has it.
    pub reference: String,
    /// What was found.
    pub verdict: Verdict,
    /// Where it is, or why it cannot be judged.
    pub detail: String,
}

/// A claim's references.
#[derive(Debug, Serialize)]
pub struct Checked {
    /// Whether none is missing or outdated.
    pub holds: bool,
    /// In the claim's order.
    pub references: Vec<Finding>,
    /// What this check cannot say.
    pub not_judged: &'static str,
}

/// What is in backticks, and whatever else is spelled like a path, a name, a commit or a note.
fn references(claim: &str) -> Vec<&str> {
    let mut found: Vec<&str> = Vec::new();
    for piece in regex!(r"`[^`\n]+`|[a-z]+://[^\s`]+|[\w./:@-]+(\(\))?")
        .find_iter(claim)
        .map(|piece| piece.as_str())
    {
        let word = piece.trim_matches('`').trim().trim_end_matches(['.', ':', '-']);
        let has_parts = regex!(r"[A-Za-z0-9_]{2}(\.|::)[A-Za-z_]|[A-Za-z0-9_]/[A-Za-z0-9_.-]*[./]")
            .is_match(word);
        let is_reference = piece.starts_with('`')
            || word.contains("://")
            || word.ends_with("()")
            || has_parts
            || looks_like_code(word)
            || is_commit(word)
            || Note::number(word).is_some();
        found.extend((is_reference && !word.is_empty() && !found.contains(&word)).then_some(word));
    }
    found
}

fn is_commit(word: &str) -> bool {
    regex!(r"^[0-9a-f]{7,40}$").is_match(word) && word.contains(|c: char| c.is_ascii_digit())
}

impl Project {
    /// Whether each path, symbol, test and commit that a claim names exists, and each note is current.
    pub fn check(&self, claim: &str) -> Result<Checked> {
        check_text("the claim", claim, CLAIM_BYTES)?;
        let named = references(claim);
        if named.len() > MAX_REFERENCES {
            crate::error::refuse!(
                "the claim has {} references; the limit is {MAX_REFERENCES}",
                named.len()
            );
        }
        let references: Vec<Finding> = self.with_journal(|journal| {
            let finding = |reference: &&str| {
                self.judge(journal, reference, claim).map(|(verdict, detail)| Finding {
                    reference: (*reference).to_owned(),
                    verdict,
                    detail,
                })
            };
            named.iter().map(finding).collect()
        })?;
        let not_judged = match references.is_empty() {
            true => {
                "It names no path, symbol, test, commit or note, so nothing was checked. Put names in backticks."
            }
            false => {
                "Only that these exist was checked: not what the code does, whether a test passes, or whether the claim is true."
            }
        };
        Ok(Checked {
            holds: references
                .iter()
                .all(|finding| matches!(finding.verdict, Verdict::Holds | Verdict::Unjudged)),
            references,
            not_judged,
        })
    }

    fn judge(
        &self,
        journal: &mut Journal,
        reference: &str,
        claim: &str,
    ) -> Result<(Verdict, String)> {
        let reader = self.index.repository.reader();
        Ok(if Note::number(reference).is_some() {
            let note = journal
                .find::<Note>(reference)?
                .map(|note| note.follow(&self.index, journal))
                .transpose()?;
            note.map_or((Verdict::Missing, "there is no such note".to_owned()), |note| {
                match (note.standing, note.freshness()) {
                    (Standing::Approved, Freshness::Current) => {
                        (Verdict::Holds, note.view().line())
                    }
                    (Standing::Draft, Freshness::Current) => (
                        Verdict::Unjudged,
                        format!("no person has approved {}", note.view().line()),
                    ),
                    _ => (Verdict::Outdated, note.view().line()),
                }
            })
        } else if is_commit(reference) {
            match reader.commit(reference) {
                Ok(commit) => (Verdict::Holds, format!("the commit {:?}", commit.subject)),
                Err(_) if reader.is_shallow() => {
                    (Verdict::Unjudged, "the clone is shallow, and may lack it".to_owned())
                }
                Err(_) if reference.bytes().all(|byte| byte.is_ascii_digit()) => {
                    (Verdict::Unjudged, "it is no commit, and may be just a number".to_owned())
                }
                Err(_) => (Verdict::Missing, "there is no such commit".to_owned()),
            }
        } else if reference.contains("://") {
            (Verdict::Unjudged, "it is outside the repository".to_owned())
        } else {
            let is_surely_code = claim.contains(&format!("`{reference}"))
                || reference.contains(['_', '/', ':', '('])
                || reference.starts_with(char::is_lowercase) && reference.contains('.');
            match self
                .judge_place(&regex!(r"\(.*\)$|\[.*\]$|(:[0-9]+)-[0-9]+$").replace(reference, "$1"))
            {
                (Verdict::Missing, _) if !is_surely_code => (
                    Verdict::Unjudged,
                    "nothing has that name, but it may be just a word; put code in backticks"
                        .to_owned(),
                ),
                judged => judged,
            }
        })
    }

    fn judge_place(&self, reference: &str) -> (Verdict, String) {
        let index = &self.index;
        let path = reference.split(':').next().unwrap_or_default();
        let Ok(relative) = index.relative(path) else {
            return (Verdict::Unjudged, "it is outside the repository".to_owned());
        };
        match self.place_named(reference, &relative) {
            Some(place) => {
                let symbol = place.symbol.map(|symbol| index.symbol((place.file, symbol)));
                let is_test = index.files[place.file].is_test(symbol);
                (
                    Verdict::Holds,
                    format!("{}{}", index.name_of(place), if is_test { ", a test" } else { "" }),
                )
            }
            None if index.holds(&relative) && path == reference => {
                (Verdict::Holds, "it is in the working tree".to_owned())
            }
            None => self.judge_absent(reference, &relative),
        }
    }

    /// More leniently than a command would: by the end of a path, by module, or the first of several.
    fn place_named(&self, reference: &str, path: &str) -> Option<Place> {
        let index = &self.index;
        let by_end_of_path = || {
            let whole = index.files.iter().find(|file| file.path.ends_with(&format!("/{path}")))?;
            index.locate(&reference.replacen(path, &whole.path, 1)).ok()
        };
        let dotted = reference.replace("::", ".");
        let is_meant = |file: usize, symbol: &Symbol| {
            let module =
                dotted.strip_suffix(&symbol.name).and_then(|module| module.strip_suffix('.'));
            symbol.answers_to(reference)
                || module.is_some_and(|module| {
                    index.modules(&module.replace('.', "/")).0.contains(&file)
                })
        };
        let by_symbol = || {
            let ((file, symbol), _) =
                index.symbols().find(|&((file, _), symbol)| is_meant(file, symbol))?;
            Some(Place { file, symbol: Some(symbol) })
        };
        index.locate(reference).ok().or_else(by_end_of_path).or_else(by_symbol)
    }

    /// Whether what the index lacks is surely not there.
    fn judge_absent(&self, reference: &str, path: &str) -> (Verdict, String) {
        let index = &self.index;
        let file = self.index.file(path);
        let unjudged = |why: &str| (Verdict::Unjudged, why.to_owned());
        let has_unknown_symbols = |file: &File| {
            file.outline.is_broken
                || file.outline.symbols.iter().all(|symbol| symbol.name.is_empty())
        };
        let is_path = path.contains('/')
            || (path.contains('.')
                && index.files.iter().any(|file| extension(&file.path) == extension(path)));
        let words = Bag::of(reference);
        let has_the_text = |file: &File| {
            words.terms().all(|term| file.outline.words.has(term))
                && index.text(file).is_some_and(|text| text.contains(reference))
        };

        if index.scan.ignored.iter().any(|ignored| is_within(path, ignored)) {
            unjudged("git ignores it, so it is not indexed")
        } else if reference.contains("::") && file.is_some_and(has_unknown_symbols) {
            unjudged("the file is there, but its symbols are not all known")
        } else if reference.starts_with('-')
            || reference.contains(|c: char| c.is_whitespace() || "=<>+*,".contains(c))
        {
            unjudged("it is no path or name")
        } else if file.is_some() {
            (Verdict::Missing, format!("{path} has no such symbol or line"))
        } else if let Some(file) = index.history.moved(path) {
            (Verdict::Missing, format!("it was moved to {}", index.files[file].path))
        } else if is_path {
            (Verdict::Missing, "there is no such path".to_owned())
        } else if index.files.iter().any(has_the_text) {
            unjudged("the text is in the repository, but no symbol has that name")
        } else {
            (Verdict::Missing, "nothing in the repository has that name".to_owned())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_told_from_prose() {
        let claim = "As n3 says, e.g. `total` and/or Cart.add() in src/cart.py, fixed in 3fa9c01, defaced by test_total.";
        assert_eq!(
            references(claim),
            ["n3", "total", "Cart.add()", "src/cart.py", "3fa9c01", "test_total"]
        );
    }
}
