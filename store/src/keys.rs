//! The keys of an encrypted store.
//!
//! Records are sealed with a random key of the store's own. The `KEY` file holds that key, sealed
//! with one that is derived from the master key and the tenant's name. Without it all is lost, so
//! the file has every key twice.

use std::sync::atomic::{AtomicU64, Ordering};

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use hkdf::Hkdf;
use sha2::Sha256;

use crate::disk::{read_if_there, replace};
use crate::{Disk, StoreError};

pub(crate) const KEY_FILE: &str = "KEY";
const HEADING: &str = "deja key 1";
/// A line that says that some records may still be plain, or under an earlier key.
const CONVERTING: &str = "converting";
const COPIES: usize = 2;
const NONCE_BYTES: usize = 24;

/// What opens one tenant's store. The default opens a plain one.
#[derive(Clone, Default)]
pub struct Keys {
    pub(crate) current: Option<[u8; 32]>,
    pub(crate) previous: Option<[u8; 32]>,
}

impl Keys {
    /// `previous` is the master key that `master` replaces. A store under that one is encrypted anew.
    pub fn derive(tenant: &str, master: Option<&str>, previous: Option<&str>) -> Self {
        let derive = |master: &str| {
            let mut key = [0; 32];
            let derived = Hkdf::<Sha256>::new(Some(b"deja store"), master.as_bytes())
                .expand(tenant.as_bytes(), &mut key);
            derived.map(|()| key).expect("32 bytes are within HKDF's limit")
        };
        Self { current: master.map(derive), previous: previous.map(derive) }
    }
}

/// XChaCha20-Poly1305, whose nonce is long enough to be a random prefix and a counter.
pub(crate) struct Cipher {
    key: [u8; 32],
    aead: XChaCha20Poly1305,
    prefix: [u8; 16],
    sealed: AtomicU64,
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of random numbers");
    bytes
}

impl Cipher {
    pub(crate) fn new(key: [u8; 32]) -> Self {
        Self {
            key,
            aead: XChaCha20Poly1305::new(&key.into()),
            prefix: random(),
            sealed: AtomicU64::new(0),
        }
    }

    /// Appends the nonce, and `plain` sealed so that it opens only with the same `context`.
    pub(crate) fn seal(&self, plain: &[u8], context: &[u8], out: &mut Vec<u8>) {
        let mut nonce = [0; NONCE_BYTES];
        nonce[..16].copy_from_slice(&self.prefix);
        nonce[16..].copy_from_slice(&self.sealed.fetch_add(1, Ordering::Relaxed).to_le_bytes());
        out.extend_from_slice(&nonce);
        out.extend(
            self.aead
                .encrypt(&nonce.into(), Payload { msg: plain, aad: context })
                .expect("a record is far below the cipher's limit"),
        );
    }

    pub(crate) fn open(&self, sealed: &[u8], context: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        self.aead.decrypt(&(*nonce).into(), Payload { msg, aad: context }).ok()
    }
}

/// A store's own keys by generation, the current one last.
pub(crate) struct Keyring {
    wrapping: Cipher,
    generations: Vec<(u8, Cipher)>,
    pub(crate) is_converting: bool,
}

impl Keyring {
    /// Reads the `KEY` file, or writes one if encryption or its key is new. With a wrong key it
    /// changes nothing.
    pub(crate) fn unlock(disk: &dyn Disk, keys: &Keys) -> Result<Option<Self>, StoreError> {
        let path = disk.path(KEY_FILE);
        let stored = read_if_there(disk, KEY_FILE)?
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let wrong = |problem| StoreError::WrongKey { path: disk.path(""), problem };
        let Some(current) = keys.current else {
            return stored
                .map_or(Ok(None), |_| Err(wrong("no key was given; set encryption.key_file")));
        };
        let mut ring =
            Self { wrapping: Cipher::new(current), generations: Vec::new(), is_converting: true };
        if let Some(stored) = stored {
            let damaged = || StoreError::Damaged {
                path: path.clone(),
                place: "offset 0".to_owned(),
                problem: format!("it should be a line \"{HEADING}\", and then keys"),
            };
            let sealed = parse(&stored).ok_or_else(damaged)?;
            if let Some(generations) = unwrap_all(&sealed, &ring.wrapping) {
                let is_converting = stored.contains(CONVERTING);
                let sound = sealed.iter().filter_map(|line| unwrap(line, &ring.wrapping)).count();
                if sound < COPIES * generations.len() {
                    ring.write(disk, &generations, if is_converting { CONVERTING } else { "" })?;
                }
                return Ok(Some(Self { generations, is_converting, ..ring }));
            }
            let earlier =
                keys.previous.and_then(|previous| unwrap_all(&sealed, &Cipher::new(previous)));
            ring.generations = earlier.ok_or_else(|| wrong("this is not its key; to rotate, give the old one as encryption.previous_key_file"))?;
        }
        let next = ring.generations.last().map_or(0, |(generation, _)| generation.wrapping_add(1));
        ring.generations.push((next, Cipher::new(random())));
        ring.write(disk, &ring.generations, CONVERTING)?;
        Ok(Some(ring))
    }

    /// Drops the earlier keys from the file, once no record needs them.
    pub(crate) fn finish_converting(&self, disk: &dyn Disk) -> Result<(), StoreError> {
        self.write(disk, &self.generations[self.generations.len() - 1..], "")
    }

    fn write(
        &self,
        disk: &dyn Disk,
        generations: &[(u8, Cipher)],
        last_line: &str,
    ) -> Result<(), StoreError> {
        let mut text = format!("{HEADING}\n");
        for (generation, cipher) in generations {
            let mut sealed = Vec::new();
            self.wrapping.seal(&cipher.key, &[*generation], &mut sealed);
            // With a blank line between the copies, no one damaged byte joins them.
            text += &format!("\n{generation} {}\n", hex::encode(sealed)).repeat(COPIES);
        }
        replace(disk, KEY_FILE, (text + last_line).as_bytes())
    }

    pub(crate) fn current(&self) -> &(u8, Cipher) {
        self.generations.last().expect("a keyring is never empty")
    }

    pub(crate) fn of(&self, wanted: u8) -> Option<&Cipher> {
        self.generations
            .iter()
            .find(|(generation, _)| *generation == wanted)
            .map(|(_, cipher)| cipher)
    }
}

/// A key's generation, and the key as it is sealed.
type SealedKey = (u8, Vec<u8>);

/// The lines that look like keys, if any do.
fn parse(text: &str) -> Option<Vec<SealedKey>> {
    let key = |line: &str| {
        let (generation, sealed) = line.split_once(' ')?;
        Some((generation.parse().ok()?, hex::decode(sealed).ok()?))
    };
    Some(Vec::from_iter(text.lines().filter_map(key))).filter(|keys| !keys.is_empty())
}

fn unwrap((generation, sealed): &SealedKey, wrapping: &Cipher) -> Option<(u8, Cipher)> {
    Some((*generation, Cipher::new(wrapping.open(sealed, &[*generation])?.try_into().ok()?)))
}

/// Each key of which a copy opens, if any does.
fn unwrap_all(sealed: &[SealedKey], wrapping: &Cipher) -> Option<Vec<(u8, Cipher)>> {
    let mut keys = Vec::from_iter(sealed.iter().filter_map(|line| unwrap(line, wrapping)));
    keys.dedup_by_key(|(generation, _)| *generation);
    Some(keys).filter(|keys| !keys.is_empty())
}
