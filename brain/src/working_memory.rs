//! One scope's working memory: a fixed number of slots, held by whatever matters most just now.

use std::time::Duration;

use deja_memory::Cue;
use deja_model::{MemoryId, Name, Timestamp};
use serde::{Deserialize, Serialize};

/// Salience halves in this long, and also over this many inputs, for streams that carry no time.
const HALF_LIFE_MILLIS: f64 = 600_000.0;
const HALF_LIFE_INPUTS: f64 = 64.0;
/// Whatever else goes on, nothing unpinned stays longer than this after its last input.
const MAX_STAY: Duration = Duration::from_secs(2 * 3600);
/// The items that give context to a recall.
const CUES: usize = 4;

/// A memory, and its inputs while it was in working memory.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Occurrence {
    /// Its memory.
    pub memory: MemoryId,
    /// How many inputs it held as one.
    pub count: u64,
    /// How much it mattered when it came.
    pub salience: f32,
    /// When the first of them happened.
    pub first: Timestamp,
    /// When the last did.
    pub last: Timestamp,
}

/// What one slot holds. A burst is one item with a count.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The memory, and when and how often it came while it was here.
    pub held: Occurrence,
    /// Whether it stays until it is unpinned.
    pub pinned: bool,
    /// Whether it was news.
    is_notable: bool,
    /// The memory's clock at its last input.
    touched: Timestamp,
    /// The log of its salience, plus the half-lives gone by when it came. Everything fades at the
    /// same rate, so the order of two ranks never changes and nothing needs updating.
    rank: f64,
}

/// Pins already take half of the slots.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("pins may take {0} slots, half of brain.working_memory; unpin one or raise the setting")]
pub struct PinsFull(pub usize);

/// An input, as working memory sees it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Attended {
    pub(crate) memory: MemoryId,
    /// From 0 to 1.
    pub(crate) salience: f32,
    pub(crate) is_notable: bool,
    pub(crate) time: Timestamp,
    pub(crate) now: Timestamp,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct WorkingMemory {
    items: Vec<Item>,
    inputs: u64,
}

impl WorkingMemory {
    /// Reads a record of format 1, which also listed the items that waited for an episode.
    pub(crate) fn of_format_1(bytes: &[u8]) -> postcard::Result<(Name, Self)> {
        let (name, items, _, inputs) = postcard::from_bytes::<(_, _, Vec<Occurrence>, _)>(bytes)?;
        Ok((name, Self { items, inputs }))
    }

    fn half_lives(&self, now: Timestamp) -> f64 {
        now.millis() as f64 / HALF_LIFE_MILLIS + self.inputs as f64 / HALF_LIFE_INPUTS
    }

    /// Takes in an input, and says whether its memory was here already.
    pub(crate) fn attend(&mut self, attended: Attended, slots: usize) -> bool {
        self.inputs += 1;
        let Attended { memory, salience, is_notable, time, now } = attended;
        let rank = f64::from(salience.log2()) + self.half_lives(now);
        if let Some(item) = self.items.iter_mut().find(|item| item.held.memory == memory) {
            let held = &mut item.held;
            (held.count, held.last, held.salience) =
                (held.count + 1, held.last.max(time), held.salience.max(salience));
            (item.rank, item.touched) = (item.rank.max(rank), now);
            item.is_notable |= is_notable;
            return true;
        }
        let held = Occurrence { memory, count: 1, salience, first: time, last: time };
        self.items.push(Item { held, pinned: false, is_notable, touched: now, rank });
        self.shrink_to(slots);
        false
    }

    pub(crate) fn shrink_to(&mut self, slots: usize) {
        while self.items.len() > slots {
            let by_claim = |a: &(usize, &Item), b: &(usize, &Item)| {
                a.1.pinned.cmp(&b.1.pinned).then(a.1.rank.total_cmp(&b.1.rank))
            };
            let Some((weakest, _)) = self.items.iter().enumerate().min_by(by_claim) else { return };
            self.items.swap_remove(weakest);
        }
    }

    /// Lets go of what is over, and says whether anything was: everything, once nothing notable has
    /// happened for `gap`.
    pub(crate) fn expire(&mut self, now: Timestamp, gap: Duration) -> bool {
        let is_quiet =
            self.items.iter().all(|item| !item.is_notable || now.since(item.touched) >= gap);
        let is_over = |item: &mut Item| {
            !item.pinned && now.since(item.touched) >= if is_quiet { gap } else { MAX_STAY }
        };
        self.items.extract_if(.., is_over).count() > 0
    }

