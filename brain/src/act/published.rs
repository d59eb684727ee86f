//! The latest decisions that are published on a bus. If a crash comes between the commit and the
//! publishing, the broker delivers the input again, and its decision goes out as what it was.

use deja_model::{Action, Decision, Position, Reason, StreamId};
use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::records::{RecordKind, Records, Writes};

/// A broker has about this many messages waiting for their acknowledgement.
const MAX_DECISIONS: usize = 1024;
const MAX_RECALLED: usize = 3;

#[derive(Serialize, Deserialize)]
struct Record {
    stream: u64,
    position: Position,
    decision: Decision,
}

/// In the order in which they were made.
pub(crate) struct Published(Table<Record>);

impl Published {
    pub(super) fn load(records: &Records, max_bytes: usize) -> serde_json::Result<Self> {
        Table::load(records, RecordKind::Published, max_bytes).map(Self)
    }

    /// Keeps a first decision that says more than a redelivery's would, and puts it back for one.
    pub(crate) fn keep_or_restore(
        &mut self,
        (stream, position): (StreamId, Position),
        decision: &mut Decision,
    ) {
        if decision.reason == Some(Reason::Redelivery) {
            let mut records = self.0.iter().map(|(_, record)| record);
            if let Some(first) = records.find(|it| it.stream == stream.0 && it.position == position)
            {
                decision.clone_from(&first.decision);
            }
        } else if decision.action != Action::Suppress && decision.verdict.is_some() {
            let next = self.0.last_id().map_or(0, |id| id + 1);
            while (self.0.is_full() || self.0.len() >= MAX_DECISIONS) && self.0.remove_first() {}
            let mut decision = decision.clone();
            decision.recalled.truncate(MAX_RECALLED);
            self.0.put(next, Record { stream: stream.0, position, decision });
        }
    }

    pub(super) fn remove_where(&mut self, goes: impl Fn(&Decision) -> bool) {
        for id in self.0.ids_where(|record| goes(&record.decision)) {
            self.0.remove(id);
        }
    }

    pub(super) fn flush(&mut self, writes: &mut Writes) {
        writes.0.append(&mut self.0.writes.0);
    }
}

#[cfg(test)]
mod tests {
    use deja_model::{Verdict, filled};

    use super::*;

    #[test]
    fn a_redelivery_after_a_restart_gets_the_first_decision() {
        let place = |offset| (StreamId(7), Position { offset, mark: 0 });
        let first = filled!(Decision { verdict: Some(Verdict::New), action: Action::Escalate });
        let mut published = Published::load(&Records(Vec::new()), 1 << 20).unwrap();
        published.keep_or_restore(place(1), &mut first.clone());
        let mut writes = Writes::default();
        published.flush(&mut writes);
        let records = writes.0.into_iter().map(|(key, bytes)| (key, bytes.unwrap())).collect();

        let mut published = Published::load(&Records(records), 1 << 20).unwrap();
        let redelivery =
            filled!(Decision { reason: Some(Reason::Redelivery), action: Action::Suppress });
        for (offset, expected) in [(1, &first), (2, &redelivery)] {
            let mut decision = redelivery.clone();
            published.keep_or_restore(place(offset), &mut decision);
            assert_eq!(decision, *expected);
        }
    }
}
