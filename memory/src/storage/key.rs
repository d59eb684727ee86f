//! The keys of records, and how a run of writes is laid out in a WAL frame.

pub(super) const KEY_BYTES: usize = 9;

/// Stands in a write's length field for a deletion.
const DELETED: u32 = u32::MAX;

/// A family of records. The numbers are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Table {
    Ledger = 1,
    Body = 2,
    /// Emptied into [`Self::Life`] when a store of format 1 is opened.
    LifeOfFormat1 = 3,
    Vectors = 4,
    Seen = 5,
    Ghost = 6,
    Source = 7,
    Hazard = 8,
    Alias = 9,
    Position = 10,
    Query = 11,
    Credit = 12,
    Shelf = 13,
    Centre = 14,
    Media = 15,
    Life = 16,
}

/// The address of a record. It never holds anyone's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    table: u8,
    pub(super) id: u64,
}

impl Table {
    pub(super) const ALL: [Self; 16] = [
        Self::Ledger,
        Self::Body,
        Self::LifeOfFormat1,
        Self::Vectors,
        Self::Seen,
        Self::Ghost,
        Self::Source,
        Self::Hazard,
        Self::Alias,
        Self::Position,
        Self::Query,
        Self::Credit,
        Self::Shelf,
        Self::Centre,
        Self::Media,
        Self::Life,
    ];

    pub(crate) const fn key(self, id: u64) -> Key {
        Key { table: self as u8, id }
    }
}

impl Key {
    pub(crate) fn parts(self) -> Option<(Table, u64)> {
        Table::ALL.into_iter().find(|&table| self.is_in(table)).map(|table| (table, self.id))
    }

    pub(super) fn is_in(self, table: Table) -> bool {
        self == table.key(self.id)
    }

    /// Big-endian, so that bytes sort as keys do.
    pub(super) fn to_bytes(self) -> [u8; KEY_BYTES] {
        let mut bytes = [self.table; KEY_BYTES];
        bytes[1..].copy_from_slice(&self.id.to_be_bytes());
        bytes
    }

    pub(super) fn from_bytes(bytes: &[u8; KEY_BYTES]) -> Self {
        let [table, id @ ..] = *bytes;
        Self { table, id: u64::from_be_bytes(id) }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "record {}/{}", self.table, self.id)
    }
}

pub(super) fn push_write(frame: &mut Vec<u8>, key: Key, value: Option<&[u8]>) {
    frame.extend_from_slice(&key.to_bytes());
    frame.extend_from_slice(&value.map_or(DELETED, |bytes| bytes.len() as u32).to_le_bytes());
    frame.extend_from_slice(value.unwrap_or_default());
}

/// Visits a frame's writes in order. `None` means that the frame ends inside one.
pub(super) fn read_writes(
    mut frame: &[u8],
    mut visit: impl FnMut(Key, Option<&[u8]>),
) -> Option<()> {
    while !frame.is_empty() {
        let (key, rest) = frame.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let len = Some(u32::from_le_bytes(*len)).filter(|&len| len != DELETED);
        let (value, rest) = rest.split_at_checked(len.unwrap_or(0) as usize)?;
        visit(Key::from_bytes(key), len.map(|_| value));
        frame = rest;
    }
    Some(())
}
