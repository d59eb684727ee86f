//! The one way from a record to stored bytes: version, encoding, payload, checksum.

use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u8 = 1;
const PLAIN: u8 = 0;
const LZ4: u8 = 1;
/// Shorter records seldom shrink enough to pay for the attempt.
const COMPRESS_FROM_BYTES: usize = 512;

pub(super) fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.push(VERSION << 4 | PLAIN);
    let mut bytes = postcard::to_extend(record, bytes).expect("records are plain data");
    if bytes.len() >= COMPRESS_FROM_BYTES {
        let packed = lz4_flex::compress_prepend_size(&bytes[1..]);
        if packed.len() < bytes.len() / 8 * 7 {
            bytes.clear();
            bytes.push(VERSION << 4 | LZ4);
            bytes.extend_from_slice(&packed);
        }
    }
    let checksum = crc32fast::hash(&bytes);
    bytes.extend_from_slice(&checksum.to_le_bytes());
    bytes
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let (checked, checksum) = bytes.split_last_chunk().ok_or("the record is cut short")?;
    if crc32fast::hash(checked) != u32::from_le_bytes(*checksum) {
        return Err("the record's checksum does not match".to_owned());
    }
    let (&tag, payload) = checked.split_first().ok_or("the record is empty")?;
    match (tag >> 4, tag & 0xf) {
        (VERSION, PLAIN) => postcard::from_bytes(payload),
        (VERSION, LZ4) => postcard::from_bytes(
            &lz4_flex::decompress_size_prepended(payload).map_err(|error| error.to_string())?,
        ),
        (version, encoding) => return Err(format!("unknown version {version}.{encoding}")),
    }
    .map_err(|error| error.to_string())
}
