//! The journal's store, which is opened as a [`Memory`] only when a text needs the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use deja_embed::Embedder;
use deja_memory::{Mechanism, Memory, MemorySettings};
use deja_store::{Disk, DiskBudget, Keys, Store, Table};

use crate::LoadModel;
use crate::error::{Result, refuse};

/// Records by their keys. `None` is a deletion.
pub(super) type Changes = BTreeMap<u64, Option<Vec<u8>>>;

enum Opened {
    Records(Box<Store>),
    Whole(Box<Memory>, Embedder),
    /// Between the two, and for good if the second could not be opened.
    Nothing,
}

pub(super) struct Backing {
    opened: Opened,
    /// What was staged while only the records were open.
    staged: Changes,
    disk: Arc<dyn Disk>,
    keys: Keys,
    settings: MemorySettings,
    load_model: LoadModel,
}

impl Backing {
    /// Also returns every record.
    pub(super) fn open(
        disk: Arc<dyn Disk>,
        keys: &Keys,
        settings: &MemorySettings,
        load_model: &LoadModel,
    ) -> Result<(Self, BTreeMap<u64, Vec<u8>>)> {
        let mut settings = settings.clone();
        // Similar records must stay separate memories.
        settings.off.push(Mechanism::Consolidation);
        settings.max_deferred = 0;
        let store = Store::open(Arc::clone(&disk), keys, DiskBudget(settings.max_bytes.0))?;
        let mut records = BTreeMap::new();
        store.scan(Table::Brain, |key, record: Vec<u8>, _| _ = records.insert(key, record))?;
        let backing = Self {
            opened: Opened::Records(Box::new(store)),
            staged: Changes::new(),
            disk,
            keys: keys.clone(),
            settings,
            load_model: Arc::clone(load_model),
        };
        Ok((backing, records))
    }

    /// The memory and its model, which are loaded the first time.
    pub(super) fn memory(&mut self) -> Result<(&mut Memory, &Embedder)> {
        if matches!(self.opened, Opened::Records(_)) {
            let embedder = (self.load_model)()?;
            self.opened = Opened::Nothing;
            let disk = Arc::clone(&self.disk);
            let mut memory =
                Memory::open(disk, &self.keys, self.settings.clone(), embedder.clone())?;
            memory.stage(&std::mem::take(&mut self.staged).into_iter().collect());
            self.opened = Opened::Whole(Box::new(memory), embedder);
        }
        match &mut self.opened {
            Opened::Whole(memory, embedder) => Ok((&mut **memory, &*embedder)),
            _ => refuse!("the journal could not be opened"),
        }
    }

    /// Adds these to the next commit.
    pub(super) fn stage(&mut self, changes: Changes) {
        match &mut self.opened {
            Opened::Whole(memory, _) => _ = memory.stage(&changes.into_iter().collect()),
            _ => self.staged.extend(changes),
        }
    }

    /// Makes all that was staged durable.
    pub(super) fn close(mut self) -> Result<()> {
        let Opened::Records(store) = &mut self.opened else {
            return Ok(self.memory()?.0.close()?);
        };
        for (&key, record) in &self.staged {
            match record {
                Some(record) => _ = store.put(Table::Brain.key(key), record),
                None => store.delete(Table::Brain.key(key)),
            }
        }
        // One write to the WAL. The store makes a checkpoint when that has grown long.
        Ok(store.commit()?)
    }
}
