//! One commit as bytes: a checksummed header, then a checksummed payload.

use crate::CommitId;

/// Length, commit, the payload's checksum, and a checksum of those three.
pub(crate) const HEADER_BYTES: usize = 20;

pub(crate) fn encode(commit: CommitId, payload: &[u8], frame: &mut Vec<u8>) {
    frame.clear();
    frame.extend_from_slice(&(payload.len() as u32).to_le_bytes());
    frame.extend_from_slice(&commit.to_le_bytes());
    frame.extend_from_slice(&crc32fast::hash(payload).to_le_bytes());
    frame.extend_from_slice(&crc32fast::hash(frame).to_le_bytes());
    frame.extend_from_slice(payload);
}

/// The length of the payload that follows a sound header at the start of `bytes`.
pub(crate) fn payload_len(bytes: &[u8]) -> Option<usize> {
    let (checked, sum) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
    let len = u32::from_le_bytes(*checked.first_chunk()?);
    (crc32fast::hash(checked) == u32::from_le_bytes(*sum)).then_some(len as usize)
}

/// The frame at the start of `bytes`, if a whole and sound one is there.
pub(crate) fn decode(bytes: &[u8]) -> Option<(CommitId, &[u8])> {
    let payload = bytes.get(HEADER_BYTES..HEADER_BYTES + payload_len(bytes)?)?;
    let (commit, rest) = bytes[4..].split_first_chunk()?;
    let is_sound = crc32fast::hash(payload) == u32::from_le_bytes(*rest.first_chunk()?);
    is_sound.then_some((u64::from_le_bytes(*commit), payload))
}

/// Whether a commit after `commit` starts anywhere in `bytes`.
///
/// A frame is synced before the next is written, so only the last one can be torn. A bad frame
/// with a sound one behind it was once durable, and has been damaged since.
pub(super) fn has_later_commit(bytes: &[u8], commit: CommitId) -> bool {
    (1..bytes.len()).any(|start| decode(&bytes[start..]).is_some_and(|(found, _)| found > commit))
}
