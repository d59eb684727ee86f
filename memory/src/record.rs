//! What is stored of a memory. Changing these types changes the stored format.
//!
//! The parts change at different rates, so each is a record of its own: a repeat rewrites only the
//! small [`State`], and a new embedder only the [`Vectors`].

use std::sync::Arc;

use deja_model::{
    Attrs, Change, Evaluation, Input, Kind, Media, MemoryId, Name, Proposal, Reason, Severity,
    Standing, Timestamp, Trace, clip, headline, limits,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::clock::Age;
use crate::facts::Successor;
use crate::fixes::Notes;
use crate::links::Links;
use crate::novelty::{Histogram, Rhythm, Usual};
use crate::provenance::{Origin, Provenance};
use crate::strength::{Moment, Strength};
use deja_embed::Vector;

const MAX_EVENTS: usize = 3;
const MAX_EXAMPLES: usize = 3;
const EXAMPLE_BYTES: usize = 300;
const MAX_RELIED_ON: usize = 8;
const MAX_TRACES: usize = 12;
/// Past this many subjects an event is everywhere, and one more is no news, unless it is an alert.
const MAX_SUBJECTS: usize = 64;

/// The input that started a memory.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Body {
    pub(crate) kind: Kind,
    /// That input's id; empty for what deja wrote itself.
    pub(crate) origin: Name,
    pub(crate) source: Name,
    pub(crate) subject: Name,
    pub(crate) scope: Name,
    pub(crate) title: String,
    pub(crate) text: String,
    pub(crate) attrs: Attrs,
    pub(crate) severity: Severity,
    /// The key that its repeats have; zero if it has none.
    pub(crate) shape: u64,
    /// How rare its title's words were when it came.
    pub(crate) title_rarity: f32,
    /// The turn before it in the same conversation or log.
    pub(crate) follows: Option<MemoryId>,
    pub(crate) is_gist: bool,
}

impl Body {
    /// Whether an example of this shape would stay apart, and not join again as a repeat.
    pub(crate) fn can_split_off(&self, shape: u64) -> bool {
        self.kind != Kind::Event || shape != self.shape
    }

    pub(crate) fn of(input: &Input, kind: Kind, origin: Name) -> Self {
        Self {
            kind,
            origin,
            source: input.source.clone(),
            subject: input.subject.clone(),
            scope: input.scope.clone(),
            title: input.title.clone(),
            text: input.text.clone(),
            attrs: input.attrs.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn first_origin(&self) -> Origin {
        Origin::of(&self.source, &self.subject)
    }

    /// What stands for it in an answer.
    pub(crate) fn headline(&self) -> Arc<str> {
        match self.kind {
            // A summary's title says too little to act on.
            Kind::Episode | Kind::Summary => headline("", &self.text).into(),
            Kind::Fact if !self.title.is_empty() && !self.text.is_empty() => {
                // A document's first line is often its title again.
                let text = self.text.trim_start_matches(['#', ' ']);
                let rest = text.strip_prefix(&self.title).filter(|rest| rest.starts_with('\n'));
                let text = headline("", rest.unwrap_or(&self.text).trim_start());
                headline("", &format!("{}: {text}", self.title)).into()
            }
            _ => headline(&self.title, &self.text).into(),
        }
    }

    /// The input again, as far as novelty and recall look at it.
    pub(crate) fn to_input(&self) -> Input {
        let mut input = Input::event(&self.text);
        input.title.clone_from(&self.title);
        input.source = self.source.clone();
        input.subject = self.subject.clone();
        input.scope = self.scope.clone();
        input.attrs = self.attrs.clone();
        input
    }
}

/// What has happened to a memory since.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) count: u64,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    pub(crate) born: Age,
    /// The newest memory's id when this one was last repeated or used.
    pub(crate) active: MemoryId,
    /// The newest first.
    pub(crate) events: SmallVec<[Name; MAX_EVENTS]>,
    pub(crate) examples: Vec<Example>,
    pub(crate) provenance: Provenance,
    pub(crate) usual: Usual,
    /// Hashes of the subjects and labels that it was seen with, other than the first.
    pub(crate) subjects: Vec<u32>,
    /// Missing until the first repeat.
    pub(crate) rhythm: Option<Rhythm>,
    pub(crate) histogram: Option<Box<Histogram>>,
    /// What last made a repeat news, and when.
    pub(crate) news: Option<(Reason, Timestamp)>,
    /// What it was most like when it came.
    pub(crate) like: Option<MemoryId>,
    /// Whether that was the same problem, so that its fixes are this one's too.
    pub(crate) is_like_same_problem: bool,
    /// Whether a person has reworded it, so that no later input's wording stands for it.
    pub(crate) is_edited: bool,
    pub(crate) review: Option<Box<Review>>,
    pub(crate) strength: Strength,
    pub(crate) evaluation: Evaluation,
    pub(crate) helped: u16,
    pub(crate) misled: u16,
    pub(crate) fixes: Notes,
    /// The newest first.
    pub(crate) media: Vec<Media>,
    pub(crate) links: Links,
    /// Whether it has happened since it was last resolved.
    pub(crate) is_open: bool,
    /// What was recorded or used as a fix while it was open.
    pub(crate) relied_on: Vec<MemoryId>,
    pub(crate) pinned: bool,
    pub(crate) muted_until: Option<Timestamp>,
    /// The later fact that replaced it, or seems to have.
    pub(crate) successor: Option<Successor>,
    /// The matter that this fact settles.
    pub(crate) key: Option<Name>,
    /// The facts that this one will replace once a person approves it.
    pub(crate) would_replace: Vec<MemoryId>,
    /// Whether this fact is a standing rule.
    pub(crate) always: bool,
    /// A person has said that this fact still holds, whatever the facts up to this id seem to say.
    pub(crate) holds_despite: MemoryId,
    /// Who sent all of its inputs, and so may retract it.
    pub(crate) sole_sender: Option<Name>,
    /// The ids and shapes of the memories that were merged into it.
    pub(crate) absorbed: Vec<(MemoryId, u64)>,
    pub(crate) history: Vec<Trace>,
}

/// Another wording that joined a memory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Example {
    pub(crate) text: String,
    pub(crate) shape: u64,
    /// Missing if it was stored before origins were.
    pub(crate) origin: Option<Origin>,
}

