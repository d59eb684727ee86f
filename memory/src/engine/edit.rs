//! What a person may change by hand.

use deja_model::{
    Alias, Change, Kind, MemoryId, Name, Proposal, Ruling, Standing, Timestamp, headline, limits,
};
use serde::{Deserialize, Serialize};

use crate::catalog::{Amount, Class, Slot};
use crate::compaction::PINNED_PERCENT;
use crate::evaluator::Hazard;
use crate::index::Bag;
use crate::record::Body;
use crate::{Memory, StoreError};
use deja_store::DiskBudget;

/// A change made on request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Edit {
    /// Removes a memory, with the episodes, summaries and aliases made from it.
    Delete(MemoryId),
    /// Exempts a memory from forgetting, or ends that.
    Pin(MemoryId, bool),
    /// Pins it under a name, in place of the pin of that name in its scope.
    PinAs(MemoryId, Name),
    /// Suppresses a memory's repeats until a time, or ends that.
    Mute(MemoryId, Option<Timestamp>),
    /// Rewords a memory. It keeps its id, its history and its repeats.
    Rewrite {
        /// The memory.
        memory: MemoryId,
        /// Its new title, which may be empty.
        title: String,
        /// Its new text.
        text: String,
    },
    /// Rewords one of a memory's notes, by its id, or with no text removes it.
    Note(MemoryId, Name, Option<String>),
    /// Makes one of a memory's examples, by its text, a memory of its own.
    Split(MemoryId, String),
    /// Decides on a draft, a proposal or an outdated fact, or archives a memory.
    Review(MemoryId, Ruling),
    /// The same, unless the memory has changed since it had this revision.
    ReviewAsShown(MemoryId, Ruling, String),
    /// Makes the first fact history, with the second in its place.
    Replace(MemoryId, MemoryId),
    /// Asks a person to forget a memory.
    Propose(MemoryId, Proposal),
    /// Removes a memory for the named sender, who alone wrote it.
    Retract(MemoryId, Name),
    /// Enters a pair of words into the lexicon.
    Alias(Alias),
    /// Takes a pair out of the lexicon, whether it was entered, barred or learned.
    RemoveAlias(Alias),
    /// Returns every learned weight to its prior, and empties the learned part of the lexicon.
    ResetLearning,
}

impl Edit {
    /// The memory that it changes, if it is about one.
    pub fn memory(&self) -> Option<MemoryId> {
        match *self {
            Self::Delete(memory)
            | Self::Pin(memory, _)
            | Self::PinAs(memory, _)
            | Self::Mute(memory, _)
            | Self::Rewrite { memory, .. }
            | Self::Note(memory, ..)
            | Self::Split(memory, _)
            | Self::Review(memory, _)
            | Self::ReviewAsShown(memory, ..)
            | Self::Replace(memory, _)
            | Self::Propose(memory, _)
            | Self::Retract(memory, _) => Some(memory),
            Self::Alias(_) | Self::RemoveAlias(_) | Self::ResetLearning => None,
        }
    }
}

/// Why an edit was turned down. Nothing has changed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Rejection {
    /// No such memory is held.
    #[error("there is no memory {0}; `deja why {0}` says what became of it")]
    NotFound(MemoryId),
    /// Something else that it names is not there.
    #[error("{0}")]
    Missing(String),
    /// It is not allowed.
    #[error("{0}")]
    Refused(String),
}

/// Why an edit was not made.
pub(super) enum EditError {
    NotFound(MemoryId),
    Refused(String),
    Store(StoreError),
}

impl From<StoreError> for EditError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

fn within(what: &str, text: &str, limit: usize) -> Result<(), EditError> {
    match text.len() {
        _ if text.trim().is_empty() => Err(EditError::Refused(format!("{what} cannot be blank"))),
        len if len > limit => {
            Err(EditError::Refused(format!("{what} may have {limit} bytes, and not {len}")))
        }
        _ => Ok(()),
    }
}

impl Memory {
    /// Makes a change, as part of the next commit.
    pub(super) fn edit(&mut self, edit: Edit) -> Result<(), EditError> {
        let slot_of = |id| self.catalog.slot(id).ok_or(EditError::NotFound(id));
        match edit {
            Edit::Delete(id) => self.delete(slot_of(id)?)?,
            Edit::Pin(id, pinned) => self.pin(slot_of(id)?, pinned)?,
            Edit::PinAs(id, name) => self.pin_as(slot_of(id)?, name)?,
            Edit::Mute(id, until) => {
                self.catalog.edit(&self.store, slot_of(id)?, |state| state.muted_until = until)?
            }
            Edit::Rewrite { memory, title, text } => self.rewrite(slot_of(memory)?, title, text)?,
            Edit::Note(id, note, text) => {
                text.iter().try_for_each(|text| within("a note", text, limits::NOTE_BYTES))?;
                self.edit_note(slot_of(id)?, &note, text.as_deref().map(str::trim))?;
            }
            Edit::Split(id, example) => self.split(slot_of(id)?, &example)?,
            Edit::Review(id, ruling) => self.rule(slot_of(id)?, ruling)?,
            Edit::ReviewAsShown(id, ruling, revision) => {
                let slot = slot_of(id)?;
                self.check_revision(slot, &revision)?;
                self.rule(slot, ruling)?;
            }
            Edit::Propose(id, proposal) => {
                within("the reason", &proposal.reason, limits::CAPTION_BYTES)?;
                self.propose(slot_of(id)?, proposal)?;
            }
            Edit::Replace(id, by) => self.confirm(slot_of(id)?, Some(by))?,
            Edit::Retract(id, by) => self.retract(slot_of(id)?, &by)?,
            Edit::Alias(alias) => {
                self.lexicon.set(&mut self.store, alias).map_err(EditError::Refused)?
            }
            Edit::RemoveAlias(alias) => {
                self.lexicon.unset(&mut self.store, &alias).map_err(EditError::Refused)?
            }
            Edit::ResetLearning => self.reset_learning(),
        }
        Ok(self.hold_budget()?)
    }

