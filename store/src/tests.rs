use std::collections::BTreeMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::sim_disk::SimDisk;
use crate::*;

const SMALL: DiskBudget = DiskBudget(DiskBudget::MIN_BYTES);
const ROOMY: DiskBudget = DiskBudget(1 << 30);
type Model = BTreeMap<u64, Vec<u8>>;

fn open(disk: &SimDisk) -> Result<Store, StoreError> {
    Store::open(Arc::new(disk.clone()), &Keys::default(), SMALL)
}

fn contents(store: &Store) -> Result<Model, StoreError> {
    let mut found = Model::new();
    store.scan(Table::Body, |id, value, _| assert!(found.insert(id, value).is_none()))?;
    let (ids, mut wanted) = (Vec::from_iter((10..150).step_by(3)), Model::new());
    store.get_many(Table::Body, &ids, |index, value, _| drop(wanted.insert(ids[index], value)))?;
    assert!(wanted.iter().eq(found.iter().filter(|(id, _)| ids.contains(id))));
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

/// An encrypted store whose shards were written anew and then in place, with a WAL after them.
fn store_to_damage(keys: &Keys, is_closed: bool) -> (SimDisk, Model) {
    let (disk, mut model) = (SimDisk::default(), Model::new());
    let mut store = Store::open(Arc::new(disk.clone()), keys, ROOMY).unwrap();
    for (round, ids) in [0..1600, 0..40, 20..60, 50..54, 54..58].into_iter().enumerate() {
        for id in ids {
            model.insert(id, vec![id as u8 ^ round as u8; 30]);
            store.put(Table::Body.key(id), &model[&id]);
        }
        store.commit().unwrap();
        if round < 3 {
            store.close().unwrap();
        }
    }
    // Damage to the last commit looks like a write that a crash cut short.
    store.put(Table::Media.key(0), &());
    store.commit().unwrap();
    let killed = disk.after_power_loss(0);
    drop(store);
    (if is_closed { disk } else { killed }, model)
}

/// Says whether the damage was noticed. If it was not, it must do no harm, now or later.
fn works_or_is_repaired(disk: SimDisk, keys: &Keys, model: &Model, file: &str) -> bool {
    let open = |disk: &SimDisk| Store::open(Arc::new(disk.clone()), keys, ROOMY);
    let error = match open(&disk) {
        Ok(mut store) => {
            store.put(Table::Body.key(3), &model[&3]);
            store.close().unwrap();
            drop(store);
            assert!(contents(&open(&disk).unwrap()).unwrap() == *model);
            return false;
        }
        // A changed digit in `FORMAT` reads as a later version's store, which is left alone.
        Err(StoreError::Newer { .. }) if file == "FORMAT" => return true,
        Err(error) => error,
    };
    assert!(matches!(error, StoreError::Damaged { .. }), "{error}");
    let fresh = SimDisk::default();
    let (filling, _) = Store::salvage(Arc::new(disk), Arc::new(fresh.clone()), keys).unwrap();
    filling.finish().unwrap();
    let saved = contents(&open(&fresh).unwrap()).unwrap();
    let lost = model.iter().filter(|(id, value)| saved.get(id) != Some(value)).count();
    assert!(saved.len() <= model.len() && lost <= model.len() / shard::SHARDS, "{lost} are lost");
    true
}

#[test]
fn a_changed_bit_in_any_file_is_harmless_or_stops_the_store_until_a_repair() {
    let tries: usize = std::env::var("DEJA_DAMAGE").map_or(40, |tries| tries.parse().unwrap());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let keys = Keys::derive("", Some("a master key"), None);
    for is_closed in [true, false] {
        let (disk, model) = store_to_damage(&keys, is_closed);
        let is_tried = |name: &String| !name.starts_with("shard") || name == "shard-03.redb";
        for file in disk.list().unwrap().into_iter().filter(is_tried) {
            let bytes = disk.open(&file).unwrap().read_all().unwrap();
            // Most of a page is unused, and its start says what it holds.
            let used = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0));
            let heads = (0..bytes.len()).step_by(4096).flat_map(|page| [page, page + 2]);
            let places = Vec::from_iter(heads.chain(used.sample(&mut rng, tries).copied()));
            let mut noticed = 0;
            for at in places {
                let (copy, byte) =
                    (disk.after_power_loss(0), bytes[at] ^ 1 << rng.random_range(0..8));
                println!("{file}, offset {at}");
                copy.open(&file).unwrap().write(at as u64, &[byte]).unwrap();
                noticed += usize::from(works_or_is_repaired(copy, &keys, &model, &file));
            }
            assert_eq!(noticed == 0, file == "KEY", "{file}");
        }
    }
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
