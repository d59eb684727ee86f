//! One hunk, fitted to a file: where it goes, and what it must say there.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::alignment::{Alignment, Tokens, indent};
use super::recipe::Hunk;
use crate::text::regex;

/// The tokens on each side of a change that pin it to its place.
const EDGE: usize = 12;

/// Old names, and what they are called now.
pub(super) type Renames = HashMap<String, String>;
/// Bytes of a file, and what replaces them.
pub(super) type Splice = (Range<usize>, String);

/// Where the old code can be read in two ways, each is tried.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    /// Changes single tokens where it can, and inserts after the line that came before.
    Tokens,
    /// Replaces whole lines, and inserts before the line that came after.
    Lines,
}

pub(super) struct Placement<'a> {
    hunk: &'a Hunk,
    pub(super) file: Rc<Tokens>,
    /// The hunk's lines before the fix.
    old: Tokens,
    /// Its removed tokens.
    removed: Range<usize>,
    alignment: Alignment,
    stretch: Range<usize>,
    /// Whether the file is more like the hunk's lines after the fix.
    pub(super) is_applied: bool,
    /// How like the one or the other it is.
    pub(super) quality: f32,
}

impl<'a> Placement<'a> {
    pub(super) fn new(hunk: &'a Hunk, file: Rc<Tokens>) -> Option<Self> {
        let [old, new] = [&hunk.removed, &hunk.added]
            .map(|middle| Tokens::of(format!("{}{middle}{}", hunk.before, hunk.after)));
        let removed =
            old.before(hunk.before.len())..old.before(hunk.before.len() + hunk.removed.len());
        let (alignment, stretch) = Alignment::find(&old.keys, &file.keys)?;
        let wider = stretch.start.saturating_sub(new.keys.len())
            ..file.keys.len().min(stretch.end + new.keys.len());
        let fixed = Alignment::within(&new.keys, &file.keys, wider.clone())?;
        // In a table, added lines are much like their neighbours, and seem to be there when they are not.
        let is_intact = |side: &Tokens| {
            let middle = removed.start..side.keys.len() - (old.keys.len() - removed.end);
            let run = &side.keys
                [middle.start.saturating_sub(EDGE)..side.keys.len().min(middle.end + EDGE)];
            file.keys[wider.clone()].windows(run.len().max(1)).any(|window| window == run)
        };
        let aligned = alignment.places[removed.clone()].iter().flatten();
        let lines = aligned.clone().min().zip(aligned.max()).map(|(&first, &last)| {
            file.before(file.line(first).start)..file.before(file.line(last).end)
        });
        let has_removed_lines =
            lines.is_some_and(|lines| file.keys[lines] == old.keys[removed.clone()]);
        let is_applied = match (has_removed_lines || is_intact(&old), is_intact(&new)) {
            (true, false) => false,
            (false, true) => true,
            _ => fixed.score > alignment.score,
        };
        let mut placement = Self {
            hunk,
            is_applied,
            quality: alignment.quality().max(fixed.quality()),
            file,
            old,
            removed,
            alignment,
            stretch,
        };
        // Tokens cannot tell whether a change of indentation has been made.
        placement.is_applied |= fixed.score == placement.alignment.score
            && placement
                .whole_lines(&Renames::default())
                .is_none_or(|(at, text)| placement.file.text[at] == text);
        Some(placement)
    }

    fn is_kept(&self, token: usize) -> bool {
        self.alignment
            .places
            .get(token)
            .copied()
            .flatten()
            .is_some_and(|place| self.file.keys[place] == self.old.keys[token])
    }

    /// Names that stand between kept tokens where others stood, which are no longer used there.
    pub(super) fn renames(&self) -> impl Iterator<Item = (String, String)> {
        let is_name = |token: &str| token.starts_with(|c: char| c.is_alphabetic() || c == '_');
        self.alignment.places.iter().enumerate().filter_map(move |(token, &place)| {
            let (old, new) = (self.old.token(token), self.file.token(place?));
            let is_framed =
                [token.wrapping_sub(1), token + 1].iter().any(|&beside| self.is_kept(beside));
            let is_gone = !(0..self.old.keys.len())
                .any(|other| self.old.keys[other] == self.old.keys[token] && self.is_kept(other));
            let is_new = !self.old.keys.contains(&self.file.keys[place?]);
            let is_used_nearby =
                self.file.keys[self.stretch.clone()].contains(&self.old.keys[token]);
            let is_everywhere = || {
                (0..self.old.keys.len())
                    .filter(|&other| {
                        self.old.keys[other] == self.old.keys[token]
                            && self.alignment.places[other]
                                .is_some_and(|at| self.file.token(at) == new)
                    })
                    .count()
                    > 1
            };
            (is_name(old)
                && is_name(new)
                && is_framed
                && is_gone
                && is_new
                && (!is_used_nearby || is_everywhere()))
            .then(|| (old.to_owned(), new.to_owned()))
        })
    }

