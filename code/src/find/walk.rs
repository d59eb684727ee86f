//! Follows the graph from the places that fit best, for as long as no file stands out.

use std::collections::BTreeMap;

use super::feedback::{Hop, Trails};
use super::seeds::{Signal, Tally};
use crate::index::{Edge, EdgeKind, FileId, Index, Place};
use crate::syntax::Role;
use crate::words::best;

const MAX_DEPTH: usize = 3;
/// The lead of the first file over the second, as a share of its score, that ends the walk.
const CLEAR_LEAD: f32 = 0.1;
/// The places that each step goes on from.
const FILES_FOLLOWED: usize = 5;
const SYMBOLS_FOLLOWED: usize = 20;
/// What each further step passes on.
const FADING: f32 = 0.5;

/// How much an edge says that its end is at fault, given that its start fits the report.
fn prior(kind: EdgeKind) -> f32 {
    match kind {
        EdgeKind::Tests | EdgeKind::Contains | EdgeKind::FixedBy => 1.0,
        EdgeKind::Calls | EdgeKind::Inherits => 0.5,
        EdgeKind::Imports | EdgeKind::Documents | EdgeKind::ChangedWith => 0.25,
    }
}

/// A place that has been reached, and the strongest way there.
#[derive(Clone, Default)]
pub(super) struct Way {
    flow: f32,
    steps: Vec<(Place, Edge)>,
}

impl Way {
    pub(super) fn hops(&self, index: &Index) -> Vec<Hop> {
        self.steps
            .iter()
            .map(|(from, edge)| {
                Hop::new(edge.kind, &index.files[from.file].path, &index.files[edge.to.file].path)
            })
            .collect()
    }

    fn told(&self, index: &Index) -> Vec<String> {
        self.steps
            .iter()
            .map(|&(from, edge)| {
                format!("{} {} {}", index.name_of(from), edge.kind.verb(), index.name_of(edge.to))
            })
            .collect()
    }
}

pub(super) struct Walk {
    pub(super) depth: usize,
    /// The strongest way to each file that was reached from another.
    pub(super) ways: BTreeMap<FileId, Way>,
}

impl Walk {
    pub(super) fn take(tally: &mut Tally, trails: &Trails, off: &[Signal]) -> Self {
        let (index, mut walk) = (tally.index, Self { depth: 0, ways: BTreeMap::new() });
        let (mut frontier, mut inflow) = (starts(tally), vec![0.0; index.files.len()]);
        while !off.contains(&Signal::Graph)
            && !frontier.is_empty()
            && walk.depth < MAX_DEPTH
            && (walk.depth == 0 || super::lead(&super::ranked(tally, 2)) < CLEAR_LEAD)
        {
            let mut reached: BTreeMap<Place, Way> = BTreeMap::new();
            for (from, way) in frontier {
                let mut edges = index.edges(from);
                if from.symbol.is_none() && !off.contains(&Signal::PastFix) {
                    let companions = index.history.companions(from.file).into_iter();
                    edges.extend(companions.map(|(file, weight)| Edge {
                        kind: EdgeKind::ChangedWith,
                        to: Place { file, symbol: None },
                        weight,
                    }));
                }
                for edge in edges.into_iter().filter(|edge| {
                    edge.to != from && way.steps.iter().all(|(earlier, _)| *earlier != edge.to)
                }) {
                    let learned = trails.strength(
                        edge.kind,
                        &index.files[from.file].path,
                        &index.files[edge.to.file].path,
                    );
                    let flow = way.flow * edge.weight * prior(edge.kind) * learned;
                    let onward = Way { flow, steps: [&way.steps[..], &[(from, edge)]].concat() };
                    // A file does not vouch for itself.
                    if onward.steps[0].0.file != edge.to.file {
                        inflow[edge.to.file] += flow;
                        keep_stronger(walk.ways.entry(edge.to.file).or_default(), &onward);
                    }
                    keep_stronger(
                        reached.entry(edge.to).or_default(),
                        &Way { flow: flow * FADING, ..onward },
                    );
                }
            }
            frontier = reached.into_iter().collect();
            frontier.sort_by(|(_, a), (_, b)| b.flow.total_cmp(&a.flow));
            frontier.truncate(FILES_FOLLOWED + SYMBOLS_FOLLOWED);
            walk.depth += 1;
            walk.credit(tally, &inflow);
        }
        walk
    }

    fn credit(&self, tally: &mut Tally, inflow: &[f32]) {
        let scale = tally.scale(inflow);
        for (&file, way) in &self.ways {
            tally.evidence[file].retain(|evidence| evidence.signal != Signal::Graph);
            tally.add(file, Signal::Graph, (inflow[file] / scale).min(1.0), way.told(tally.index));
        }
    }
}

fn keep_stronger(kept: &mut Way, other: &Way) {
    if other.flow > kept.flow {
        kept.clone_from(other);
    }
}

/// The best files and symbols of any role. Only those that are nearly the best pass much on.
fn starts(tally: &Tally) -> Vec<(Place, Way)> {
    let mut symbols = Vec::from_iter(
        tally
            .symbols
            .iter()
            .map(|(&(file, symbol), &score)| (Place { file, symbol: Some(symbol) }, score)),
    );
    symbols.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    symbols.truncate(SYMBOLS_FOLLOWED);
    // Tests are written in the words of reports, so they start on their own, and do not crowd out the rest.
    let files =
        |are_tests: bool| {
            let files = tally.index.files.iter().enumerate();
            let scores = files.map(|(id, file)| {
                if (file.role == Role::Test) == are_tests { tally.score(id) } else { 0.0 }
            });
            Vec::from_iter(
                best(scores, FILES_FOLLOWED)
                    .into_iter()
                    .map(|(file, score)| (Place { file, symbol: None }, score)),
            )
        };
    let ways = |places: Vec<(Place, f32)>| {
        let most = places.first().map_or(1.0, |&(_, score)| score);
        places.into_iter().map(move |(place, score)| {
            (place, Way { flow: (score / most).powi(4), steps: Vec::new() })
        })
    };
    ways(files(true)).chain(ways(files(false))).chain(ways(symbols)).collect()
}
