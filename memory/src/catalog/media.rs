//! Images and files, each stored once under its content's hash for as long as a memory holds it.

use deja_model::{Attachment, Media, filled};
use foldhash::HashMap;
use imagesize::ImageType;
use sha2::{Digest, Sha256};

use deja_store::{Store, StoreError, Table, stored_cost};

/// A small file can claim to be an image that fills the RAM of whoever looks at it.
const MAX_PIXELS: usize = 64_000_000;
/// What the codec adds to a record, at most.
const RECORD_OVERHEAD: usize = 64;

/// The MIME type of an image that browsers show and that cannot hold a script.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(bytes).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

/// What a memory keeps about an attachment, or why it is refused.
pub(crate) fn describe(attachment: &Attachment) -> Result<Media, String> {
    let Attachment { name, caption, data, .. } = attachment;
    let size = image_type(data).and_then(|_| imagesize::blob_size(data).ok());
    if let Some(size) = size.filter(|size| size.width.saturating_mul(size.height) > MAX_PIXELS) {
        return Err(format!(
            "the image {name:?} is {} by {} pixels; the limit is {MAX_PIXELS} in all",
            size.width, size.height
        ));
    }
    Ok(filled!(Media {
        sha256: hex::encode(Sha256::digest(data)),
        name: name.clone(),
        caption: caption.clone(),
        bytes: data.len() as u32,
        is_image: size.is_some(),
    }))
}

pub(crate) fn key_of(sha256: &str) -> Option<u64> {
    u64::from_str_radix(sha256.get(..16)?, 16).ok()
}

pub(crate) fn cost_of(media: &Media) -> u32 {
    stored_cost(media.bytes as usize + RECORD_OVERHEAD)
}

/// How many memories hold each content. It is counted afresh from their lives at every start.
#[derive(Default)]
pub(crate) struct Blobs {
    holders: HashMap<u64, u32>,
    /// What they all cost on disk.
    pub(crate) bytes: i64,
}

impl Blobs {
    /// Counts one more holder, and says whether it is the first.
    pub(super) fn hold(&mut self, media: &Media) -> bool {
        let holders = self.holders.entry(key_of(&media.sha256).unwrap_or_default()).or_default();
        *holders += 1;
        self.bytes += if *holders == 1 { cost_of(media).into() } else { 0 };
        *holders == 1
    }

    pub(crate) fn add(&mut self, store: &mut Store, media: &Media, data: &[u8]) {
        if self.hold(media) {
            store.put(Table::Media.key(key_of(&media.sha256).unwrap_or_default()), &data);
        }
    }

    pub(crate) fn release(&mut self, store: &mut Store, media: &Media) {
        let key = key_of(&media.sha256).unwrap_or_default();
        match self.holders.get_mut(&key) {
            Some(holders @ 2..) => *holders -= 1,
            Some(_) => {
                self.holders.remove(&key);
                self.bytes -= i64::from(cost_of(media));
                store.delete(Table::Media.key(key));
            }
            None => {}
        }
    }

    pub(crate) fn get(store: &Store, sha256: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let data = key_of(sha256)
            .map(|key| store.get::<Vec<u8>>(Table::Media.key(key)))
            .transpose()?
            .flatten();
        Ok(data.filter(|data| hex::encode(Sha256::digest(data)).eq_ignore_ascii_case(sha256)))
    }
}
