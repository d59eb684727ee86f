//! The one way from a record to stored bytes: encoded, compressed, sealed and checksummed.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Key;
use crate::keys::Keyring;

/// The high half of a record's first byte. The low half holds the flags.
const VERSION: u8 = 1 << 4;
const LZ4: u8 = 1;
const SEALED: u8 = 2;
/// Shorter records seldom shrink enough to pay for the attempt.
const COMPRESS_FROM_BYTES: usize = 512;

/// The default reads and writes plain records.
#[derive(Default)]
pub(crate) struct Codec(pub(crate) Option<Keyring>);

/// It covers the key, so that a record cannot be taken for another.
fn checksum(key: Key, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&key.to_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

/// A record's first byte and its payload, if it is as it was written. This needs no key.
pub(crate) fn verify(key: Key, bytes: &[u8]) -> Result<(u8, &[u8]), String> {
    let (checked, sum) = bytes.split_last_chunk().ok_or("the record is cut short")?;
    match checked.split_first() {
        _ if checksum(key, checked) != *sum => {
            Err("the record's checksum does not match".to_owned())
        }
        Some((&tag, payload)) if tag & !(LZ4 | SEALED) == VERSION => Ok((tag, payload)),
        _ => Err("the record is of an unknown version".to_owned()),
    }
}

impl Codec {
    pub(crate) fn encode(&self, key: Key, record: &impl Serialize) -> Vec<u8> {
        let plain =
            postcard::to_extend(record, Vec::with_capacity(256)).expect("records are plain data");
        let packed =
            (plain.len() >= COMPRESS_FROM_BYTES).then(|| lz4_flex::compress_prepend_size(&plain));
        match packed.filter(|packed| packed.len() < plain.len() / 8 * 7) {
            Some(packed) => self.wrap(key, VERSION | LZ4, &packed),
            None => self.wrap(key, VERSION, &plain),
        }
    }

    fn wrap(&self, key: Key, tag: u8, payload: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(payload.len() + 5);
        match self.0.as_ref().map(Keyring::current) {
            Some((generation, cipher)) => {
                bytes.extend([tag | SEALED, *generation]);
                cipher.seal(payload, &key.to_bytes(), &mut bytes);
            }
            None => {
                bytes.push(tag);
                bytes.extend_from_slice(payload);
            }
        }
        bytes.extend(checksum(key, &bytes));
        bytes
    }

    fn unwrap<'a>(&self, key: Key, bytes: &'a [u8]) -> Result<(u8, Cow<'a, [u8]>), String> {
        let (tag, payload) = verify(key, bytes)?;
        if tag & SEALED == 0 {
            return Ok((tag, payload.into()));
        }
        let opened = payload.split_first().and_then(|(&generation, sealed)| {
            self.0.as_ref()?.of(generation)?.open(sealed, &key.to_bytes())
        });
        Ok((tag & !SEALED, opened.ok_or("the store's KEY file does not open this record")?.into()))
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, key: Key, bytes: &[u8]) -> Result<T, String> {
        let (tag, mut payload) = self.unwrap(key, bytes)?;
        if tag & LZ4 != 0 {
            payload = lz4_flex::decompress_size_prepended(&payload)
                .map_err(|error| error.to_string())?
                .into();
        }
        postcard::from_bytes(&payload).map_err(|error| error.to_string())
    }

    /// The record as `other` would have written it.
    pub(crate) fn recode(&self, key: Key, bytes: &[u8], other: &Self) -> Result<Vec<u8>, String> {
        self.unwrap(key, bytes).map(|(tag, payload)| other.wrap(key, tag, &payload))
    }

    /// The record under the current key. One that cannot be opened is left as it is, for a reader to report.
    pub(crate) fn refresh<'a>(&self, key: Key, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let is_stale = |ring: &Keyring| {
            ring.is_converting
                && !matches!(bytes, [tag, generation, ..] if tag & SEALED != 0 && *generation == ring.current().0)
        };
        match self.0.as_ref().is_some_and(is_stale).then(|| self.unwrap(key, bytes)) {
            Some(Ok((tag, payload))) => self.wrap(key, tag, &payload).into(),
            _ => bytes.into(),
        }
    }
}