    pub(super) fn reset_learning(&mut self) {
        *self.evaluator.hazard_mut() = Hazard::new(self.embedder.dimensions());
        self.sources.forget_lessons();
        self.lexicon.unlearn(&mut self.store, None);
    }

    fn pin(&mut self, slot: Slot, pinned: bool) -> Result<(), EditError> {
        let entry = &self.catalog[slot];
        let pins = self.catalog.usage.by_class[Class::Pinned as usize];
        if pinned == (entry.class == Class::Pinned) {
            return Ok(());
        }
        let with_this = Amount {
            items: pins.items + 1,
            bytes: pins.bytes + entry.cost_with_media().cast_signed(),
        };
        if pinned && !self.compaction.fits(with_this, PINNED_PERCENT, 1) {
            return Err(EditError::Refused(format!(
                "pins may take {PINNED_PERCENT}% of memory.max_items and memory.max_bytes, and the {} there are leave no room; unpin one or raise the budget",
                pins.items
            )));
        }
        let time = self.now();
        let now = self.moment();
        Ok(self.catalog.edit(&self.store, slot, |state| {
            state.pinned = pinned;
            state.review.iter_mut().for_each(|review| review.pin_name = None);
            state.trace(if pinned { Change::Pinned } else { Change::Unpinned }, time, now);
        })?)
    }

    fn pin_as(&mut self, slot: Slot, name: Name) -> Result<(), EditError> {
        within("a pin's name", &name, 64)?;
        self.pin(slot, true)?;
        let scope = self.catalog.body(&self.store, slot)?.scope;
        let namesake = self.named_pins(&scope)?.into_iter().find(|(other, _)| *other == name);
        if let Some(other) =
            namesake.and_then(|(_, id)| self.catalog.slot(id)).filter(|&other| other != slot)
        {
            self.pin(other, false)?;
        }
        Ok(self.edit_review(slot, |review| review.pin_name = Some(name))?)
    }

    fn rewrite(&mut self, slot: Slot, title: String, text: String) -> Result<(), EditError> {
        within(
            "the title and the text",
            &format!("{title}{text}"),
            DiskBudget(self.settings.max_bytes.0).group(),
        )?;
        // Editing a draft approves it.
        self.check_not_overtaken(slot)?;
        let id = self.catalog[slot].id;
        let time = self.now();
        let now = self.moment();
        let slot = self.catalog.replace(&mut self.store, slot, |body, state| {
            // New text may be a redaction, which the other wordings must not undo.
            if text != body.text && !(body.text.is_empty() && text == body.title) {
                state.examples.clear();
                state.usual = Default::default();
                state.provenance.forget_wordings();
                state.fixes.edit(|note| {
                    note.recorded_on = headline(&title, &text).into();
                    true
                });
            }
            (body.title, body.text, body.is_gist) = (title, text, false);
            state.is_edited = true;
            state.trace(Change::Edited, time, now);
        })?;
        self.catalog.backlog.push_back(id);
        self.drop_guesses(slot)?;
        self.erased.changed.insert(id);
        self.erased.rewritten.insert(id);
        self.note_erasure();
        Ok(self.approve(slot, Standing::Approved)?)
    }

    fn split(&mut self, slot: Slot, example: &str) -> Result<(), EditError> {
        let id = self.catalog[slot].id;
        let held = self.catalog.body(&self.store, slot)?;
        let found = self
            .catalog
            .open(&self.store, slot)?
            .state
            .examples
            .iter()
            .find(|held| held.text == example)
            .map(|held| (held.shape, held.origin));
        let (shape, origin) = found.ok_or_else(|| {
            EditError::Refused(format!("{id} has no such example; `deja show {id}` lists them"))
        })?;
        if !held.can_split_off(shape) {
            return Err(EditError::Refused("the two differ only in variable parts, such as numbers and ids, so they would join again; give them different scopes or attrs.status, or send them as facts".to_owned()));
        }
        let time = self.now();
        let now = self.moment();
        let new = self.next_id();
        let mut from = (held.source.clone(), held.subject.clone());
        let last = self.catalog.edit(&self.store, slot, |state| {
            state.provenance.forget_notable();
            let mut parts = state.provenance.parts_mut().iter_mut();
            if let Some(part) = parts.find(|part| Some(part.origin) == origin) {
                from = (part.source.clone(), part.subject.clone());
                part.count = part.count.saturating_sub(1);
                if part.headline().starts_with(example) {
                    part.forget_wording();
                }
            }
            state.examples.retain(|held| held.text != example);
            state
                .absorbed
                .iter_mut()
                .filter(|(_, absorbed)| *absorbed == shape)
                .for_each(|(_, absorbed)| *absorbed = held.shape);
            state.count = state.count.saturating_sub(1).max(1);
            state.trace(Change::Split(new), time, now);
            state.last
        })?;

        let body = Body {
            origin: Name::default(),
            source: from.0,
            subject: from.1,
            title: String::new(),
            text: example.to_owned(),
            shape,
            follows: None,
            is_gist: false,
            ..held
        };
        let mut state = self.new_state(&body, last);
        let bag = Bag::of("", example);
        state.is_open = body.kind == Kind::Event;
        self.store_memory(body, state, &bag, None);
        Ok(())
    }
}
