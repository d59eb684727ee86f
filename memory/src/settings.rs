//! The `[memory]` settings, and how their budget is shared out.

use deja_model::{Bytes, Period};
use serde::{Deserialize, Serialize};

use crate::catalog::Slot;
use crate::index::Effort;
use deja_store::DiskBudget;

/// How much is kept, and how it is chosen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MemorySettings {
    /// Most memories held, of all kinds.
    pub max_items: usize,
    /// Most bytes in the data directory.
    pub max_bytes: Bytes,
    /// What is forgotten first.
    pub policy: Policy,
    /// How long a new memory waits for feedback before its evaluation expires.
    pub evaluation_window: Period,
    /// How long an unused memory takes to lose half its strength.
    pub half_life: Period,
    /// How long after a deletion the files are rewritten without its bytes.
    pub erase_after: Period,
    /// How many memories may wait for the model, so that a new event need not; 0 for none.
    pub max_deferred: usize,
    /// How many proposals to forget, and how many draft notes on a repository, may wait for review.
    pub max_drafts: usize,
    /// How long each of those waits.
    pub draft_life: Period,
    /// Seeds every random choice.
    pub seed: u64,
    /// Mechanisms to switch off, for comparison.
    pub off: Vec<Mechanism>,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            max_items: 1_000_000,
            max_bytes: Bytes(2 << 30),
            policy: Policy::Learned,
            evaluation_window: Period::days(7),
            half_life: Period::days(14),
            erase_after: Period::minutes(1),
            max_deferred: 0,
            max_drafts: 1000,
            draft_life: Period::days(30),
            seed: 0,
            off: Vec::new(),
        }
    }
}

/// What is forgotten first when the budget is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// What is least likely to be used again.
    Learned,
    /// The oldest.
    Fifo,
    /// What was repeated or used longest ago.
    Lru,
}

/// A part of the memory that can be switched off to see what it earns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mechanism {
    /// All credit from `helped`, `misled` and `used`.
    Feedback,
    /// Learning what to keep.
    Retention,
    /// Learning how to rank.
    Ranking,
    /// A memory's record in ranking, and its strength and record in keeping.
    Strength,
    /// Learning from feedback on what was forgotten.
    Ghosts,
    /// The reserved and minimum shares of the budget.
    Shares,
    /// Following links in recall.
    Links,
    /// Aliases in recall.
    Lexicon,
    /// Working memory's context in recall.
    Context,
    /// The turns around a memory in recall.
    Neighbours,
    /// Vectors for the rest of a long text.
    Passages,
    /// Episodes, summaries and merging.
    Consolidation,
    /// Learning each source's line header.
    Header,
    /// Joining a template by alignment.
    Alignment,
    /// Searching a large store by sign bits, compressed vectors and its rarer words.
    Shortcuts,
}

impl MemorySettings {
    /// Says which setting is out of range, if one is.
    pub fn check(&self) -> Result<(), String> {
        let most = Slot::LIMIT / 2;
        if !(1..=most).contains(&self.max_items) {
            return Err(format!("memory.max_items must be between 1 and {most}"));
        }
        if self.max_bytes.0 < DiskBudget::MIN_BYTES {
            return Err(format!(
                "memory.max_bytes must be at least {}",
                Bytes(DiskBudget::MIN_BYTES)
            ));
        }
        if self.half_life.0.is_zero() {
            return Err("memory.half_life must be above zero".to_owned());
        }
        Ok(())
    }

    pub(crate) fn effort(&self) -> Effort {
        if self.has(Mechanism::Shortcuts) { Effort::Bounded } else { Effort::Exhaustive }
    }

    pub(crate) fn has(&self, mechanism: Mechanism) -> bool {
        !self.off.contains(&mechanism)
    }
}

/// The most entries of each table. Whatever bytes they cannot take are left to the memories.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capacities {
    pub(crate) seen: usize,
    pub(crate) credits: usize,
    pub(crate) ghosts: usize,
    pub(crate) queries: usize,
    pub(crate) aliases: usize,
    pub(crate) sources: usize,
    pub(crate) positions: usize,
    pub(crate) brain_bytes: usize,
    pub(crate) memory_bytes: u64,
}

impl Capacities {
    pub(crate) fn of(settings: &MemorySettings) -> Self {
        let total = DiskBudget(settings.max_bytes.0).records();
        let mut left = total;
        let mut table = |percent: u64, entry_bytes: u64, most: usize| {
            let entries = (total * percent / 100 / entry_bytes).min(most as u64);
            left -= entries * entry_bytes;
            entries as usize
        };
        Self {
            seen: table(10, 24, 250_000),
            credits: table(1, 12, 100_000),
            // Enough to outlast the memories several times over, which is when regret shows.
            ghosts: table(4, 128, (8 * settings.max_items).clamp(1024, 16_384)),
            queries: table(3, 1400, 1024),
            aliases: table(2, 128, 4096),
            sources: table(3, 400, 10_000),
            positions: table(1, 64, 10_000),
            brain_bytes: table(8, 1, 96 << 20),
            memory_bytes: left,
        }
    }
}
