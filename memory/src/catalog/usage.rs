//! Running totals of what the memories take.

use deja_model::Kind;
use foldhash::HashMap;

use super::{Class, Entry};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Amount {
    pub(crate) items: i64,
    pub(crate) bytes: i64,
}

impl Amount {
    fn count(&mut self, entry: &Entry, sign: i64) {
        self.items += sign;
        self.bytes += sign * entry.cost().cast_signed();
    }
}

#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) total: Amount,
    pub(crate) pending_evaluations: i64,
    pub(crate) by_class: [Amount; Class::COUNT],
    pub(crate) by_kind: [Amount; Kind::ALL.len()],
    pub(crate) by_source: HashMap<u32, Amount>,
}

impl Usage {
    /// Adds the entry to every total, or with a `sign` of -1 takes it off.
    pub(super) fn count(&mut self, entry: &Entry, sign: i64) {
        self.total.count(entry, sign);
        self.pending_evaluations += sign * i64::from(entry.is_pending);
        self.by_class[entry.class as usize].count(entry, sign);
        // A class must not protection more than its share, so here media count for every holder.
        self.by_class[entry.class as usize].bytes += sign * i64::from(entry.media_cost);
        self.by_kind[entry.kind as usize].count(entry, sign);
        self.by_source.entry(entry.source).or_default().count(entry, sign);
    }
}
