//! Brings a store of format 1 up to date, in which the states of memories, the sources and the
//! ghosts were laid out otherwise.
//!
//! Each record moves to its new table within one commit, so a migration that is cut short goes on
//! where it was.

use deja_model::{
    Change, Evaluation, Kind, LinkKind, Media, MemoryId, Name, Standing, Timestamp, Trace,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clock::Age;
use crate::evaluator::{Ghost, Traits};
use crate::facts::Successor;
use crate::fixes::{Note, Notes};
use crate::links::Links;
use crate::novelty::{Header, Histogram, Rhythm, marks_of};
use crate::record::{Body, Example, Review, State};
use crate::sources::Source;
use crate::strength::Strength;
use deja_store::{Store, StoreError, Table};

/// Small enough for the WAL of the smallest budget.
const COMMIT_BYTES: usize = 64 << 10;

/// A [`State`] as format 1 stored it.
#[derive(Serialize, Deserialize)]
pub(crate) struct OldState {
    count: u64,
    first: Timestamp,
    last: Timestamp,
    born: Age,
    active: MemoryId,
    events: Vec<Name>,
    examples: Vec<(String, u64)>,
    subjects: Vec<u32>,
    rhythm: Option<Rhythm>,
    histogram: Option<Box<Histogram>>,
    like: Option<MemoryId>,
    review: Option<Box<Review>>,
    strength: Strength,
    evaluation: Evaluation,
    helped: u16,
    misled: u16,
    fixes: Vec<OldFix>,
    media: Vec<Media>,
    links: Links,
    is_open: bool,
    relied_on: Vec<MemoryId>,
    pinned: bool,
    muted_until: Option<Timestamp>,
    superseded: Option<(MemoryId, Timestamp)>,
    absorbed: Vec<(MemoryId, u64)>,
    history: Vec<Trace>,
}

#[derive(Serialize, Deserialize)]
struct OldFix {
    text: String,
    time: Timestamp,
}

/// Format 1 also ranked by a memory's strength.
fn without_strength(weights: [f32; 18]) -> Vec<f32> {
    const STRENGTH: usize = 10;
    [&weights[..STRENGTH], &weights[STRENGTH + 1..]].concat()
}

/// A [`Source`] as format 1 stored it.
#[derive(Serialize, Deserialize)]
pub(crate) struct OldSource {
    name: Name,
    since: Timestamp,
    header: Header,
    worth: f32,
    ranking: [Option<[f32; 18]>; 2],
}

/// A [`Ghost`] as format 1 stored it.
#[derive(Serialize, Deserialize)]
pub(crate) struct OldGhost {
    id: MemoryId,
    origin: u64,
    source: u32,
    active: MemoryId,
    traits: Traits,
    bits: Vec<u64>,
    end: Trace,
}

/// The settings that a store last ran with. Format 1 could switch off two mechanisms that are gone.
pub(crate) fn settings(json: &str) -> Option<crate::MemorySettings> {
    let mut settings: serde_json::Value = serde_json::from_str(json).ok()?;
    settings["off"].as_array_mut()?.retain(|name| name != "exploration" && name != "replay");
    serde_json::from_value(settings).ok()
}

pub(crate) fn run(store: &mut Store) -> Result<(), StoreError> {
    move_table(store, [Table::SourceOfFormat1, Table::Source], |old| {
        let OldSource { name, since, header, worth, ranking } = old;
        let ranking = ranking.map(|weights| weights.map(without_strength).unwrap_or_default());
        Source { name, since, header, worth, ranking }
    })?;
    move_table(store, [Table::GhostOfFormat1, Table::Ghost], |chunk: Vec<OldGhost>| {
        let ghost = |OldGhost { id, origin, source, active, traits, bits, end }| Ghost {
            id,
            origin,
            kind: None,
            source,
            active,
            traits,
            bits,
            end,
        };
        Vec::from_iter(chunk.into_iter().map(ghost))
    })?;
    move_states(store)
}

fn move_table<Old: DeserializeOwned, New: Serialize>(
    store: &mut Store,
    [from, to]: [Table; 2],
    convert: impl Fn(Old) -> New,
) -> Result<(), StoreError> {
    let mut records = Vec::new();
    store.scan(from, |id, old, _| records.push((id, convert(old))))?;
    if records.is_empty() {
        return Ok(());
    }
    for (id, record) in records {
        store.put(to.key(id), &record);
        store.delete(from.key(id));
        if store.uncommitted_bytes() >= COMMIT_BYTES {
            store.commit()?;
        }
    }
    store.commit()?;
    store.repack()
}

fn move_states(store: &mut Store) -> Result<(), StoreError> {
    let mut ids = Vec::new();
    store.scan(Table::StateOfFormat1, |id, (): (), _| ids.push(id))?;
    if ids.is_empty() {
        return Ok(());
    }
    tracing::info!(memories = ids.len(), "upgrading the store from format 1");
    ids.sort_unstable();
    for id in ids {
        let old_key = Table::StateOfFormat1.key(id);
        if let Some((old, body)) = store.get(old_key)?.zip(store.get(Table::Body.key(id))?) {
            let state = upgrade(store, &body, old)?;
            store.put(Table::State.key(id), &state);
        }
        store.delete(old_key);
        if store.uncommitted_bytes() >= COMMIT_BYTES {
            store.commit()?;
        }
    }
    store.commit()?;
    store.repack()
}

fn upgrade(store: &Store, body: &Body, mut old: OldState) -> Result<State, StoreError> {
    let successor = old.superseded.map(|(by, since)| successor(store, body, by, since));
    if let Some(review) = old.review.as_mut().filter(|_| body.kind == Kind::Fact) {
        // Which fact a draft would replace was a guess too.
        review.concerns = None;
    }
    for replaced in old.links.targets(LinkKind::Supersedes).collect::<Vec<_>>() {
        old.links.remove(LinkKind::Supersedes, replaced);
    }
    let draft = old.review.as_ref().filter(|review| review.standing == Standing::Draft);
    let example = |(text, shape)| Example { text, shape, origin: None };
    Ok(State {
        sole_sender: draft.and_then(|review| review.author.clone()),
        successor: successor.transpose()?.flatten(),
        count: old.count,
        first: old.first,
        last: old.last,
        born: old.born,
        active: old.active,
        events: old.events.into(),
        examples: old.examples.into_iter().map(example).collect(),
        is_edited: old.history.iter().any(|trace| trace.change == Change::Edited),
        subjects: old.subjects,
        rhythm: old.rhythm,
        histogram: old.histogram,
        like: old.like,
        review: old.review,
        strength: old.strength,
        evaluation: old.evaluation,
        helped: old.helped,
        misled: old.misled,
        fixes: notes(body, old.fixes),
        media: old.media,
        links: old.links,
        is_open: old.is_open,
        relied_on: old.relied_on,
        pinned: old.pinned,
        muted_until: old.muted_until,
        absorbed: old.absorbed,
        history: old.history,
        ..State::default()
    })
}

/// Which of a memory's inputs a note was on was not recorded, so it is taken to be the first.
fn notes(body: &Body, newest_first: Vec<OldFix>) -> Notes {
    let mut notes = Notes::default();
    for OldFix { text, time } in newest_first.into_iter().rev() {
        notes.add(Note {
            text: text.into(),
            time,
            origin: body.first_origin(),
            labels: crate::provenance::labels_of(&body.attrs),
            recorded_on: body.headline(),
            marks: marks_of(&body.to_input()),
            ..Note::default()
        });
    }
    notes
}

/// Format 1 hid every superseded fact. Only an edit under the same id was certain.
fn successor(
    store: &Store,
    earlier: &Body,
    by: MemoryId,
    since: Timestamp,
) -> Result<Option<Successor>, StoreError> {
    let later: Option<Body> = store.get(Table::Body.key(by.0))?;
    Ok(later.map(|later| {
        let is_certain = (&later.source, &later.origin) == (&earlier.source, &earlier.origin);
        Successor { by, since, is_certain }
    }))
}
