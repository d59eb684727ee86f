//! Encrypts what a tenant keeps outside its store: the entries of a cluster's log.

use std::borrow::Cow;

use hkdf::Hkdf;
use sha2::Sha256;

use crate::Keys;
use crate::keys::Cipher;

const MARK: &[u8] = b"DEJA-SEALED";

/// Tells a message that is under another key from a damaged one.
type KeyId = [u8; 8];

/// Without a key, it leaves messages as they are.
pub struct Sealer {
    current: Option<(KeyId, Cipher)>,
    previous: Option<(KeyId, Cipher)>,
}

/// Why a message does not open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unsealable {
    /// It is under a key that was not given.
    OtherKey,
    /// It is not as it was sealed, or was sealed for another context.
    Damaged,
}

fn derive(tenants_key: [u8; 32]) -> (KeyId, Cipher) {
    let (mut id, mut key) = (KeyId::default(), [0; 32]);
    let hkdf = Hkdf::<Sha256>::new(Some(b"deja log"), &tenants_key);
    let derived = hkdf.expand(b"id", &mut id).and_then(|()| hkdf.expand(b"key", &mut key));
    derived.expect("32 bytes are within HKDF's limit");
    (id, Cipher::new(key))
}

impl Sealer {
    /// Seals with the current key, and opens with the previous one too.
    pub fn new(keys: &Keys) -> Self {
        Self { current: keys.current.map(derive), previous: keys.previous.map(derive) }
    }

    /// The message, in a form that opens only with the same `context`.
    pub fn seal(&self, plain: Vec<u8>, context: &str) -> Vec<u8> {
        let Some((id, cipher)) = &self.current else { return plain };
        let mut sealed = [MARK, id].concat();
        cipher.seal(&plain, context.as_bytes(), &mut sealed);
        sealed
    }

    /// A message from before encryption was turned on is returned as it is.
    pub fn open<'a>(&self, message: &'a [u8], context: &str) -> Result<Cow<'a, [u8]>, Unsealable> {
        let Some(rest) = message.strip_prefix(MARK) else { return Ok(message.into()) };
        let (id, sealed) = rest.split_first_chunk().ok_or(Unsealable::Damaged)?;
        let mut keys = self.current.iter().chain(&self.previous);
        let (_, cipher) = keys.find(|(own, _)| own == id).ok_or(Unsealable::OtherKey)?;
        cipher.open(sealed, context.as_bytes()).map(Cow::from).ok_or(Unsealable::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_after_a_rotation_and_not_elsewhere() {
        let sealer = |master, previous| Sealer::new(&Keys::derive("acme", master, previous));
        let sealed = sealer(Some("old"), None).seal(b"text".to_vec(), "here");
        let rotated = sealer(Some("new"), Some("old"));
        assert_eq!(rotated.open(&sealed, "here").as_deref(), Ok(&b"text"[..]));
        assert_eq!(rotated.open(b"plain", "here").as_deref(), Ok(&b"plain"[..]));
        assert_eq!(rotated.open(&sealed, "there"), Err(Unsealable::Damaged));
        assert_eq!(sealer(None, None).open(&sealed, "here"), Err(Unsealable::OtherKey));
    }
}
