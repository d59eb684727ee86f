//! Everything that reads what deja has stored, by way of a restore, an import and a repair.

#![no_main]

use std::sync::Arc;

use deja_store::{Disk, Keys, SimDisk};

/// A disk on which the first checkpoint fails, since that is slow and reads nothing new.
fn small_disk() -> Arc<SimDisk> {
    let disk = SimDisk::default();
    disk.leave_room(Some(1 << 16));
    Arc::new(disk)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(deja_store::restore(small_disk(), "fuzz", bytes));
    drop(deja_memory::import(small_disk(), &Keys::default(), "fuzz", bytes));
    for name in ["wal-0000000000000001.log", "KEY", "FORMAT"] {
        let damaged = SimDisk::default();
        damaged.open(name).and_then(|file| file.write(0, bytes)).expect("the disk works");
        drop(deja_memory::repair(
            Arc::new(damaged),
            small_disk(),
            &Keys::derive("", (name == "KEY").then_some("a key"), None),
        ));
    }
});
