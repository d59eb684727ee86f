use std::collections::BTreeMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::sim_disk::SimDisk;
use crate::*;

const SMALL: DiskBudget = DiskBudget(DiskBudget::MIN_BYTES);
type Model = BTreeMap<u64, Vec<u8>>;

fn open(disk: &SimDisk) -> Result<Store, StoreError> {
    Store::open(Arc::new(disk.clone()), &Keys::default(), SMALL)
}

fn contents(store: &Store) -> Result<Model, StoreError> {
    let mut found = Model::new();
    store.scan(Table::Body, |id, value, _| assert!(found.insert(id, value).is_none()))?;
    Ok(found)
}

fn change_something(rng: &mut Xoshiro256PlusPlus, store: &mut Store, model: &mut Model) {
    for _ in 0..rng.random_range(1..20) {
        let id = rng.random_range(0..200);
        if rng.random_bool(0.2) {
            store.delete(Table::Body.key(id));
            model.remove(&id);
        } else {
            let value: Vec<u8> = (0..rng.random_range(0..3000)).map(|_| rng.random()).collect();
            store.put(Table::Body.key(id), &value);
            model.insert(id, value);
        }
    }
}

/// Crashes several times at random points, and checks that each acknowledged commit is found.
fn survives_crashes(seed: u64, syncs_work: bool) -> Result<(), String> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut disk = SimDisk::default();
    let (mut acknowledged, mut attempted) = (Model::new(), Model::new());
    for _ in 0..4 {
        if !syncs_work {
            disk.ignore_syncs();
        }
        let mut store = open(&disk).map_err(|error| error.to_string())?;
        let found = contents(&store).map_err(|error| error.to_string())?;
        if found != acknowledged && found != attempted {
            return Err("an acknowledged commit was lost".to_owned());
        }
        (acknowledged, attempted) = (found.clone(), found);
        disk.fail_after(Some(rng.random_range(0..1500)));
        loop {
            change_something(&mut rng, &mut store, &mut attempted);
            let before = store.committed();
            // Waiting for the checkpoint keeps the order of writes the same for a seed.
            let result = store.commit().and_then(|()| store.reap_checkpoint(true));
            if store.committed() > before {
                acknowledged.clone_from(&attempted);
            }
            if result.is_err() {
                break;
            }
        }
        drop(store);
        // The power may also go during recovery.
        disk = disk.after_power_loss(rng.random());
        disk.fail_after(Some(rng.random_range(0..60)));
        drop(open(&disk));
        disk = disk.after_power_loss(rng.random());
    }
    Ok(())
}

#[test]
fn no_acknowledged_commit_is_lost_when_the_power_goes_at_any_write() {
    for seed in 0..100 {
        assert_eq!(survives_crashes(seed, true), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_crash_test_notices_a_disk_that_ignores_syncs() {
    assert!((0..5).any(|seed| survives_crashes(seed, false).is_err()));
}

fn store_with_three_commits() -> (SimDisk, Box<dyn DiskFile>) {
    let disk = SimDisk::default();
    let mut store = open(&disk).unwrap();
    for id in 0..3 {
        store.put(Table::Body.key(id), &vec![id as u8; 40]);
        store.commit().unwrap();
    }
    let segment = disk.open("wal-0000000000000001.log").unwrap();
    (disk, segment)
}

#[test]
fn a_torn_tail_is_dropped_and_the_rest_kept() {
    let (disk, segment) = store_with_three_commits();
    segment.resize(segment.size().unwrap() - 5).unwrap();
    let store = open(&disk).unwrap();
    assert_eq!(contents(&store).unwrap().into_keys().collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn damage_before_the_tail_stops_with_the_file_and_offset() {
    let (disk, segment) = store_with_three_commits();
    segment.write(60, b"x").unwrap();
    let message = open(&disk).err().unwrap().to_string();
    assert!(message.starts_with("wal-0000000000000001.log is damaged at offset 12"), "{message}");
}

#[test]
fn a_changed_bit_in_a_shard_is_harmless_or_noticed() {
    let (mut rng, disk) = (Xoshiro256PlusPlus::seed_from_u64(1), SimDisk::default());
    let (mut store, mut model) = (open(&disk).unwrap(), Model::new());
    for id in 0..2000 {
        model.insert(id, vec![id as u8; 30]);
        store.put(Table::Body.key(id), &model[&id]);
    }
    store.commit().unwrap();
    store.close().unwrap();
    drop(store);
    let bytes = disk.open("shard-03.redb").unwrap().read_all().unwrap();
    // The start of each page says what it holds, so those bytes are all tried.
    let heads = (0..bytes.len()).filter(|at| at % 4096 < 8);
    let others = (0..100).map(|_| rng.random_range(0..bytes.len()));
    let mut noticed = 0;
    for at in heads.chain(others) {
        let copy = disk.after_power_loss(0);
        copy.open("shard-03.redb").unwrap().write(at as u64, &[bytes[at] ^ 1]).unwrap();
        // It is not closed, since redb can abort on writing over a damaged list of free pages.
        match open(&copy).and_then(|store| contents(&std::mem::ManuallyDrop::new(store))) {
            Ok(found) => assert!(found == model, "a change at {at} went unnoticed"),
            Err(error) => {
                let message = error.to_string();
                assert!(
                    message.contains("shard-03.redb") || message.contains("a shard is lost"),
                    "{message}"
                );
                noticed += 1;
            }
        }
    }
    assert!(noticed > 0);
}

#[test]
fn a_missing_shard_is_noticed() {
    let (disk, _) = store_with_three_commits();
    open(&disk).unwrap().close().unwrap();
    disk.remove("shard-01.redb").unwrap();
    assert!(open(&disk).err().unwrap().to_string().contains("commits 1 to 3 are missing"));
}

#[test]
fn a_store_from_a_later_version_is_refused_untouched() {
    let (disk, _) = store_with_three_commits();
    disk.open("FORMAT").unwrap().write(0, b"deja 99\n").unwrap();
    disk.fail_after(Some(0));
    assert!(matches!(open(&disk), Err(StoreError::Newer { found: 99, .. })));
}

#[test]
fn records_that_fill_their_share_never_push_the_directory_past_the_budget() {
    for (seed, largest) in [(0, 300), (1, 3000), (2, 30_000)] {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let disk = SimDisk::default();
        let mut store = open(&disk).unwrap();
        let (mut held, mut cost) = (std::collections::VecDeque::new(), 0);
        for id in 0..12_000_000 / largest {
            let value: Vec<u8> = (0..rng.random_range(0..largest)).map(|_| rng.random()).collect();
            let added = u64::from(stored_cost(store.put(Table::Body.key(id), &value)));
            held.push_back((id, added));
            cost += added;
            while cost > SMALL.records() {
                let (oldest, freed) = held.pop_front().unwrap();
                store.delete(Table::Body.key(oldest));
                cost -= freed;
            }
            if store.uncommitted_bytes() > SMALL.group() / 2 {
                store.commit().unwrap();
            }
        }
        store.close().unwrap();
        assert!(disk.peak_bytes() <= SMALL.0, "{} with records to {largest}", disk.peak_bytes());
    }
}