/// What people and agents have said about a memory. Most have none of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Review {
    pub(crate) standing: Standing,
    pub(crate) author: Option<Name>,
    /// For a draft note, the event that it is on.
    pub(crate) concerns: Option<MemoryId>,
    pub(crate) proposal: Option<Proposal>,
    /// Since when it has waited for a person.
    pub(crate) since: Age,
    pub(crate) pin_name: Option<Name>,
}

impl State {
    /// Makes it a draft if the input has an author.
    pub(crate) fn written_by(mut self, input: &Input) -> Self {
        let draft = |author: &Name| Review {
            standing: Standing::Draft,
            author: Some(author.clone()),
            since: self.born,
            ..Review::default()
        };
        self.review = input.author.as_ref().map(draft).map(Box::new);
        self.sole_sender = input.sender.clone().or(input.author.clone());
        self
    }

    pub(crate) fn standing(&self) -> Standing {
        self.review.as_ref().map(|review| review.standing).unwrap_or_default()
    }

    pub(crate) fn awaits_review(&self) -> bool {
        let is_current_draft = self.standing() == Standing::Draft && self.superseded_by().is_none();
        is_current_draft || self.is_proposed()
    }

    /// The fact that replaced it for certain.
    pub(crate) fn superseded_by(&self) -> Option<MemoryId> {
        self.successor.filter(|later| later.is_certain).map(|later| later.by)
    }

    /// The fact that may have changed it.
    pub(crate) fn outdated_by(&self) -> Option<MemoryId> {
        self.successor.filter(|later| !later.is_certain).map(|later| later.by)
    }

    /// Whether an agent has asked that it be forgotten.
    pub(crate) fn is_proposed(&self) -> bool {
        self.review.as_ref().is_some_and(|review| review.proposal.is_some())
    }

    pub(crate) fn pin_name(&self) -> Option<&Name> {
        self.review.as_ref()?.pin_name.as_ref()
    }

    pub(crate) fn add_event(&mut self, id: Name, time: Timestamp) {
        self.histogram.get_or_insert_with(|| Histogram::starting(self.first).into()).count(time);
        self.count += 1;
        self.first = self.first.min(time);
        self.last = self.last.max(time);
        self.events.truncate(MAX_EVENTS - 1);
        self.events.insert(0, id);
    }

    pub(crate) fn add_example(&mut self, text: &str, shape: u64, origin: Origin) -> bool {
        let text = clip(text, EXAMPLE_BYTES);
        let is_wanted = self.examples.len() < MAX_EXAMPLES
            && self.examples.iter().all(|held| held.text != text);
        if is_wanted {
            self.examples.push(Example { text: text.to_owned(), shape, origin: Some(origin) });
        }
        is_wanted
    }

