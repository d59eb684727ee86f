//! Where a memory's inputs came from: a bounded record of its sources and subjects, each with its
//! latest wording and state.

use deja_model::{
    Attrs, Filter, Input, Name, SeenOn, Timestamp, clip, filled, headline, stable_hash,
};
use serde::{Deserialize, Serialize};

use crate::seen::name_hash;

const MAX_PARTS: usize = 64;
/// How many of them, the latest, keep their wording.
const MAX_WORDINGS: usize = 24;
/// The latest repeats that were news. A note is most often about one of them.
const MAX_NOTABLE: usize = 8;
const TITLE_BYTES: usize = 300;
const TEXT_BYTES: usize = 600;

/// The hashes of a source and a subject.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) source: u32,
    pub(crate) subject: u32,
}

impl Origin {
    pub(crate) fn of(source: &str, subject: &str) -> Self {
        Self { source: name_hash(source), subject: name_hash(subject) }
    }
}

/// A hash of an alert's fingerprint or labels, which tell it from others with its wording and
/// subject. Zero for any other event.
pub(crate) fn labels_of(attrs: &Attrs) -> u32 {
    if let Some(fingerprint) = attrs.text("fingerprint") {
        return name_hash(&fingerprint).max(1);
    } else if attrs.text("alertname").is_none() {
        return 0;
    }
    let labels = attrs.pairs().filter(|(key, _)| !key.eq_ignore_ascii_case("status"));
    labels.fold(0, |all, (key, value)| all ^ stable_hash([key, &value]) as u32).max(1)
}

/// The inputs of one source, subject and set of labels.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) origin: Origin,
    pub(crate) labels: u32,
    pub(crate) source: Name,
    pub(crate) subject: Name,
    pub(crate) count: u64,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    /// The id, title and start of the latest.
    pub(crate) event: Name,
    pub(crate) title: String,
    pub(crate) text: String,
    /// Whether it has happened since it was last resolved.
    pub(crate) is_open: bool,
    /// Hashes of the images and files that came with them.
    pub(crate) media: Vec<u32>,
    /// Whether a fix was recorded on one of them.
    pub(crate) is_noted: bool,
    /// Orders the parts by their latest input, where their times are equal.
    turn: u64,
}

impl Part {
    pub(crate) fn has_wording(&self) -> bool {
        !self.title.is_empty() || !self.text.is_empty()
    }

    pub(crate) fn headline(&self) -> &str {
        headline(&self.title, &self.text)
    }

    pub(crate) fn forget_wording(&mut self) {
        (self.title, self.text) = Default::default();
    }

    fn recency(&self) -> (Timestamp, u64) {
        (self.last, self.turn)
    }

    pub(crate) fn matches(&self, filter: &Filter) -> bool {
        filter.source.as_ref().is_none_or(|source| *source == self.source)
            && filter.subject.as_ref().is_none_or(|subject| *subject == self.subject)
            && filter.since.is_none_or(|since| self.last >= since)
            && filter.until.is_none_or(|until| self.first <= until)
    }

    pub(crate) fn view(&self) -> SeenOn {
        filled!(SeenOn {
            source: self.source.clone(),
            subject: self.subject.clone(),
            count: self.count,
            last: self.last,
            text: self.headline().to_owned(),
            resolved: !self.is_open,
        })
    }
}

/// One input, as it is counted.
pub(crate) struct Arrival<'a> {
    pub(crate) input: &'a Input,
    pub(crate) origin: Origin,
    pub(crate) labels: u32,
    pub(crate) id: &'a Name,
    pub(crate) time: Timestamp,
    /// An agent's wording must not pass for that of a memory that no agent wrote.
    pub(crate) may_be_shown: bool,
}

/// Empty until a memory's first repeat. From then on, the first part is that of its first input.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Provenance {
    parts: Vec<Part>,
    /// Copies of parts, as they were after an input that was news. The latest is last.
    notable: Vec<Part>,
    turns: u64,
}

impl Provenance {
    pub(crate) fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub(crate) fn parts_mut(&mut self) -> &mut [Part] {
        &mut self.parts
    }

    /// The latest part that has its wording, of those that `filter` matches.
    pub(crate) fn latest(&self, filter: &Filter) -> Option<&Part> {
        let matching = self.parts.iter().filter(|part| part.has_wording() && part.matches(filter));
        matching.max_by_key(|part| part.recency())
    }

    /// The latest first.
    pub(crate) fn by_recency(&self) -> Vec<&Part> {
        let mut parts = Vec::from_iter(&self.parts);
        parts.sort_by_key(|part| std::cmp::Reverse(part.recency()));
        parts
    }

    pub(crate) fn find(&mut self, origin: Origin, labels: u32) -> Option<&mut Part> {
        self.parts.iter_mut().find(|part| part.origin == origin && part.labels == labels)
    }

    /// Counts an input, and returns its part.
    pub(crate) fn count(&mut self, arrival: &Arrival) -> &mut Part {
        let Arrival { input, origin, labels, id, time, may_be_shown } = *arrival;
        let known =
            self.parts.iter().position(|part| part.origin == origin && part.labels == labels);
        let index = known.unwrap_or_else(|| {
            let (source, subject) = (input.source.clone(), input.subject.clone());
            let empty = Part { first: time, last: time, is_open: true, ..Part::default() };
            self.add(Part { origin, labels, source, subject, ..empty })
        });
        if may_be_shown && !self.parts[index].has_wording() {
            self.make_room_for_wording();
        }
        self.turns += 1;
        let part = &mut self.parts[index];
        part.count += 1;
        part.first = part.first.min(time);
        if time >= part.last {
            (part.last, part.turn) = (time, self.turns);
            part.event.clone_from(id);
            if may_be_shown {
                clip(&input.title, TITLE_BYTES).clone_into(&mut part.title);
                clip(&input.text, TEXT_BYTES).clone_into(&mut part.text);
            }
        }
        part
    }

