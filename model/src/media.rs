//! Images and files that come with an input.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

use crate::Name;

/// An image or file, as an input carries it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Attachment {
    /// What it is called.
    #[serde(default)]
    #[schema(value_type = String)]
    pub name: Name,
    /// What it shows or holds.
    #[serde(default)]
    pub caption: String,
    /// Its content; base64 in JSON.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    #[schema(value_type = String, format = Byte)]
    pub data: Vec<u8>,
}

fn to_base64<S: Serializer>(data: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(data))
}

/// Takes what `base64` prints, line breaks and all, and a `data:` URL too.
fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let mut text = String::deserialize(deserializer)?;
    text.retain(|c| !c.is_ascii_whitespace());
    let encoded = text.split_once(";base64,").map_or(&*text, |(_, encoded)| encoded);
    BASE64_STANDARD
        .decode(encoded)
        .map_err(|error| de::Error::custom(format!("\"data\" is not base64: {error}")))
}

/// An image or file that a memory holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Media {
    /// The SHA-256 of its content in hex, by which `/v1/media` serves it.
    pub sha256: String,
    /// What it is called.
    #[schema(value_type = String)]
    pub name: Name,
    /// What it shows or holds.
    pub caption: String,
    /// Its size.
    pub bytes: u32,
    /// Whether it is a PNG, JPEG, GIF or WebP image.
    pub is_image: bool,
}
