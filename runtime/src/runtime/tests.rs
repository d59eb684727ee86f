//! Supervision and health, on a real directory that misbehaves when told to.

use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use deja_model::{Input, Outcome};
use deja_store::DiskFile;

use super::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// The next sync reports failure, and its bytes can be neither trusted nor taken back.
    FailSyncOnce,
    FailSyncs,
    /// Any write of the word "poison" panics.
    Poison,
    Hang,
}

type Switch = Arc<Mutex<Option<Fault>>>;

#[derive(Debug)]
struct Faulty<T>(T, Switch);

impl Disk for Faulty<Directory> {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Faulty(self.0.open(name)?, Arc::clone(&self.1))))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        self.0.free_bytes()
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}

impl Faulty<Box<dyn DiskFile>> {
    fn fault(&self) -> Option<Fault> {
        *self.1.lock().unwrap()
    }
}

impl DiskFile for Faulty<Box<dyn DiskFile>> {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read(offset, buffer)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        assert!(
            self.fault() != Some(Fault::Poison) || !bytes.windows(6).any(|word| word == b"poison"),
            "a planted panic"
        );
        self.0.write(offset, bytes)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        match self.1.lock().unwrap().take_if(|fault| *fault == Fault::FailSyncOnce) {
            Some(_) => Err(io::Error::other("a planted failure")),
            None => self.0.resize(size),
        }
    }

    fn sync(&self) -> io::Result<()> {
        while self.fault() == Some(Fault::Hang) {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.fault()
            .filter(|&fault| fault != Fault::Poison)
            .map_or_else(|| self.0.sync(), |_| Err(io::Error::other("a planted failure")))
    }
}

async fn start() -> (Runtime, Service, Switch, TempDir) {
    let (folder, switch, mut settings) =
        (TempDir::new().unwrap(), Switch::default(), Settings::default());
    settings.set("embedder.offline", "true").unwrap().set("health.stall_after", "50ms").unwrap();
    let disk = Arc::new(Faulty(Directory::lock(folder.path()).unwrap(), Arc::clone(&switch)));
    let runtime = Builder { disk: Some(disk), ..Runtime::builder(settings) }.start().unwrap();
    runtime.ready().await.unwrap();
    let service = runtime.service();
    (runtime, service, switch, folder)
}

/// Events without ids, so that nothing but the brain's own book-keeping can keep their count right.
fn ticks(count: usize) -> Vec<Input> {
    (0..count).map(|number| Input::event(format!("tick {number}"))).collect()
}

fn counts(outcomes: &[Outcome]) -> Vec<Option<u64>> {
    outcomes
        .iter()
        .map(|outcome| if let Outcome::Decided(decision) = outcome { decision.count } else { None })
        .collect()
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..10_000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("it never came to hold");
}

#[tokio::test]
async fn a_panicked_actor_is_restarted_and_no_accepted_input_is_lost() {
    let (runtime, service, _, _folder) = start().await;
    let sender = service.clone();
    let sent = tokio::spawn(async move { sender.observe_all(ticks(60_000)).await.unwrap() });
    until(async || service.intake().load().waiting_bytes > 0).await;
    assert!(service.intake().ask(deja_memory::protocol::read::Panic).await.is_err());
    assert!(service.intake().ask(deja_brain::protocol::read::Panic).await.is_err());
    assert!(counts(&sent.await.unwrap()).into_iter().eq((1..=60_000).map(Some)));
    assert_eq!(service.status().await.unwrap().memory.inputs, 60_000);
    runtime.stop().await.unwrap();
}

#[tokio::test]
async fn an_input_that_keeps_crashing_is_refused_and_its_batch_goes_on() {
    let (runtime, service, switch, _folder) = start().await;
    *switch.lock().unwrap() = Some(Fault::Poison);
    let outcomes =
        service.observe_all(["tick 1", "poison", "tick 2"].map(Input::event).into()).await.unwrap();
    assert_eq!(counts(&outcomes), [Some(1), None, Some(2)]);
    runtime.stop().await.unwrap();
}

#[tokio::test]
async fn a_commit_that_failed_but_reached_the_disk_counts_once() {
    let (runtime, service, switch, _folder) = start().await;
    *switch.lock().unwrap() = Some(Fault::FailSyncOnce);
    assert_eq!(counts(&service.observe_all(ticks(2)).await.unwrap()), [Some(1), Some(2)]);
    assert_eq!((service.status().await.unwrap().memory.inputs, *switch.lock().unwrap()), (2, None));
    runtime.stop().await.unwrap();
}

#[tokio::test]
async fn nothing_is_answered_while_syncs_fail_and_readiness_says_why() {
    let (runtime, service, switch, _folder) = start().await;
    *switch.lock().unwrap() = Some(Fault::FailSyncs);
    let sender = service.clone();
    let sent = tokio::spawn(async move { sender.observe_all(ticks(2)).await.unwrap() });
    until(async || {
        service.health().outage().is_some_and(|outage| outage.starts_with("disk: cannot write"))
    })
    .await;
    assert!(!sent.is_finished());
    *switch.lock().unwrap() = None;
    assert_eq!(counts(&sent.await.unwrap()), [Some(1), Some(2)]);
    assert_eq!(service.status().await.unwrap().problems, [""; 0]);
    runtime.stop().await.unwrap();
}

#[tokio::test]
async fn liveness_fails_while_work_waits_on_a_hung_disk_and_a_full_intake_sheds_load() {
    let (runtime, service, switch, _folder) = start().await;
    let (intake, is_alive) =
        (service.intake(), || service.health().liveness(service.intake().load()).is_ok());
    *switch.lock().unwrap() = Some(Fault::Hang);
    let submit = || intake.try_submit(deja_memory::Batch::new(ticks(1)));
    let mut tickets = vec![submit().unwrap()];
    until(async || !is_alive()).await;
    tickets.extend(std::iter::from_fn(|| submit().ok()));
    assert_eq!((tickets.len(), submit().err()), (2048, Some(deja_brain::Unavailable::Overloaded)));

    *switch.lock().unwrap() = None;
    for ticket in tickets {
        ticket.wait().await.unwrap();
    }
    assert!(is_alive());
    runtime.stop().await.unwrap();
}
