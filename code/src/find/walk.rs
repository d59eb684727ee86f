//! Follows the graph from the tests that fit best, for as long as no file stands out.
//!
//! Tests are written in the words of reports. Routes from other code, or several routes added up,
//! would lead to whatever everything uses.

use std::collections::BTreeMap;

use super::feedback::{Hop, PastFeedback};
use super::seeds::{Scoreboard, Signal};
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
/// A start's flow is its share of the best score to this power.
const START_SHARPNESS: i32 = 4;

/// How much an edge says that its end is at fault, given that its start fits the report.
fn prior(kind: EdgeKind) -> f32 {
    match kind {
        EdgeKind::Tests | EdgeKind::Contains | EdgeKind::FixedBy => 1.0,
        EdgeKind::Calls | EdgeKind::Inherits => 0.5,
        EdgeKind::Imports | EdgeKind::Documents | EdgeKind::ChangedWith => 0.25,
    }
}

/// A place that has been reached, and the strongest route there.
#[derive(Clone, Default)]
pub(super) struct Route {
    flow: f32,
    steps: Vec<(Place, Edge)>,
}

impl Route {
    pub(super) fn hops(&self, index: &Index) -> Vec<Hop> {
        self.steps
            .iter()
            .map(|(from, edge)| {
                Hop::new(edge.kind, &index.files[from.file].path, &index.files[edge.to.file].path)
            })
            .collect()
    }

    fn described(&self, index: &Index) -> Vec<String> {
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
    /// The strongest route to each file that was reached from another.
    pub(super) routes: BTreeMap<FileId, Route>,
}

impl Walk {
    pub(super) fn take(
        scoreboard: &mut Scoreboard,
        feedback: &PastFeedback,
        off: &[Signal],
    ) -> Self {
        let index = scoreboard.index;
        let mut walk = Self { depth: 0, routes: BTreeMap::new() };
        let mut frontier = starts(scoreboard);
        while !off.contains(&Signal::Graph)
            && !frontier.is_empty()
            && walk.depth < MAX_DEPTH
            && (walk.depth == 0 || super::lead(&super::ranked(scoreboard, 2)) < CLEAR_LEAD)
        {
            let mut reached: BTreeMap<Place, Route> = BTreeMap::new();
            for (from, route) in frontier {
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
                    edge.to != from && route.steps.iter().all(|(earlier, _)| *earlier != edge.to)
                }) {
                    let learned = feedback.strength(
                        edge.kind,
                        &index.files[from.file].path,
                        &index.files[edge.to.file].path,
                    );
                    let flow = route.flow * edge.weight * prior(edge.kind) * learned;
                    let onward =
                        Route { flow, steps: [&route.steps[..], &[(from, edge)]].concat() };
                    // A file does not vouch for itself.
                    if onward.steps[0].0.file != edge.to.file {
                        keep_stronger(walk.routes.entry(edge.to.file).or_default(), &onward);
                    }
                    keep_stronger(
                        reached.entry(edge.to).or_default(),
                        &Route { flow: flow * FADING, ..onward },
                    );
                }
            }
            frontier = reached.into_iter().collect();
            frontier.sort_by(|(_, a), (_, b)| b.flow.total_cmp(&a.flow));
            frontier.truncate(FILES_FOLLOWED + SYMBOLS_FOLLOWED);
            walk.depth += 1;
            walk.credit(scoreboard);
        }
        walk
    }

    fn credit(&self, scoreboard: &mut Scoreboard) {
        let flow_to = |file| self.routes.get(&file).map_or(0.0, |route| route.flow);
        let scale = scoreboard.scale(&Vec::from_iter((0..scoreboard.evidence.len()).map(flow_to)));
        for (&file, route) in &self.routes {
            scoreboard.evidence[file].retain(|evidence| evidence.signal != Signal::Graph);
            scoreboard.add(
                file,
                Signal::Graph,
                (route.flow / scale).min(1.0),
                route.described(scoreboard.index),
            );
        }
    }
}

fn keep_stronger(kept: &mut Route, other: &Route) {
    if other.flow > kept.flow {
        kept.clone_from(other);
    }
}

/// The best tests, as files and as symbols. Only those that are nearly the best pass much on.
fn starts(scoreboard: &Scoreboard) -> Vec<(Place, Route)> {
    let index = scoreboard.index;
    let tests = scoreboard
        .symbols
        .iter()
        .filter(|&(&at, _)| index.files[at.0].is_test(Some(index.symbol(at))));
    let mut symbols = Vec::from_iter(
        tests.map(|(&(file, symbol), &score)| (Place { file, symbol: Some(symbol) }, score)),
    );
    symbols.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    symbols.truncate(SYMBOLS_FOLLOWED);
    let files = index.files.iter().enumerate();
    let scores =
        files.map(|(id, file)| if file.role == Role::Test { scoreboard.score(id) } else { 0.0 });
    let files = best(scores, FILES_FOLLOWED).into_iter();
    let files = files.map(|(file, score)| (Place { file, symbol: None }, score)).collect();
    let routes = |places: Vec<(Place, f32)>| {
        let most = places.first().map_or(1.0, |&(_, score)| score);
        places.into_iter().map(move |(place, score)| {
            (place, Route { flow: (score / most).powi(START_SHARPNESS), steps: Vec::new() })
        })
    };
    routes(files).chain(routes(symbols)).collect()
}
