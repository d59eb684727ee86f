//! What to know before editing a place.

use deja_model::Standing;
use serde::Serialize;

use crate::Project;
use crate::error::{Result, refuse};
use crate::index::{CommitView, EdgeKind, Hotspot, Place};
use crate::notes::{Freshness, Note, NoteView};
use crate::text::is_within;
use crate::trajectories::{Experience, Trajectory};

const SHOWN: usize = 5;
const SHOWN_NEIGHBOURS: usize = 10;
/// The share of a file's changes that another must have been part of, to be named.
const OFTEN: f32 = 0.2;
/// The latest changes to a place among which its fixes are looked for.
const CHANGES_SEARCHED: usize = 50;

/// What is known about a place.
#[derive(Debug, Default, Serialize)]
pub struct Briefing {
    /// The place, as the index spells it.
    pub place: String,
    /// The notes on it and on what holds it: approved before drafts, risks first.
    pub notes: Vec<NoteView>,
    /// What has recurred in changes to it. It is advice, which no person has checked.
    pub experiences: Vec<Experience>,
    /// The latest changes to it that were declared to deja.
    pub trajectories: Vec<Trajectory>,
    /// What tests, calls, documents or changes with it.
    pub neighbours: Vec<Neighbour>,
    /// Its latest fixes.
    pub fixes: Vec<CommitView>,
    /// How often its file is changed and mended.
    pub hotspot: Option<Hotspot>,
}

/// A place with an edge to another.
#[derive(Debug, Serialize)]
pub struct Neighbour {
    /// What it does to that one.
    pub edge: EdgeKind,
    /// Where it is.
    pub place: String,
}

impl Project {
    /// What to know before editing a symbol, a file or a folder, which need not exist yet.
    pub fn for_path(&self, named: &str) -> Result<Briefing> {
        let index = &self.index;
        let relative = self.index.relative(named)?;
        let place = match index.locate(named) {
            _ if index.file(&relative).is_none() && index.holds(&relative) => None,
            Err(_)
                if !named.contains(':')
                    && named.contains(['/', '.'])
                    && !index.symbols().any(|(_, symbol)| symbol.answers_to(named)) =>
            {
                None
            }
            place => Some(place?),
        };
        if let (None, Some(&file)) =
            (place, index.files_like(&relative).0.first().filter(|_| !index.holds(&relative)))
            && index.files[file].path.ends_with(&format!("/{relative}"))
        {
            refuse!(
                "there is no {relative}; paths start at the top of the repository, as in {}",
                index.files[file].path
            );
        }
        let path = place.map_or(relative, |place| index.files[place.file].path.clone());
        let symbol = place
            .and_then(|place| {
                Some(index.symbol((place.file, place.symbol?)).name.replace('.', "/"))
            })
            .unwrap_or_default();
        let overlaps = |a: &str, b: &str| is_within(a, b) || is_within(b, a);

        let mut briefing = Briefing {
            place: place.map_or(path.clone(), |place| index.name_of(place)),
            ..Briefing::default()
        };
        self.with_journal(|journal| {
            let is_about = |note: &NoteView| {
                note.anchors.iter().any(|anchor| {
                    overlaps(&anchor.path, &path)
                        && overlaps(&anchor.symbol.replace('.', "/"), &symbol)
                })
            };
            briefing.notes = Note::all(index, journal)?
                .iter()
                .map(Note::view)
                .filter(|note| note.standing != Standing::Archived && is_about(note))
                .collect();
            let is_here = |other: &String| {
                is_within(other, &path)
                    || index
                        .history
                        .moved(other)
                        .is_some_and(|file| is_within(&index.files[file].path, &path))
            };
            briefing.experiences = journal
                .all::<Experience>()?
                .into_iter()
                .filter(|experience| experience.note.is_none() && is_here(&experience.path))
                .collect();
            briefing.trajectories = journal
                .all::<Trajectory>()?
                .into_iter()
                .rev()
                .filter(|trajectory| trajectory.concerns(&path, is_here))
                .take(SHOWN)
                .collect();
            Ok(())
        })?;
        briefing.notes.sort_by_key(|note| {
            (note.freshness == Freshness::Historical, note.standing == Standing::Draft, note.kind)
        });
        if let Some(place) = place {
            let commits = index
                .changes_to(place, CHANGES_SEARCHED)
                .into_iter()
                .map(|commit| &index.history.commits[commit]);
            briefing.fixes =
                commits.filter(|commit| commit.is_fix).take(SHOWN).map(CommitView::from).collect();
            briefing.neighbours = self.neighbours(place);
            briefing.hotspot = Some(index.hotspot(place.file));
        }
        Ok(briefing)
    }

    fn neighbours(&self, place: Place) -> Vec<Neighbour> {
        let companions = self
            .index
            .history
            .companions(place.file)
            .into_iter()
            .filter(|&(_, share)| share >= OFTEN);
        let mut edges = self.index.edges_to(place);
        // Of a whole file, the files that use it say enough.
        edges
            .iter_mut()
            .for_each(|(_, from)| from.symbol = from.symbol.filter(|_| place.symbol.is_some()));
        edges.sort_unstable();
        edges.dedup();
        edges.extend(
            companions.map(|(file, _)| (EdgeKind::ChangedWith, Place { file, symbol: None })),
        );
        let of_each_kind =
            edges.chunk_by(|a, b| a.0 == b.0).flat_map(|edges| edges.iter().take(SHOWN_NEIGHBOURS));
        of_each_kind
            .map(|&(edge, from)| Neighbour { edge, place: self.index.name_of(from) })
            .collect()
    }

    /// The latest commits that changed a file or a symbol.
    pub fn history(&self, place: &str, limit: usize) -> Result<Vec<CommitView>> {
        let commits = self.index.changes_to(self.index.locate(place)?, limit);
        Ok(commits.into_iter().map(|commit| (&self.index.history.commits[commit]).into()).collect())
    }

    /// The source files that have needed the most mending lately.
    pub fn hotspots(&self, limit: usize) -> Vec<Hotspot> {
        self.index.hotspots(limit)
    }
}