    /// Whether a subject, with an alert's labels if it has any, is news to this memory.
    pub(crate) fn add_subject(&mut self, subject: u32, labels: u32) -> bool {
        let is_full = self.subjects.len() == MAX_SUBJECTS;
        if self.subjects.contains(&(subject ^ labels)) || (is_full && labels == 0) {
            return false;
        } else if is_full {
            self.subjects.remove(0);
        }
        self.subjects.push(subject ^ labels);
        true
    }

    /// Ends it for one subject and set of labels or, if it has no such part, for all.
    pub(crate) fn resolve(&mut self, subject: u32, labels: u32) {
        let parts = self.provenance.parts_mut();
        let is_meant =
            |origin: Origin, own: u32| origin.subject == subject && (labels == 0 || own == labels);
        let has_part = parts.iter().any(|part| is_meant(part.origin, part.labels));
        if !has_part && labels != 0 && self.subjects.contains(&(subject ^ labels)) {
            // Its part has given way to later ones. If it fires again, it is news as a new subject.
            return self.subjects.retain(|&known| known != subject ^ labels);
        }
        parts
            .iter_mut()
            .for_each(|part| part.is_open &= has_part && !is_meant(part.origin, part.labels));
        self.is_open = parts.iter().any(|part| part.is_open);
    }

    /// Takes over the counts, notes, links and credit of a newer near-duplicate.
    pub(crate) fn absorb(&mut self, other: &Self, now: Moment) {
        let count = self.count + other.count;
        other.events.iter().rev().for_each(|id| self.add_event(id.clone(), other.last));
        (self.count, self.first) = (count, self.first.min(other.first));
        self.active = self.active.max(other.active);
        self.helped = self.helped.saturating_add(other.helped);
        self.misled = self.misled.saturating_add(other.misled);
        self.muted_until = self.muted_until.max(other.muted_until);
        if other.strength.at(now) > self.strength.at(now) {
            self.strength = other.strength;
        }
        if matches!(other.evaluation, Evaluation::Rewarded | Evaluation::Penalised) {
            self.evaluation = other.evaluation;
        }
        other.fixes.iter().rev().for_each(|note| self.fixes.add(note.clone()));
        self.provenance.absorb(&other.provenance);
        for link in other.links.alive(now.age) {
            self.links.strengthen(link.kind, link.to, link.weight(now.age), now.age);
        }
        self.is_open |= other.is_open;
        other.relied_on.iter().for_each(|&memory| self.rely_on(memory));
    }

    pub(crate) fn ask_to_replace(&mut self, fact: MemoryId) {
        if self.would_replace.len() < limits::REFERENCES && !self.would_replace.contains(&fact) {
            self.would_replace.push(fact);
        }
    }

    pub(crate) fn rely_on(&mut self, memory: MemoryId) {
        if self.is_open && self.relied_on.len() < MAX_RELIED_ON && !self.relied_on.contains(&memory)
        {
            self.relied_on.push(memory);
        }
    }

    pub(crate) fn trace(&mut self, change: Change, time: Timestamp, now: Moment) {
        if self.history.len() == MAX_TRACES {
            self.history.remove(0);
        }
        self.history.push(Trace { time, change, strength: self.strength.at(now) });
    }

    /// At least its encoded size. It is reckoned, not measured, so that what is forgotten does not
    /// depend on when commits fall.
    pub(crate) fn size(&self) -> usize {
        let events: usize = self.events.iter().map(|id| id.len() + 2).sum();
        let examples: usize = self.examples.iter().map(|example| example.text.len() + 24).sum();
        let media: usize =
            self.media.iter().map(|media| media.name.len() + media.caption.len() + 76).sum();
        let lists = self.links.len()
            + self.history.len()
            + self.absorbed.len()
            + self.relied_on.len()
            + self.would_replace.len();
        let names: usize = self.key.iter().chain(&self.sole_sender).map(|name| name.len()).sum();
        let rhythm = if self.count > 1 { 96 } else { 0 };
        let review = self.review.as_ref().map_or(0, |review| {
            160 + review.proposal.as_ref().map_or(0, |proposal| proposal.reason.len() + 64)
        });
        72 + rhythm
            + names
            + review
            + events
            + examples
            + self.fixes.size()
            + self.provenance.size()
            + self.usual.size()
            + media
            + 15 * lists
            + 5 * self.subjects.len()
    }
}

/// A memory's embeddings.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Vectors {
    /// The fingerprint of the model that made them.
    pub(crate) embedder: u32,
    pub(crate) lead: Vector,
    /// One for each later passage of a long text; missing until idle time has made them.
    pub(crate) later: Option<Vec<Vector>>,
}
