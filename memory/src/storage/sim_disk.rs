//! A disk in RAM that fails when told to, and loses what was not synced when the power goes.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Disk, DiskFile};

const SECTOR: usize = 512;

#[derive(Debug, Default, Clone)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
}

#[derive(Debug, Default)]
struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// How many more changes succeed. After that, all fail.
    changes_left: Option<u64>,
    ignores_syncs: bool,
    peak_bytes: u64,
}

impl State {
    fn change(&mut self) -> io::Result<()> {
        match &mut self.changes_left {
            Some(0) => return Err(io::Error::other("simulated failure")),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }

    fn resize(&mut self, inode: usize, size: usize) {
        self.inodes[inode].cached.resize(size, 0);
        let total = self.names.values().map(|&inode| self.inodes[inode].cached.len() as u64).sum();
        self.peak_bytes = self.peak_bytes.max(total);
    }
}

#[derive(Debug, Default, Clone)]
pub(crate) struct SimDisk(Arc<Mutex<State>>);

impl SimDisk {
    pub(crate) fn fail_after(&self, changes: Option<u64>) {
        self.0.lock().changes_left = changes;
    }

    pub(crate) fn ignore_syncs(&self) {
        self.0.lock().ignores_syncs = true;
    }

    /// The most that the files' lengths ever added up to.
    pub(crate) fn peak_bytes(&self) -> u64 {
        self.0.lock().peak_bytes
    }

    /// What a machine would find after losing power: any mix of synced and unsynced sectors.
    pub(crate) fn after_power_loss(&self, seed: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let state = self.0.lock();
        let mut found = State::default();
        for (name, &inode) in if rng.random() { &state.names } else { &state.durable_names } {
            let Inode { cached, durable } = &state.inodes[inode];
            let mut bytes = durable.clone();
            bytes.resize(if rng.random() { cached.len() } else { durable.len() }, 0);
            for (old, new) in bytes.chunks_mut(SECTOR).zip(cached.chunks(SECTOR)) {
                if rng.random() {
                    let len = old.len().min(new.len());
                    old[..len].copy_from_slice(&new[..len]);
                }
            }
            found.names.insert(name.clone(), found.inodes.len());
            found.inodes.push(Inode { cached: bytes.clone(), durable: bytes });
        }
        found.durable_names = found.names.clone();
        Self(Arc::new(Mutex::new(found)))
    }
}

impl Disk for SimDisk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.0.lock();
        if !state.names.contains_key(name) {
            state.change()?;
            let inode = state.inodes.len();
            state.inodes.push(Inode::default());
            state.names.insert(name.to_owned(), inode);
        }
        Ok(Box::new(SimFile { disk: self.clone(), inode: state.names[name] }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        state.change()?;
        let inode = state.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), inode);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        state.change()?;
        state.names.remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        state.change()?;
        state.durable_names = state.names.clone();
        Ok(())
    }
}

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    inode: usize,
}

impl DiskFile for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.0.lock().inodes[self.inode].cached.len() as u64)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (state, start) = (self.disk.0.lock(), offset as usize);
        let bytes = state.inodes[self.inode].cached.get(start..start + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.change()?;
        let (start, end) = (offset as usize, offset as usize + bytes.len());
        if end > state.inodes[self.inode].cached.len() {
            state.resize(self.inode, end);
        }
        state.inodes[self.inode].cached[start..end].copy_from_slice(bytes);
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.change()?;
        state.resize(self.inode, size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.change()?;
        if !state.ignores_syncs {
            let Inode { cached, durable } = &mut state.inodes[self.inode];
            durable.clone_from(cached);
        }
        Ok(())
    }
}
