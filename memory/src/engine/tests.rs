//! The engine on a disk in RAM, with the fake embedder.

use deja_model::{Decision, Feedback, Message, Reference, Verdict, filled};
use deja_store::SimDisk;

use super::*;
use crate::protocol::{Change, Read, change, read};

struct Rig {
    disk: SimDisk,
    settings: MemorySettings,
    memory: Memory,
}

impl Rig {
    fn new(max_items: usize) -> Self {
        let settings = MemorySettings { max_items, ..MemorySettings::default() };
        let disk = SimDisk::default();
        Self { memory: Self::open(&disk, &settings), disk, settings }
    }

    fn open(disk: &SimDisk, settings: &MemorySettings) -> Memory {
        Memory::open(Arc::new(disk.clone()), &Keys::default(), settings.clone(), Embedder::fake())
            .unwrap()
    }

    /// Discards what was not committed.
    fn reopen(self) -> Self {
        let Self { disk, settings, memory } = self;
        drop(memory);
        Self { memory: Self::open(&disk, &settings), disk, settings }
    }

    fn try_once(&mut self, input: &Input) -> Observed {
        let batch = Arc::new(Batch::new(vec![input.clone()]));
        let context = Vec::new();
        let request = Observe {
            batch,
            range: 0..1,
            prefetched: 0,
            is_flood: false,
            context,
            now: None,
            is_read_only: false,
        };
        self.memory.observe(&request).unwrap()
    }

    fn send(&mut self, input: Input) -> Decision {
        loop {
            let mut observed = self.try_once(&input);
            match (observed.perceptions.pop(), observed.pause) {
                (Some(Perception::Seen(sighting)), _) => return sighting.decision,
                (Some(Perception::Accepted(..)), _) => return Decision::default(),
                (None, Some(Pause::Vector)) => pollster::block_on(self.memory.embedder.progress()),
                (None, Some(Pause::Tick)) => self.memory.consolidate(None, &[]).unwrap(),
                (None, Some(Pause::Commit)) => self.memory.commit().unwrap(),
                other => panic!("{other:?}"),
            }
        }
    }

    fn read<M: Message<Read>>(&mut self, message: M) -> M::Answer {
        M::answer_in(self.memory.read(message.into_request()).unwrap()).unwrap()
    }

    fn change<M: Message<Change>>(&mut self, message: M) -> (M::Answer, Erased) {
        let (reply, erased) = self.memory.change(message.into_request()).unwrap();
        (M::answer_in(reply).unwrap(), erased)
    }

    fn holds(&mut self, id: MemoryId) -> bool {
        self.read(read::Memory { id }).is_some()
    }
}

/// An event that shares no word with another's.
fn distinct(nth: u32) -> Input {
    let word = |salt: u32| -> String {
        let hash = deja_model::stable_hash([&*format!("{nth} {salt}")]);
        hash.to_le_bytes().iter().map(|byte| char::from(b'a' + byte % 26)).collect()
    };
    Input::event(format!("{} {} {}", word(0), word(1), word(2))).with_id(&format!("e{nth}"))
}

#[test]
fn a_repeat_joins_its_memory_and_only_what_was_committed_survives() {
    let mut rig = Rig::new(100);
    let disk = |percent: u32| Input::event(format!("disk is {percent}% full"));
    assert_eq!(rig.send(disk(91)).verdict, Some(Verdict::New));
    rig.memory.commit().unwrap();
    assert_eq!(rig.send(disk(92)).count, Some(2));
    assert_eq!(rig.reopen().send(disk(93)).count, Some(2));
}

#[test]
fn a_store_of_many_runs_is_loaded_whole_from_its_shards_and_its_wal() {
    let (mut rig, count) = (Rig::new(10_000), 5000);
    for nth in 0..count {
        rig.send(distinct(nth));
        if nth == count / 2 {
            rig.memory.close().unwrap();
        }
    }
    rig.change(change::Apply { edit: Edit::Delete(MemoryId(7)) }).0.unwrap();
    rig.memory.commit().unwrap();
    let mut rig = rig.reopen();
    assert_eq!(rig.memory.catalog.len(), count as usize - 1);
    for nth in (0..count).step_by(499) {
        let found = rig.send(Input::query(distinct(nth).text)).recalled.remove(0);
        assert_eq!(found.events, [&*format!("e{nth}")]);
    }
}

