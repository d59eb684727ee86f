//! A disk in RAM that fails when told to, and loses what was not synced when the power goes.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Disk, DiskFile};

const SECTOR: usize = 512;

#[derive(Debug, Default, Clone)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// What the next sync will write.
    dirty: Vec<Range<usize>>,
}

#[derive(Debug, Default)]
struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// How many more changes succeed. After that, all fail.
    changes_left: Option<u64>,
    /// How many more succeed before a single one fails.
    changes_to_hiccup: Option<u64>,
    capacity: Option<u64>,
    ignores_syncs: bool,
    changes: u64,
    peak_bytes: u64,
}

impl State {
    fn change(&mut self) -> io::Result<()> {
        self.changes += 1;
        if self
            .changes_to_hiccup
            .take_if(|left| std::mem::replace(left, left.saturating_sub(1)) == 0)
            .is_some()
        {
            return Err(io::Error::other("simulated hiccup"));
        }
        match &mut self.changes_left {
            Some(0) => return Err(io::Error::other("simulated failure")),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }

    fn bytes(&self) -> u64 {
        self.names.values().map(|&inode| self.inodes[inode].cached.len() as u64).sum()
    }

    fn resize(&mut self, inode: usize, size: usize) -> io::Result<()> {
        let growth = size.saturating_sub(self.inodes[inode].cached.len()) as u64;
        if growth > 0 && self.capacity.is_some_and(|capacity| self.bytes() + growth > capacity) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let Inode { cached, durable, dirty } = &mut self.inodes[inode];
        dirty.push(size..durable.len());
        cached.resize(size, 0);
        self.peak_bytes = self.peak_bytes.max(self.bytes());
        Ok(())
    }
}

/// A disk in RAM. Its clones are the same disk.
#[derive(Debug, Default, Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

impl SimDisk {
    /// Has one change fail, after this many more.
    pub fn hiccup_after(&self, changes: u64) {
        self.0.lock().changes_to_hiccup = Some(changes);
    }

    /// Leaves this much room, or no end of it.
    pub fn leave_room(&self, bytes: Option<u64>) {
        let mut state = self.0.lock();
        state.capacity = bytes.map(|bytes| state.bytes() + bytes);
    }

    /// How many changes were tried, and whether all fail by now.
    pub fn progress(&self) -> (u64, bool) {
        let state = self.0.lock();
        (state.changes, state.changes_left == Some(0))
    }

    /// Has every change fail, after this many more.
    pub fn fail_after(&self, changes: Option<u64>) {
        self.0.lock().changes_left = changes;
    }

    /// Has files lie that they are synced.
    pub fn ignore_syncs(&self) {
        self.0.lock().ignores_syncs = true;
    }

    /// The most that the files' lengths ever added up to.
    pub fn peak_bytes(&self) -> u64 {
        self.0.lock().peak_bytes
    }

    /// What a machine would find after losing power: any mix of synced and unsynced sectors.
    pub fn after_power_loss(&self, seed: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let state = self.0.lock();
        let mut found = State {
            ignores_syncs: state.ignores_syncs,
            peak_bytes: state.peak_bytes,
            ..State::default()
        };
        for (name, &inode) in if rng.random() { &state.names } else { &state.durable_names } {
            let Inode { cached, durable, .. } = &state.inodes[inode];
            let mut bytes = durable.clone();
            bytes.resize(if rng.random() { cached.len() } else { durable.len() }, 0);
            for (old, new) in bytes.chunks_mut(SECTOR).zip(cached.chunks(SECTOR)) {
                if rng.random() {
                    let len = old.len().min(new.len());
                    old[..len].copy_from_slice(&new[..len]);
                }
            }
            found.names.insert(name.clone(), found.inodes.len());
            found.inodes.push(Inode { cached: bytes.clone(), durable: bytes, dirty: Vec::new() });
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

    fn free_bytes(&self) -> io::Result<u64> {
        let state = self.0.lock();
        Ok(state.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(state.bytes())))
    }

    fn is_serial(&self) -> bool {
        true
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
            state.resize(self.inode, end)?;
        }
        state.inodes[self.inode].cached[start..end].copy_from_slice(bytes);
        state.inodes[self.inode].dirty.push(start..end);
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.change()?;
        state.resize(self.inode, size as usize)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        // As on Linux, a sync that fails leaves its pages looking clean, and no later one writes them.
        let dirty = std::mem::take(&mut state.inodes[self.inode].dirty);
        state.change()?;
        if !state.ignores_syncs {
            let Inode { cached, durable, .. } = &mut state.inodes[self.inode];
            durable.resize(cached.len(), 0);
            for range in dirty
                .into_iter()
                .map(|range| range.start..range.end.min(cached.len()))
                .filter(|range| !range.is_empty())
            {
                durable[range.clone()].copy_from_slice(&cached[range]);
            }
        }
        Ok(())
    }
}
