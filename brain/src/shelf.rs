//! The brain's durable records. They ride in the memory's commits, so there is one commit point.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A family of records. The numbers are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drawer {
    WorkingMemory = 1,
}

const ID_BITS: u32 = 56;

impl Drawer {
    fn key(self, id: u64) -> u64 {
        (self as u64) << ID_BITS | id & ((1 << ID_BITS) - 1)
    }
}

/// The records as they were at the last commit.
pub(crate) struct Stored(pub(crate) Vec<(u64, Vec<u8>)>);

impl Stored {
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        drawer: Drawer,
    ) -> Result<Vec<T>, postcard::Error> {
        let records = self.0.iter().filter(|(key, _)| drawer.key(*key) == *key);
        records.map(|(_, bytes)| postcard::from_bytes(bytes)).collect()
    }
}

/// What the next commit must write. `None` is a deletion.
#[derive(Debug, Default)]
pub(crate) struct Writes(pub(crate) BTreeMap<u64, Option<Vec<u8>>>);

impl Writes {
    pub(crate) fn put(&mut self, drawer: Drawer, id: u64, record: &impl Serialize) {
        self.0.insert(
            drawer.key(id),
            Some(postcard::to_stdvec(record).expect("records are plain data")),
        );
    }

    pub(crate) fn delete(&mut self, drawer: Drawer, id: u64) {
        self.0.insert(drawer.key(id), None);
    }
}
