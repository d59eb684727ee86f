//! One commit as bytes: a checksummed header, then a checksummed payload.

use crate::storage::CommitId;

/// Length, commit, the payload's checksum, and a checksum of those three.
pub(super) const HEADER_BYTES: usize = 20;

pub(super) fn encode(commit: CommitId, payload: &[u8], frame: &mut Vec<u8>) {
    frame.clear();
    frame.extend_from_slice(&(payload.len() as u32).to_le_bytes());
    frame.extend_from_slice(&commit.to_le_bytes());
    frame.extend_from_slice(&crc32fast::hash(payload).to_le_bytes());
    frame.extend_from_slice(&crc32fast::hash(frame).to_le_bytes());
    frame.extend_from_slice(payload);
}

/// The frame at the start of `bytes`, if a whole and sound one is there.
pub(super) fn decode(bytes: &[u8]) -> Option<(CommitId, &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (commit, rest) = rest.split_first_chunk()?;
    let (payload_sum, rest) = rest.split_first_chunk()?;
    let (header_sum, rest) = rest.split_first_chunk()?;
    let payload = rest.get(..u32::from_le_bytes(*len) as usize)?;
    let sound = crc32fast::hash(&bytes[..HEADER_BYTES - 4]) == u32::from_le_bytes(*header_sum)
        && crc32fast::hash(payload) == u32::from_le_bytes(*payload_sum);
    sound.then_some((u64::from_le_bytes(*commit), payload))
}

/// Whether a commit after `commit` starts anywhere in `bytes`.
///
/// A frame is synced before the next is written, so only the last one can be torn. A bad frame
/// with a sound one behind it was once durable, and has been damaged since.
pub(super) fn has_later_commit(bytes: &[u8], commit: CommitId) -> bool {
    (1..bytes.len()).any(|start| decode(&bytes[start..]).is_some_and(|(found, _)| found > commit))
}