    pub(super) fn splices(&self, strategy: Strategy, renames: &Renames) -> Option<Vec<Splice>> {
        match strategy {
            _ if self.removed.is_empty() => Some(vec![self.insertion(strategy, renames)?]),
            Strategy::Tokens => {
                self.single_tokens(renames).or_else(|| Some(vec![self.whole_lines(renames)?]))
            }
            Strategy::Lines => Some(vec![self.whole_lines(renames)?]),
        }
    }

    /// The added lines under today's names, indented as the line of the old `token` now is.
    fn added_lines(&self, token: usize, renames: &Renames) -> Option<String> {
        let (from, to) = (self.old.indent(token), self.file.indent(self.alignment.places[token]?));
        let shift = |line: &str| match line.strip_prefix(from) {
            _ if line.trim().is_empty() => "\n".to_owned(),
            Some(rest) => format!("{to}{rest}"),
            None => format!(
                "{}{}",
                &to[..to.len().saturating_sub(from.len().saturating_sub(indent(line).len()))],
                line.trim_start()
            ),
        };
        Some(renamed(&self.hunk.added, renames).split_inclusive('\n').map(shift).collect())
    }

    fn insertion(&self, strategy: Strategy, renames: &Renames) -> Option<Splice> {
        let gap = self.removed.start;
        let places = &self.alignment.places;
        let before = (0..gap).rev().find(|&token| self.is_kept(token));
        let after = (gap..places.len()).find(|&token| self.is_kept(token));
        // A side whose nearest lines are gone says less about where the gap is.
        let distance = |token: Option<usize>, from: usize| {
            token.map_or(usize::MAX, |token| token.abs_diff(from))
        };
        let prefers_before = distance(before, gap.wrapping_sub(1)) <= distance(after, gap);
        match (before, after) {
            (Some(token), _)
                if after.is_none() || prefers_before == (strategy == Strategy::Tokens) =>
            {
                let end = self.file.line(places[token]?).end;
                let blank_lines = self
                    .hunk
                    .before
                    .lines()
                    .rev()
                    .take_while(|line| line.trim().is_empty())
                    .count();
                let at = end
                    + self.file.text[end..]
                        .bytes()
                        .take(blank_lines)
                        .take_while(|&byte| byte == b'\n')
                        .count();
                let line_end = if self.file.text[..at].ends_with('\n') { "" } else { "\n" };
                Some((at..at, format!("{line_end}{}", self.added_lines(token, renames)?)))
            }
            (_, token) => {
                let start = self.file.line(places[token?]?).start;
                Some((start..start, self.added_lines(token?, renames)?))
            }
        }
    }

    fn whole_lines(&self, renames: &Renames) -> Option<Splice> {
        let places = &self.alignment.places;
        let mut aligned = self.removed.clone().filter_map(|token| Some((token, places[token]?)));
        let (token, first) = aligned.next()?;
        let last = aligned.next_back().map_or(first, |(_, last)| last);
        let (mut at, mut text) = (
            self.file.line(first).start..self.file.line(last).end,
            self.added_lines(token, renames)?,
        );
        // A formatter may have joined the lines with their neighbours.
        let kept_in = |mut tokens: Range<usize>| {
            tokens.any(|token| {
                self.is_kept(token)
                    && places[token].is_some_and(|place| at.contains(&self.file.spans[place].start))
            })
        };
        let (is_joined_before, is_joined_after) =
            (kept_in(0..self.removed.start), kept_in(self.removed.end..places.len()));
        if is_joined_before {
            (at.start, text) = (self.file.spans[first].start, text.trim_start().to_owned());
        }
        if is_joined_after {
            (at.end, text) = (self.file.spans[last].end, text.trim_end().to_owned());
        }
        // An indentation that is all that changes is judged by the lines around.
        let context = (0..self.removed.start)
            .rev()
            .chain(self.removed.end..places.len())
            .find(|&token| self.is_kept(token));
        if let Some(token) = context
            .filter(|_| self.hunk.removed.split_whitespace().eq(self.hunk.added.split_whitespace()))
        {
            text = self.added_lines(token, renames)?;
        }
        Some((at, text))
    }

