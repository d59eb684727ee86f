//! The keys of records, and how a run of writes is laid out in a WAL frame.

pub(crate) const KEY_BYTES: usize = 9;

/// Stands in a write's length field for a deletion.
const DELETED: u32 = u32::MAX;

/// A family of records. The numbers are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the store does not know what a table holds")]
pub enum Table {
    Ledger = 1,
    Body = 2,
    /// Emptied into [`Self::State`] when a store of format 1 is opened.
    #[serde(rename = "life")]
    StateOfFormat1 = 3,
    Vectors = 4,
    Seen = 5,
    /// Emptied into [`Self::Ghost`] likewise.
    #[serde(rename = "ghost")]
    GhostOfFormat1 = 6,
    /// Emptied into [`Self::Source`] likewise.
    #[serde(rename = "source")]
    SourceOfFormat1 = 7,
    Hazard = 8,
    Alias = 9,
    Position = 10,
    Query = 11,
    Credit = 12,
    #[serde(alias = "shelf")]
    Brain = 13,
    Centre = 14,
    Media = 15,
    State = 16,
    #[serde(rename = "source_state")]
    Source = 17,
    #[serde(rename = "forgotten")]
    Ghost = 18,
}

/// The address of a record. It never holds anyone's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    table: u8,
    pub(crate) id: u64,
}

impl Table {
    pub(crate) const ALL: [Self; 18] = [
        Self::Ledger,
        Self::Body,
        Self::StateOfFormat1,
        Self::Vectors,
        Self::Seen,
        Self::GhostOfFormat1,
        Self::SourceOfFormat1,
        Self::Hazard,
        Self::Alias,
        Self::Position,
        Self::Query,
        Self::Credit,
        Self::Brain,
        Self::Centre,
        Self::Media,
        Self::State,
        Self::Source,
        Self::Ghost,
    ];

    /// The key of the record with this id.
    pub const fn key(self, id: u64) -> Key {
        Key { table: self as u8, id }
    }
}

impl Key {
    /// Its table and id, unless the table is unknown.
    pub fn parts(self) -> Option<(Table, u64)> {
        Table::ALL.into_iter().find(|&table| self.is_in(table)).map(|table| (table, self.id))
    }

    pub(crate) fn is_in(self, table: Table) -> bool {
        self == table.key(self.id)
    }

    /// Big-endian, so that bytes sort as keys do.
    pub(crate) fn to_bytes(self) -> [u8; KEY_BYTES] {
        let mut bytes = [self.table; KEY_BYTES];
        bytes[1..].copy_from_slice(&self.id.to_be_bytes());
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8; KEY_BYTES]) -> Self {
        let [table, id @ ..] = *bytes;
        Self { table, id: u64::from_be_bytes(id) }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "record {}/{}", self.table, self.id)
    }
}

pub(crate) fn push_write(frame: &mut Vec<u8>, key: Key, value: Option<&[u8]>) {
    frame.extend_from_slice(&key.to_bytes());
    frame.extend_from_slice(&value.map_or(DELETED, |bytes| bytes.len() as u32).to_le_bytes());
    frame.extend_from_slice(value.unwrap_or_default());
}

/// Visits a frame's writes in order. `None` means that the frame ends inside one.
pub(crate) fn read_writes(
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