    pub(crate) fn pin(
        &mut self,
        memory: MemoryId,
        now: Timestamp,
        slots: usize,
    ) -> Result<(), PinsFull> {
        if self.items.iter().filter(|item| item.pinned && item.held.memory != memory).count()
            >= slots / 2
        {
            return Err(PinsFull(slots / 2));
        }
        let rank = self.half_lives(now);
        match self.items.iter_mut().find(|item| item.held.memory == memory) {
            Some(item) => (item.pinned, item.rank) = (true, item.rank.max(rank)),
            None => {
                let held = Occurrence { memory, count: 1, salience: 1.0, first: now, last: now };
                self.items.push(Item { held, pinned: true, is_notable: false, touched: now, rank });
            }
        }
        self.shrink_to(slots);
        Ok(())
    }

    pub(crate) fn unpin(&mut self, memory: MemoryId) {
        self.items
            .iter_mut()
            .filter(|item| item.held.memory == memory)
            .for_each(|item| item.pinned = false);
    }

    /// Drops the memories that `goes` picks, and says whether any was here.
    pub(crate) fn forget(&mut self, goes: impl Fn(MemoryId) -> bool) -> bool {
        self.items.extract_if(.., |item| goes(item.held.memory)).count() > 0
    }

    /// Each item with its salience now, the most salient first. A pin never fades.
    pub(crate) fn by_salience(&self, now: Timestamp) -> Vec<(f32, Item)> {
        let salience = |item: &Item| {
            if item.pinned {
                1.0
            } else {
                (item.rank - self.half_lives(now)).exp2().min(1.0) as f32
            }
        };
        let mut items: Vec<_> = self.items.iter().map(|item| (salience(item), *item)).collect();
        items.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.held.memory.cmp(&a.1.held.memory)));
        items
    }

    pub(crate) fn cues(&self, now: Timestamp) -> Vec<Cue> {
        let strongest = self.by_salience(now).into_iter().take(CUES);
        strongest.map(|(weight, item)| Cue { memory: item.held.memory, weight }).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The stalest first: a pin is fresh when it is made, and when its memory comes again.
    pub(crate) fn pins(&self) -> Vec<MemoryId> {
        let mut pins = Vec::from_iter(self.items.iter().filter(|item| item.pinned));
        pins.sort_by(|a, b| a.rank.total_cmp(&b.rank));
        pins.iter().map(|item| item.held.memory).collect()
    }

    pub(crate) fn slots_used(&self) -> usize {
        self.items.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrive(working: &mut WorkingMemory, memory: u64, salience: f32, minute: i64) {
        let now = Timestamp::from_millis(minute * 60_000);
        working.attend(
            Attended { memory: MemoryId(memory), salience, is_notable: true, time: now, now },
            4,
        );
    }

    fn held(working: &WorkingMemory) -> Vec<u64> {
        let mut ids: Vec<_> = working.items.iter().map(|item| item.held.memory.0).collect();
        ids.sort_unstable();
        ids
    }

    #[test]
    fn a_burst_takes_one_slot() {
        let mut working = WorkingMemory::default();
        (0..1000).for_each(|_| arrive(&mut working, 7, 0.5, 0));
        assert_eq!((working.slots_used(), working.items[0].held.count), (1, 1000));
    }

    #[test]
    fn the_least_salient_leaves_and_salience_fades() {
        let mut working = WorkingMemory::default();
        arrive(&mut working, 1, 1.0, 0);
        (2..=6).for_each(|memory| arrive(&mut working, memory, 0.3, 0));
        assert_eq!(held(&working), [1, 4, 5, 6]);
        (7..=10).for_each(|memory| arrive(&mut working, memory, 0.3, 60));
        assert_eq!(held(&working), [7, 8, 9, 10]);
    }

    #[test]
    fn a_fresh_pin_on_an_old_memory_is_the_last_to_give_way() {
        let mut working = WorkingMemory::default();
        arrive(&mut working, 1, 0.3, 0);
        for (memory, minute) in [(9, 1), (1, 2)] {
            working.pin(MemoryId(memory), Timestamp::from_millis(minute * 60_000), 4).unwrap();
        }
        assert_eq!(working.pins(), [MemoryId(9), MemoryId(1)]);
    }

    #[test]
    fn pins_stay_and_take_at_most_half_of_the_slots() {
        let mut working = WorkingMemory::default();
        let pins =
            [1, 2, 2, 3].map(|memory| working.pin(MemoryId(memory), Timestamp::default(), 4));
        assert_eq!(pins, [Ok(()), Ok(()), Ok(()), Err(PinsFull(2))]);
        (10..20).for_each(|memory| arrive(&mut working, memory, 1.0, 600));
        assert_eq!(held(&working), [1, 2, 18, 19]);
    }
}