    /// For a fix within its lines. What else has changed on those since is left alone.
    fn single_tokens(&self, renames: &Renames) -> Option<Vec<Splice>> {
        let removed = &self.hunk.removed;
        let added = Tokens::of(self.hunk.added.clone());
        if !removed.lines().map(indent).eq(added.text.lines().map(indent)) {
            return None;
        }
        let place = |token: usize| {
            Some(
                self.file.spans[(*self.alignment.places.get(self.removed.start + token)?)?].clone(),
            )
        };
        let changes = capture_diff_slices(
            Algorithm::Myers,
            &self.old.keys[self.removed.clone()],
            &added.keys,
        );
        let splice = |change: &similar::DiffOp| {
            let (old, new) = (change.old_range(), change.new_range());
            // What is only put in or taken out brings the spaces beside it along.
            let (side, tokens) = match old.is_empty() {
                true => (&added, new.clone()),
                false => (&self.old, self.removed.start + old.start..self.removed.start + old.end),
            };
            let has_space = |a: usize, b: usize| {
                (old.is_empty() || new.is_empty())
                    && a.max(b) < side.keys.len()
                    && side.line(a) == side.line(b)
            };
            let (start, from) = match has_space(tokens.start.wrapping_sub(1), tokens.start) {
                true => (
                    place(old.start.checked_sub(1)?)?.end,
                    added.spans.get(new.start.checked_sub(1)?)?.end,
                ),
                false => (place(old.start)?.start, added.spans.get(new.start)?.start),
            };
            let (end, to) = match has_space(tokens.end - 1, tokens.end) {
                true => (place(old.end)?.start, added.spans.get(new.end)?.start),
                false => (
                    place(old.end.checked_sub(1)?)?.end,
                    added.spans.get(new.end.checked_sub(1)?)?.end,
                ),
            };
            let text =
                added.text.get(from..to).filter(|text| start <= end && !text.contains('\n'))?;
            Some((start..end, renamed(text, renames)))
        };
        let splices: Vec<Splice> = changes
            .iter()
            .filter(|change| change.tag() != DiffTag::Equal)
            .map(splice)
            .collect::<Option<_>>()?;
        Some(splices).filter(|splices| {
            !splices.is_empty() && splices.is_sorted_by(|a, b| a.0.end <= b.0.start)
        })
    }
}

fn renamed(text: &str, renames: &Renames) -> String {
    regex!(r"[A-Za-z0-9_]+")
        .replace_all(text, |name: &regex::Captures| {
            renames.get(&name[0]).map_or(&name[0], String::as_str).to_owned()
        })
        .into_owned()
}

/// Of splices that overlap, the later one is made.
pub(super) fn spliced(text: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|(at, _)| (at.start, at.end));
    let mut text = text.to_owned();
    let mut untouched = text.len();
    for (at, new) in splices.into_iter().rev() {
        if at.end <= untouched {
            untouched = at.start;
            text.replace_range(at, &new);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::super::Recipe;
    use super::*;

    const BUGGY: &str = "def total(items, rate):\n    gross = sum(item.price for item in items)\n    if gross > limit('eu'):\n        gross = discount(gross, items)\n    return gross * rate\n";

    fn fitted(fixed: &str, now: &str) -> String {
        let recipe =
            Recipe::between([(String::new(), Some(BUGGY.to_owned()), fixed.to_owned())]).unwrap();
        let file = Rc::new(Tokens::of(now.to_owned()));
        let placements: Vec<_> = recipe
            .hunks
            .iter()
            .map(|hunk| Placement::new(hunk, Rc::clone(&file)).unwrap())
            .collect();
        let renames = placements.iter().flat_map(Placement::renames).collect();
        spliced(
            now,
            placements
                .iter()
                .filter(|placement| !placement.is_applied)
                .flat_map(|placement| placement.splices(Strategy::Tokens, &renames).unwrap())
                .collect(),
        )
    }

    #[test]
    fn every_kind_of_fix_survives_every_kind_of_drift_and_is_not_made_twice() {
        let fixes: [fn(&str) -> String; 5] = [
            |text| text.replace("> limit", ">= limit"),
            |text| text.replace("* rate", "* abs(rate)"),
            |text| text.replace("    return", "    check(gross)\n    return"),
            |text| text.replace("    if gross > limit('eu'):\n        gross =", "    gross ="),
            |text| text.replace("    return", "        return"),
        ];
        let drifts: [fn(String) -> String; 5] = [
            |text| format!("import os\n\n\n{text}\n\ndef other(items):\n    return sum(items)\n"),
            |text| text.replace("gross", "amount"),
            |text| {
                format!(
                    "class Cart:\n{}",
                    text.lines().map(|line| format!("    {line}\n")).collect::<String>()
                )
            },
            |text| {
                text.replace('\'', "\"")
                    .replace("sum(item", "sum(\n        item")
                    .replace("in items)", "in items\n    )")
            },
            |text| text.replace("(items, rate)", "(items: list[Item], rate: float) -> float"),
        ];
        for (fixed, drift) in fixes.iter().flat_map(|fix| drifts.map(|drift| (fix(BUGGY), drift))) {
            let wanted = drift(fixed.clone());
            assert_eq!(fitted(&fixed, &drift(BUGGY.to_owned())), wanted);
            assert_eq!(fitted(&fixed, &wanted), wanted);
        }
    }
}