    /// Whether the input that was counted last was the first from its source. With so many parts
    /// that some may have been dropped, there is no telling.
    pub(crate) fn is_new_source(&self, source: u32) -> bool {
        let own = self.parts.iter().filter(|part| part.origin.source == source);
        self.parts.len() < MAX_PARTS && own.map(|part| part.count).sum::<u64>() == 1
    }

    /// Keeps the wording of the input that was counted last, although later ones will follow it.
    pub(crate) fn keep_notable(&mut self, id: &Name) {
        let Some(part) = self.parts.iter().find(|part| part.event == *id) else { return };
        self.notable.push(part.clone());
        if self.notable.len() > MAX_NOTABLE {
            self.notable.remove(0);
        }
    }

    /// The input with this id or, if it is no longer kept, the latest that came from its source.
    pub(crate) fn input(&self, id: Option<&Name>, source: Option<u32>) -> Option<&Part> {
        let is_from_source = |part: &&Part| source.is_none_or(|it| it == part.origin.source);
        let mut kept = self.notable.iter().rev().chain(&self.parts).filter(is_from_source);
        kept.find(|part| Some(&part.event) == id)
            .or_else(|| self.parts.iter().filter(is_from_source).max_by_key(|part| part.recency()))
    }

    pub(crate) fn forget_notable(&mut self) {
        self.notable.clear();
    }

    /// Drops every wording, as when a person has rewritten the memory.
    pub(crate) fn forget_wordings(&mut self) {
        self.forget_notable();
        self.parts.iter_mut().for_each(Part::forget_wording);
    }

    /// Takes over the parts of a memory that is merged into this one.
    pub(crate) fn absorb(&mut self, other: &Self) {
        for part in &other.parts {
            match self.find(part.origin, part.labels) {
                Some(own) => own.absorb(part.clone()),
                None => {
                    self.make_room_for_wording();
                    self.add(part.clone());
                }
            }
        }
    }

    /// Takes out the parts that `filter` matches. If the first is one, the latest with a wording
    /// takes its place.
    pub(crate) fn remove(&mut self, filter: &Filter) -> Vec<Part> {
        let loses_first = self.parts.first().is_some_and(|first| first.matches(filter));
        let removed: Vec<Part> = self.parts.extract_if(.., |part| part.matches(filter)).collect();
        self.notable.retain(|kept| removed.iter().all(|part| part.source != kept.source));
        if loses_first {
            self.parts.sort_by_key(|part| std::cmp::Reverse((part.has_wording(), part.recency())));
        }
        removed
    }

    fn add(&mut self, part: Part) -> usize {
        while self.parts.len() >= MAX_PARTS {
            self.coarsen();
        }
        self.parts.push(part);
        self.parts.len() - 1
    }

    /// Counts the stalest subject under its source alone, so that forgetting a source stays exact.
    /// With only sources left, the stalest is no longer recorded.
    fn coarsen(&mut self) {
        let is_bare = |part: &Part| part.subject.is_empty() && part.labels == 0;
        let later = self.parts.iter().enumerate().skip(1);
        let Some((index, _)) =
            later.min_by_key(|(_, part)| (is_bare(part), part.is_noted, part.recency()))
        else {
            return;
        };
        let mut part = self.parts.remove(index);
        if is_bare(&part) {
            return;
        }
        part.forget_wording();
        (part.origin, part.labels) = (Origin::of(&part.source, ""), 0);
        (part.subject, part.event, part.is_open) = Default::default();
        match self.find(part.origin, 0) {
            Some(own) => own.absorb(part),
            None => self.parts.push(part),
        }
    }

    fn make_room_for_wording(&mut self) {
        if self.parts.iter().filter(|part| part.has_wording()).count() >= MAX_WORDINGS {
            let worded = self.parts.iter_mut().filter(|part| part.has_wording());
            worded.min_by_key(|part| part.recency()).into_iter().for_each(Part::forget_wording);
        }
    }

    /// At least its encoded size.
    pub(crate) fn size(&self) -> usize {
        let size = |part: &Part| {
            let names = part.source.len() + part.subject.len() + part.event.len();
            53 + names + part.title.len() + part.text.len() + 5 * part.media.len()
        };
        self.parts.iter().chain(&self.notable).map(size).sum()
    }
}

impl Part {
    fn absorb(&mut self, mut other: Self) {
        if other.last > self.last && other.has_wording() {
            std::mem::swap(self, &mut other);
        }
        self.count += other.count;
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.is_open |= other.is_open;
        self.is_noted |= other.is_noted;
        self.media.extend(other.media);
        self.media.truncate(deja_model::limits::MEDIA);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_subjects_fits_and_each_source_keeps_its_count() {
        let mut provenance = Provenance::default();
        for number in 0..1000 {
            let (source, subject) =
                (["staging", "production"][number % 2], format!("pod-{number}"));
            let input = filled!(Input {
                source: source.into(),
                subject: subject.as_str().into(),
                ..Input::event(&subject)
            });
            provenance.count(&Arrival {
                input: &input,
                origin: Origin::of(source, &subject),
                labels: 0,
                id: &Name::default(),
                time: Timestamp::default(),
                may_be_shown: true,
            });
        }
        assert!(provenance.parts().len() <= MAX_PARTS);
        assert_eq!(provenance.latest(&Filter::default()).unwrap().text, "pod-999");
        let removed = provenance.remove(&filled!(Filter { source: Some("staging".into()) }));
        assert_eq!(removed.iter().map(|part| part.count).sum::<u64>(), 500);
        assert_eq!(provenance.parts()[0].text, "pod-999");
    }
}
