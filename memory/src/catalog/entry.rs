//! What RAM holds of every memory: just enough to rank it and to judge whether to keep it.

use deja_model::{
    Attrs, Evaluation, Kind, LinkKind, MemoryId, Severity, Standing, Timestamp, stable_hash,
};

use crate::index::{ScopeId, term_of};
use crate::provenance::Origin;
use crate::record::{Body, State};
use crate::seen::name_hash;
use crate::strength::Strength;
use deja_store::stored_cost;

const MAX_SPEAKER_BYTES: usize = 32;

/// Which share of the budget a memory counts against.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Class {
    Pinned,
    /// It carries a person's note on a fix.
    Fix,
    /// A current fact.
    Fact,
    /// A fact or a note that an agent wrote. A share of their own keeps them from pushing out a person's.
    Draft,
    /// It helped, or it is what something helped with.
    Proven,
    #[default]
    Ordinary,
}

impl Class {
    pub(crate) const COUNT: usize = Self::Ordinary as usize + 1;
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Entry {
    /// Zero in an empty slot.
    pub(crate) id: MemoryId,
    pub(crate) scope: ScopeId,
    pub(crate) source: u32,
    pub(crate) subject: u32,
    /// Every source and subject that is recorded of it, once it has been repeated.
    pub(crate) origins: Box<[Origin]>,
    pub(crate) kind: Kind,
    pub(crate) severity: Severity,
    pub(crate) class: Class,
    pub(crate) standing: Standing,
    /// Whether it only repeats other memories. A goal's episode says something of its own.
    pub(crate) is_derived: bool,
    pub(crate) is_superseded: bool,
    /// Whether a later fact seems to have changed it.
    pub(crate) is_outdated: bool,
    pub(crate) is_rule: bool,
    pub(crate) is_gist: bool,
    /// Whether its evaluation is pending.
    pub(crate) is_pending: bool,
    /// Whether it ends in a question, so that the next turn is likely an answer.
    pub(crate) asks: bool,
    /// The term of the `Name:` that it starts with, or zero.
    pub(crate) speaker: u32,
    pub(crate) attrs: u64,
    pub(crate) title_rarity: f32,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    pub(crate) active: MemoryId,
    pub(crate) strength: Strength,
    pub(crate) helped: u16,
    pub(crate) misled: u16,
    /// What its body, state and vectors cost on disk.
    pub(crate) costs: [u32; 3],
    /// What its images and files cost, which other memories may share.
    pub(crate) media_cost: u32,
    /// The turns before and after it; the slot itself where there is none.
    pub(crate) neighbours: [u32; 2],
}

/// Three bits for each attribute, so that shared ones can be counted without reading the body.
pub(crate) fn attribute_bits<'a>(pairs: impl Iterator<Item = (&'a str, impl AsRef<str>)>) -> u64 {
    let hashes =
        pairs.map(|(key, value)| stable_hash([&*key.to_ascii_lowercase(), value.as_ref()]));
    hashes.fold(0, |bits, hash| {
        bits | 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63)
    })
}

pub(crate) fn bits_of(attrs: &Attrs) -> u64 {
    attribute_bits(attrs.pairs())
}

impl Entry {
    pub(crate) fn is_held(&self) -> bool {
        self.id.0 != 0
    }

    /// Whether one of its inputs came from this source and was about this subject. None is any.
    pub(crate) fn has_origin(&self, source: Option<u32>, subject: Option<u32>) -> bool {
        let first = Origin { source: self.source, subject: self.subject };
        std::iter::once(&first).chain(&self.origins).any(|origin| {
            source.is_none_or(|source| origin.source == source)
                && subject.is_none_or(|subject| origin.subject == subject)
        })
    }

    /// Whether it is a fact that recall may return.
    pub(crate) fn is_current_fact(&self) -> bool {
        self.is_held()
            && self.kind == Kind::Fact
            && !self.is_superseded
            && self.standing != Standing::Archived
    }

    /// Orders facts by when they were last said, as things stood at `as_of`.
    pub(crate) fn said(&self, as_of: Option<Timestamp>) -> (Timestamp, MemoryId) {
        (if as_of.is_some_and(|as_of| as_of < self.last) { self.first } else { self.last }, self.id)
    }

    /// An episode or a summary would pass off a draft as more than that.
    pub(crate) fn may_be_quoted(&self) -> bool {
        !matches!(self.standing, Standing::Draft | Standing::Archived)
    }

    pub(crate) fn cost(&self) -> u64 {
        self.costs.iter().copied().map(u64::from).sum()
    }

    pub(crate) fn cost_with_media(&self) -> u64 {
        self.cost() + u64::from(self.media_cost)
    }

    /// Above zero if it helped more than it misled. Each further time counts for less.
    pub(crate) fn record(&self) -> f32 {
        (f32::from(self.helped).ln_1p() - f32::from(self.misled).ln_1p()).clamp(-2.0, 2.0)
    }

    pub(super) fn describe_body(&mut self, body: &Body, encoded_bytes: usize) {
        // A chat's turn says that it is one. Elsewhere only a person's name will do, and no level.
        let is_speaker = |name: &&str| {
            let is_name = name.starts_with(char::is_uppercase)
                && name.contains(char::is_lowercase)
                && Severity::from_word(name).is_none();
            name.len() <= MAX_SPEAKER_BYTES
                && name.chars().all(char::is_alphabetic)
                && (is_name || body.attrs.text("role").is_some())
        };
        let speaker = body.text.split_once(": ").map(|(name, _)| name).filter(is_speaker);
        self.speaker = speaker.and_then(term_of).map_or(0, |term| term as u32);
        self.asks = body.text.bytes().rev().take(60).any(|byte| byte == b'?');
        self.severity = body.severity;
        self.scope = ScopeId::of(&body.scope);
        self.source = name_hash(&body.source);
        self.subject = name_hash(&body.subject);
        self.kind = body.kind;
        self.is_derived = body.kind.is_derived() && body.origin.is_empty();
        self.is_gist = body.is_gist;
        self.attrs = bits_of(&body.attrs);
        self.title_rarity = body.title_rarity;
        self.costs[0] = stored_cost(encoded_bytes);
    }

    pub(super) fn describe_vectors(&mut self, encoded_bytes: usize) {
        self.costs[2] = stored_cost(encoded_bytes);
    }

    pub(super) fn describe_state(&mut self, state: &State) {
        (self.first, self.last, self.active) = (state.first, state.last, state.active);
        (self.strength, self.helped, self.misled) = (state.strength, state.helped, state.misled);
        self.is_superseded = state.superseded_by().is_some();
        self.is_outdated = state.outdated_by().is_some();
        self.is_rule = state.always;
        let origins = state.provenance.parts().iter().map(|part| part.origin);
        if !origins.clone().eq(self.origins.iter().copied()) {
            self.origins = origins.collect();
        }
        self.standing = state.standing();
        self.is_pending = state.evaluation == Evaluation::Pending;
        self.costs[1] = stored_cost(state.size());
        self.media_cost = state.media.iter().map(super::media::cost_of).sum();
        self.class = if state.pinned {
            Class::Pinned
        } else if self.standing == Standing::Archived {
            Class::Ordinary
        } else if self.standing == Standing::Draft
            && (self.is_current_fact() || self.kind == Kind::Fix)
        {
            Class::Draft
        } else if !state.fixes.is_empty() {
            Class::Fix
        } else if self.is_current_fact() {
            Class::Fact
        } else if state.helped > state.misled
            || state.links.targets(LinkKind::Helped).next().is_some()
        {
            Class::Proven
        } else {
            Class::Ordinary
        };
    }
}
