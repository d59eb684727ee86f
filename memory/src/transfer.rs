//! The whole store as JSON Lines: a heading, a line for each record, and a count at the end.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use deja_model::Position;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::evaluator::{Asked, Ghost, Hazard};
use crate::ledger::Ledger;
use crate::recall::Centre;
use crate::record::{Body, State, Vectors};
use crate::sources::Source;
use crate::{Disk, Keys, Snapshot, StoreError, lexicon, migration, seen};
use deja_store::{FORMAT_VERSION, Filling, Key, Store, Table};

const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// The version of the format.
    DejaExport(u32),
    Record {
        table: Table,
        id: u64,
        value: Box<RawValue>,
        /// Format 1 had none.
        checksum: Option<String>,
    },
    /// How many records there were.
    End(u64),
}

/// Turns one type of record into JSON and back.
struct Form {
    export: fn(&Snapshot, Key, &[u8]) -> io::Result<Box<RawValue>>,
    import: fn(&mut Store, Key, &RawValue) -> serde_json::Result<()>,
}

impl Form {
    fn typed<T: Serialize + DeserializeOwned>() -> Self {
        Self {
            export: |snapshot, key, bytes| {
                Ok(serde_json::value::to_raw_value(&snapshot.decode::<T>(key, bytes)?)?)
            },
            import: |store, key, json| {
                serde_json::from_str::<T>(json.get()).map(|record| _ = store.put(key, &record))
            },
        }
    }

    fn of(table: Table, id: u64) -> Self {
        match table {
            Table::Ledger if id == 0 => Self::typed::<Ledger>(),
            Table::Ledger => Self::typed::<String>(),
            Table::Body => Self::typed::<Body>(),
            Table::StateOfFormat1 => Self::typed::<migration::OldState>(),
            Table::State => Self::typed::<State>(),
            Table::Vectors => Self::typed::<Vectors>(),
            Table::Seen => Self::typed::<Vec<seen::Entry>>(),
            Table::GhostOfFormat1 => Self::typed::<Vec<migration::OldGhost>>(),
            Table::Ghost => Self::typed::<Vec<Ghost>>(),
            Table::SourceOfFormat1 => Self::typed::<migration::OldSource>(),
            Table::Source => Self::typed::<Source>(),
            Table::Hazard => Self::typed::<Hazard>(),
            Table::Alias => Self::typed::<lexicon::Pair>(),
            Table::Position => Self::typed::<(Position, u64)>(),
            Table::Query => Self::typed::<Vec<Asked>>(),
            Table::Credit => Self::typed::<Vec<u64>>(),
            Table::Centre => Self::typed::<Centre>(),
            Table::Brain | Table::Media => Self::typed::<Binary>(),
        }
    }
}

/// Bytes, which JSON shows in hex.
struct Binary(Vec<u8>);

impl Serialize for Binary {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            hex::encode(&self.0).serialize(serializer)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => hex::decode(String::deserialize(deserializer)?)
                .map(Self)
                .map_err(serde::de::Error::custom),
            false => Vec::deserialize(deserializer).map(Self),
        }
    }
}

fn checksum_of(table: Table, id: u64, value: &RawValue) -> String {
    format!("{:016x}", deja_model::stable_hash([&*format!("{} {id}", table as u8), value.get()]))
}

/// Writes every record as JSON Lines, in the clear.
pub fn export(snapshot: &Snapshot, mut out: impl Write) -> io::Result<()> {
    let mut write = |line: Line| {
        serde_json::to_writer(&mut out, &line)?;
        out.write_all(b"\n")
    };
    write(Line::DejaExport(FORMAT_VERSION))?;
    let mut records = 0;
    snapshot.each(|key, bytes| {
        let unknown = || io::Error::other(format!("{key} is of no known table"));
        let (table, id) = key.parts().ok_or_else(unknown)?;
        records += 1;
        let value = (Form::of(table, id).export)(snapshot, key, bytes)?;
        write(Line::Record { table, id, checksum: Some(checksum_of(table, id, &value)), value })
    })?;
    write(Line::End(records))?;
    out.flush()
}

/// Makes a store from an export, which messages call `name`.
pub fn import(
    disk: Arc<dyn Disk>,
    keys: &Keys,
    name: &str,
    mut export: impl BufRead,
) -> Result<(), StoreError> {
    let (mut number, mut text) = (0, String::new());
    let damaged = |number: u64, problem: String| StoreError::Damaged {
        path: name.into(),
        place: format!("line {number}"),
        problem,
    };
    let mut next = || loop {
        number += 1;
        text.clear();
        export
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_line(&mut text)
            .map_err(|error| damaged(number, error.to_string()))?;
        match text.trim_start_matches('\u{feff}').trim() {
            _ if text.is_empty() => {
                return Err(damaged(number, "the export is cut short".to_owned()));
            }
            "" => {}
            line => {
                return serde_json::from_str::<Line>(line).map(|line| (number, line)).map_err(
                    |error| damaged(number, format!("this is no line of `deja export`: {error}")),
                );
            }
        }
    };
    let has_checksums = match next()? {
        (_, Line::DejaExport(version @ ..=FORMAT_VERSION)) => version > 1,
        (_, Line::DejaExport(found)) => {
            return Err(StoreError::Newer { path: name.into(), found, known: FORMAT_VERSION });
        }
        (number, _) => {
            return Err(damaged(number, "an export starts with {\"deja_export\":…}".to_owned()));
        }
    };
    let (mut filling, mut records) = (Filling::start(disk, keys)?, 0);
    loop {
        match next()? {
            (number, Line::Record { table, id, value, checksum }) => {
                if has_checksums && checksum != Some(checksum_of(table, id, &value)) {
                    let problem = "this record has been altered since it was exported";
                    return Err(damaged(number, problem.to_owned()));
                }
                (Form::of(table, id).import)(&mut filling.0, table.key(id), &value)
                    .map_err(|error| damaged(number, error.to_string()))?;
                filling.keep_up()?;
                records += 1;
            }
            (_, Line::End(written)) if written == records => return filling.finish(),
            (number, _) => {
                return Err(damaged(
                    number,
                    format!("the export should end here with its count, {records}"),
                ));
            }
        }
    }
}