#[test]
fn by_words_alone_a_report_finds_the_one_with_its_title_whatever_was_pasted_into_it() {
    let mut rig = Rig::new(100);
    rig.settings.max_deferred = 100;
    let mut rig = rig.reopen();
    (100..150).for_each(|nth| _ = rig.send(distinct(nth)));
    let report = |title: &str, pasted: std::ops::Range<u32>| {
        let text = String::from_iter(pasted.map(|nth| distinct(nth).text + "\n"));
        filled!(Input { title: title.into(), ..Input::event(text) })
    };
    let earlier = rig.send(report("The debugger crashes at a breakpoint", 0..40)).memory;
    let later = rig.send(report("Debugger crash when a breakpoint is set", 40..80));
    assert_eq!(later.recalled.first().map(|found| found.memory), earlier);
    // The same form, filled in for another problem.
    assert_eq!(rig.send(report("Uploads are broken", 0..39)).verdict, Some(Verdict::New));
}

#[test]
fn a_frame_of_a_dated_trace_does_not_wait_for_the_model() {
    let mut rig = Rig::new(100);
    let line = |message: &str| Input::event(format!("10:00:01 ERROR shop.api {message}"));
    assert_eq!(rig.try_once(&line("    return pool.take(timeout)")).pause, None);
    assert_eq!(rig.try_once(&line("KeyError: 'id'")).pause, Some(Pause::Vector));
}

#[test]
fn a_read_writes_nothing_and_a_change_does() {
    let mut rig = Rig::new(100);
    let id = rig.send(distinct(1)).memory.unwrap();
    rig.memory.commit().unwrap();
    let committed = rig.read(read::Vitals).committed;
    assert!(rig.holds(id));
    rig.send(Input::query("anything"));
    assert_eq!(rig.memory.stage(&BrainRecords::new()), committed);

    let (result, erased) = rig.change(change::Apply { edit: Edit::Delete(id) });
    assert_eq!((result, erased.memories.contains(&id)), (Ok(()), true));
    assert_eq!(rig.memory.stage(&BrainRecords::new()), committed + 1);
    assert_eq!(
        rig.change(change::Apply { edit: Edit::Delete(id) }).0,
        Err(Rejection::NotFound(id))
    );
}

#[test]
fn the_budget_holds_and_keeps_what_is_pinned_or_has_a_fix() {
    let mut rig = Rig::new(20);
    let [pinned, fixed, plain] = [1, 2, 3].map(|nth| rig.send(distinct(nth)).memory.unwrap());
    rig.change(change::Apply { edit: Edit::Pin(pinned, true) }).0.unwrap();
    let about = Some(Reference::from(fixed));
    rig.send(Input::feedback(filled!(Feedback { about, note: Some("Restarted it.".into()) })));
    (4..200).for_each(|nth| _ = rig.send(distinct(nth)));
    assert_eq!(rig.read(read::Vitals).status.items, 20);
    assert_eq!([pinned, fixed, plain].map(|id| rig.holds(id)), [true, true, false]);
}

#[test]
fn a_draft_stays_until_the_real_event_that_matches_it_is_taken_in() {
    let mut rig = Rig::new(100);
    let mut draft = Input::event("the queue has 7 jobs");
    draft.author = Some("agent".into());
    let draft = rig.send(draft).memory.unwrap();
    let real = Input::event("the queue has 900 jobs");
    assert_eq!(rig.try_once(&real).pause, Some(Pause::Vector));
    assert!(rig.holds(draft));
    assert_eq!(rig.send(real).count, Some(1));
    assert!(!rig.holds(draft));
}

#[test]
fn a_change_reads_back_as_it_was_written() {
    let json =
        serde_json::to_string(&Change::Apply { edit: Edit::Pin(MemoryId(7), true) }).unwrap();
    assert_eq!(json, r#"{"apply":{"edit":{"pin":["m7",true]}}}"#);
    assert!(matches!(
        serde_json::from_str(&json),
        Ok(Change::Apply { edit: Edit::Pin(MemoryId(7), true) })
    ));
}
