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
    fn count(&mut self, bytes: u64, sign: i64) {
        self.items += sign;
        self.bytes += sign * bytes.cast_signed();
    }
}

/// All of an entry that the totals depend on.
#[derive(PartialEq)]
struct Share {
    bytes: u64,
    media_bytes: u32,
    is_pending: bool,
    class: Class,
    kind: Kind,
    source: u32,
}

impl Share {
    fn of(entry: &Entry) -> Self {
        let Entry { media_cost, is_pending, class, kind, source, .. } = *entry;
        Self { bytes: entry.cost(), media_bytes: media_cost, is_pending, class, kind, source }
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
        self.count_share(&Share::of(entry), sign);
    }

    /// Changes an entry that has been counted.
    pub(super) fn recount(&mut self, entry: &mut Entry, change: impl FnOnce(&mut Entry)) {
        let before = Share::of(entry);
        change(entry);
        let after = Share::of(entry);
        if before != after {
            self.count_share(&before, -1);
            self.count_share(&after, 1);
        }
    }

    fn count_share(&mut self, share: &Share, sign: i64) {
        self.total.count(share.bytes, sign);
        self.pending_evaluations += sign * i64::from(share.is_pending);
        // A class must not protect more than its share, so here media count for every holder.
        self.by_class[share.class as usize].count(share.bytes + u64::from(share.media_bytes), sign);
        self.by_kind[share.kind as usize].count(share.bytes, sign);
        self.by_source.entry(share.source).or_default().count(share.bytes, sign);
    }
}
