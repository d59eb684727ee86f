//! Recall: gather candidates by words and by vectors, weigh their signals, follow links, choose.

mod candidates;
mod centre;
mod latest;
mod selection;

use deja_embed::passages::READ_BYTES;
use deja_embed::{Embedder, Vector};
use deja_model::{Filter, Input, MemoryId, Timestamp, clip};
use deja_store::Store;

pub(crate) use crate::ranking::{Mode, Signal, Signals};
pub(crate) use centre::Centre;

use crate::MemorySettings;
use crate::catalog::{Catalog, ScopeId, Slot, bits_of};
use crate::index::{Bag, Matches};
use crate::ledger::Ledger;
use crate::lexicon::Lexicon;
use crate::seen::name_hash;
use crate::sources::Sources;

/// With some words in common, this much meaning makes two texts alike.
const ALIKE_WITH_WORDS: f32 = 0.5;
/// By words alone, two reports are alike only with this share of both their words and a title.
const REPORT_SHARE: f32 = 0.4;

/// All that a recall reads. It changes nothing but caches.
pub(crate) struct Recall<'a> {
    pub(crate) catalog: &'a mut Catalog,
    /// The result of the last search by words, which the next may reuse.
    pub(crate) matches: &'a mut Matches,
    pub(crate) store: &'a Store,
    pub(crate) embedder: &'a Embedder,
    pub(crate) centre: &'a Centre,
    pub(crate) lexicon: &'a Lexicon,
    pub(crate) sources: &'a Sources,
    pub(crate) ledger: &'a Ledger,
    pub(crate) settings: &'a MemorySettings,
}

/// Something in working memory, which pulls recall towards what is like it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cue {
    /// Its memory.
    pub memory: MemoryId,
    /// From 0 to 1.
    pub weight: f32,
}

/// What a recall looks for.
pub(crate) struct Probe<'a> {
    pub(crate) mode: Mode,
    pub(crate) scope: ScopeId,
    pub(crate) source: u32,
    pub(crate) subject: Option<u32>,
    pub(crate) attrs: u64,
    pub(crate) text: &'a str,
    pub(crate) bag: Bag,
    /// The terms of its title and its start, if those are searched for in place of all.
    pub(crate) lead: Option<Bag>,
    pub(crate) vector: Option<Vector>,
    pub(crate) time: Timestamp,
    pub(crate) limit: usize,
    pub(crate) context: &'a [Cue],
    pub(crate) filter: Option<&'a Filter>,
    pub(crate) as_of: Option<Timestamp>,
    /// Only memories older than this one: what a past recall could have found.
    pub(crate) before: MemoryId,
    pub(crate) explain: bool,
}

impl<'a> Probe<'a> {
    /// The terms that are searched for.
    fn sought(&self) -> &Bag {
        self.lead.as_ref().unwrap_or(&self.bag)
    }

    pub(crate) fn of(
        input: &'a Input,
        mode: Mode,
        vector: Option<Vector>,
        time: Timestamp,
        before: MemoryId,
    ) -> Self {
        // A report states its problem first, and then pastes logs that only a vector would see through.
        let is_long_report = !input.title.is_empty() && input.text.len() > READ_BYTES;
        let lead = (is_long_report && vector.is_none() && mode == Mode::Precedent)
            .then(|| Bag::of(&input.title, clip(&input.text, READ_BYTES)));
        Self {
            lead,
            mode,
            scope: ScopeId::of(&input.scope),
            source: name_hash(&input.source),
            subject: (!input.subject.is_empty()).then(|| name_hash(&input.subject)),
            attrs: bits_of(&input.attrs),
            text: input.headline(),
            bag: Bag::of(&input.title, &input.text),
            vector,
            time,
            limit: input.limit(),
            context: &[],
            filter: None,
            as_of: None,
            before,
            explain: false,
        }
    }
}

/// A memory that a probe reached, with what was measured of it.
#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub(crate) slot: Slot,
    pub(crate) signals: Signals,
    /// The share of the probe's words that it has, rare ones counting for more.
    word_share: f32,
    /// Whether it has a title, and its meaning is only a guess from words.
    is_report_by_words: bool,
    /// What a link from a better match adds, or takes away.
    lift: f32,
    /// The weighed signals and the lift: log odds, but for a constant.
    total: f32,
}

impl Candidate {
    /// Whether it is close enough that a new event counts as `related` to it.
    pub(crate) fn is_alike(&self) -> bool {
        let meaning = self.signals[Signal::Meaning];
        // A short title's words may be scattered over the probe, and a form's are in every report.
        let is_borne_out = !self.is_report_by_words
            || (self.word_share >= REPORT_SHARE && self.signals[Signal::Title] >= REPORT_SHARE);
        is_borne_out
            && self.signals[Signal::Derived] == 0.0
            && (meaning >= 0.65 || (meaning >= ALIKE_WITH_WORDS && self.word_share >= 0.15))
    }
}
