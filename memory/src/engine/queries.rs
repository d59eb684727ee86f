//! Answers a query, and keeps it for feedback to name.

use deja_model::{Name, Query, clip};

use super::{Halt, Incoming, Perception};
use crate::Memory;
use crate::catalog::ScopeId;
use crate::evaluator::Asked;
use crate::recall::{Mode, Probe};
use deja_embed::Priority;

/// How much of a query is kept for feedback to learn from.
const KEPT_QUERY_BYTES: usize = 512;

impl Memory {
    pub(super) fn answer(
        &mut self,
        incoming: &Incoming,
        query: &Query,
    ) -> Result<Perception, Halt> {
        let input = incoming.input;
        let context = incoming.context()?;
        let vector = self.vector(&input.title, &input.text, Priority::Query).inspect_err(|_| {
            if incoming.is_live && self.embedder.has_spare_thread() {
                let by_words =
                    Probe::of(input, Mode::Question, None, incoming.time, self.next_id());
                self.recall().search_ahead(&by_words);
            }
        })?;
        // With no idle time in a replay, this is the last moment for the rest of long texts.
        if !incoming.is_live
            && let Some(pause) = self.embed_backlog(self.backlog_limit)?
        {
            return Err(Halt::Pause(pause));
        }
        self.begin(incoming);
        let readable = self.if_readable(input, Some(&vector));
        let mut probe = Probe {
            context,
            filter: Some(&query.filter),
            as_of: query.as_of,
            explain: query.explain,
            ..Probe::of(input, Mode::Question, readable, incoming.time, self.next_id())
        };
        let mut sighting = self.sighting(incoming, self.seen.id_for(input, incoming.identity));
        sighting.is_durable = true;
        let mut scopes: Vec<&Name> =
            [&input.scope].into_iter().chain(&query.other_scopes).collect();
        scopes.sort();
        scopes.dedup();
        for scope in scopes {
            probe.scope = ScopeId::of(scope);
            let found = crate::timed("recall", || self.recall().find(&probe))?;
            sighting.is_durable &=
                found.iter().all(|(found, _)| !self.catalog.is_changed(found.slot));
            let mut recalled: Vec<_> = found.into_iter().map(|(_, recalled)| recalled).collect();
            if !query.other_scopes.is_empty() {
                recalled.iter_mut().for_each(|memory| memory.scope = Some(scope.clone()));
            }
            sighting.decision.merge_recalled(recalled, probe.limit);
        }

        self.judge_precedents(input, probe.vector.as_ref(), &mut sighting.decision)?;

        let asked = Asked {
            number: self.seen.add(incoming.identity, None),
            text: clip(input.headline(), KEPT_QUERY_BYTES).to_owned(),
            source: input.source.clone(),
            scope: input.scope.clone(),
            time: incoming.time,
            vector: (self.embedder.fingerprint(), vector),
            before: probe.before,
        };
        // A scope with no memories may have been forgotten, and its name must not return to the disk.
        let may_store =
            input.scope.is_empty() || self.catalog.holds_scope(ScopeId::of(&input.scope));
        self.evaluator.keep_query(asked, may_store);
        Ok(Perception::Seen(sighting))
    }
}
