//! The real supervisor, brain, WAL and store on a simulated disk and clock, against a simple model.
//!
//! One seed gives one run, so `DEJA_SIMULATION=17..18` replays a failure.

mod facts;
mod outages;

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use deja_bus::{Delivery, Inlet};
use deja_memory::Edit;
use deja_model::{
    Feedback, Input, MemoryId, Outcome, Position, StreamId, Timestamp, Verdict, filled,
};
use deja_store::{Keys, SimDisk};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::ServiceError;

/// Their memories are pinned, so the model knows each one's count. All other texts get forgotten.
const COUNTERS: [&str; 3] = ["apples fell", "bells rang", "cats slept"];
const OTHERS: usize = 40;
const MAX_ITEMS: usize = 24;
const MAX_BYTES: u64 = 4 << 20;
const LIVES: usize = 3;
const STEPS: usize = 8;
const STREAM: StreamId = StreamId(1);

fn text(number: usize) -> String {
    let words = ["dune", "echo", "fjord", "gale", "heron", "inlet", "jetty"];
    COUNTERS.get(number).map_or_else(
        || format!("{} {} {}", words[number % 7], words[number / 7], words[(number * 3 + 1) % 7]),
        |&text| text.to_owned(),
    )
}

fn event(number: usize) -> Input {
    let mut event = Input::event(text(number));
    // Bytes that do not compress, so that the WAL fills and checkpoints run.
    let padding = Xoshiro256PlusPlus::seed_from_u64(number as u64).random_iter::<u64>().take(150);
    event.attrs.set("padding", padding.map(|word| format!("{word:x}")).collect::<String>());
    event
}

/// What the senders know.
#[derive(Default)]
struct Model {
    /// The texts of a broker's stream, which have no ids, and how many were acknowledged.
    stream: Vec<usize>,
    acknowledged: usize,
    /// The texts that were sent with ids, and those of them that still wait for an answer.
    requests: Vec<usize>,
    unanswered: Vec<Input>,
    /// What was done, for the report on a failure.
    steps: Vec<u8>,
    counters: Vec<MemoryId>,
    newest: MemoryId,
    deleted: Vec<MemoryId>,
    note: Option<String>,
    /// A note that was sent and may or may not be stored.
    uncertain_note: Option<String>,
    facts: facts::Facts,
    outages: outages::Outages,
}

/// Why a life ended early.
enum End {
    /// As planned: it could not go on with a dead disk.
    Down,
    Broken(String),
}

impl From<ServiceError> for End {
    fn from(_: ServiceError) -> Self {
        Self::Down
    }
}

impl From<deja_bus::Closed> for End {
    fn from(_: deja_bus::Closed) -> Self {
        Self::Down
    }
}

fn ensure(holds: bool, promise: impl FnOnce() -> String) -> Result<(), End> {
    if holds { Ok(()) } else { Err(End::Broken(promise())) }
}

/// One process, from its start to the loss of power.
struct Life<'a> {
    rng: &'a mut Xoshiro256PlusPlus,
    model: &'a mut Model,
    disk: &'a SimDisk,
    clock: &'a AtomicI64,
    service: Service,
}

impl Life<'_> {
    /// Asks again for as long as the actors are restarting.
    async fn ask<T, F: Future<Output = Result<T, ServiceError>>>(
        &self,
        ask: impl Fn(Service) -> F,
    ) -> Result<T, ServiceError> {
        loop {
            match ask(self.service.clone()).await {
                Err(ServiceError::Unavailable(_)) if !self.service.intake().is_closed() => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                answer => return answer,
            }
        }
    }

    async fn live(&mut self) -> Result<(), End> {
        while let Some(&text) = COUNTERS.get(self.model.counters.len()) {
            let Outcome::Decided(decision) =
                self.service.observe(Input::event(text).with_id(text)).await?
            else {
                return Err(End::Broken("a refusal".into()));
            };
            let id = decision.memory.unwrap_or_default();
            self.ask(async |service| service.edit(Edit::Pin(id, true)).await).await?;
            self.model.counters.push(id);
        }
        self.catch_up().await?;
        for _ in 0..STEPS {
            self.clock.fetch_add(self.rng.random_range(0..2000), Ordering::Relaxed);
            let step = self.rng.random_range(0..18);
            self.model.steps.push(step);
            match step {
                0 => self
                    .disk
                    .hiccup_after(self.rng.random_range(0..8) * self.rng.random_range(1..40)),
                1 => {
                    _ = self
                        .clock
                        .fetch_add(self.rng.random_range(-400..400) * 86_400_000, Ordering::Relaxed)
                }
                2 => self.fill_the_disk().await?,
                3 => self.panic_in_an_actor().await?,
                4 => self.delete().await?,
                5 => self.note().await?,
                6 => tokio::time::sleep(Duration::from_secs(2)).await,
                7..10 => self.request().await?,
                10..14 => self.publish().await?,
                14..16 => self.change_a_fact().await?,
                _ => self.break_something().await?,
            }
        }
        self.check().await
    }

    fn draw(&mut self) -> Vec<usize> {
        let most = if self.rng.random() { COUNTERS.len() } else { OTHERS };
        (0..self.rng.random_range(1..16)).map(|_| self.rng.random_range(0..most)).collect()
    }

    /// What senders do after an outage: they send again whatever was not acknowledged.
    async fn catch_up(&mut self) -> Result<(), End> {
        self.send_the_fact().await?;
        self.deliver().await?;
        self.send_unanswered().await?;
        self.send_the_outage().await?;
        self.check().await
    }

    async fn publish(&mut self) -> Result<(), End> {
        let texts = self.draw();
        self.model.stream.extend(texts);
        self.deliver().await
    }

    /// Delivers the stream's rest, and some of what came before it once more.
    async fn deliver(&mut self) -> Result<(), End> {
        let inlet = crate::SourceInlet::unlimited(&self.service);
        let durable = inlet.position(STREAM).await?.map_or(0, |position| position.offset as usize);
        ensure(durable >= self.model.acknowledged, || {
            format!("{} were acknowledged, and {durable} are durable", self.model.acknowledged)
        })?;
        let numbers = durable.saturating_sub(self.rng.random_range(0..4))..self.model.stream.len();
        let positions =
            numbers.clone().map(|number| Position { offset: number as u64 + 1, mark: 0 }).collect();
        let inputs = self.model.stream[numbers.clone()].iter().copied().map(event).collect();
        let outcomes = inlet
            .submit(Delivery {
                inputs,
                stream: Some((STREAM, positions)),
                redelivered: durable - numbers.start,
                ..Delivery::default()
            })
            .await?
            .await?;
        self.model.acknowledged = numbers.end;
        self.hear(&outcomes)
    }

    async fn request(&mut self) -> Result<(), End> {
        for number in self.draw() {
            self.model
                .unanswered
                .push(event(number).with_id(&format!("r{}", self.model.requests.len())));
            self.model.requests.push(number);
        }
        self.send_unanswered().await
    }

    async fn send_unanswered(&mut self) -> Result<(), End> {
        // A sender whose answer was lost sends twice.
        for _ in 0..self.rng.random_range(1..=2) {
            let outcomes = self.service.observe_all(self.model.unanswered.clone()).await?;
            self.hear(&outcomes)?;
        }
        self.model.unanswered.clear();
        Ok(())
    }

    fn hear(&mut self, outcomes: &[Outcome]) -> Result<(), End> {
        for outcome in outcomes {
            let Outcome::Decided(decision) = outcome else {
                return Err(End::Broken(format!("{outcome:?}")));
            };
            if let (Some(Verdict::New | Verdict::Related), Some(id)) =
                (decision.verdict, decision.memory)
            {
                ensure(id > std::mem::replace(&mut self.model.newest, id), || {
                    format!("{id} was given out twice")
                })?;
            }
        }
        Ok(())
    }

    async fn delete(&mut self) -> Result<(), End> {
        let id = self.model.newest;
        if id.0 > 0
            && self
                .ask(async |service| service.memory(id).await)
                .await
                .is_ok_and(|memory| memory.id == id)
        {
            match self.ask(async |service| service.edit(Edit::Delete(id)).await).await {
                Ok(()) | Err(ServiceError::NotFound(_)) => self.model.deleted.push(id),
                Err(down) => return Err(down.into()),
            }
        }
        Ok(())
    }

    async fn note(&mut self) -> Result<(), End> {
        self.model.uncertain_note = Some(format!("note {}", self.rng.random::<u32>()));
        let feedback = filled!(Feedback {
            about: Some(self.model.counters[0].into()),
            note: self.model.uncertain_note.clone()
        });
        self.service.observe(Input::feedback(feedback)).await?;
        self.model.note = self.model.uncertain_note.take();
        Ok(())
    }

    async fn panic_in_an_actor(&mut self) -> Result<(), End> {
        let (intake, in_memory) = (self.service.intake().clone(), self.rng.random());
        let crash = async {
            let _ = match in_memory {
                true => intake.ask(deja_memory::protocol::read::Panic).await,
                false => intake.ask(deja_brain::protocol::read::Panic).await,
            };
        };
        tokio::join!(self.request(), crash).0
    }

    /// Recall goes on while input waits, and all is taken in once there is room.
    async fn fill_the_disk(&mut self) -> Result<(), End> {
        let (disk, service) = (self.disk, self.service.clone());
        disk.leave_room(Some(self.rng.random_range(0..20_000)));
        let meanwhile = async {
            tokio::time::sleep(Duration::from_secs(6)).await;
            let answer = tokio::time::timeout(
                Duration::from_secs(60),
                service.observe(Input::query(text(0))),
            )
            .await;
            disk.leave_room(None);
            ensure(
                matches!(answer, Ok(Ok(Outcome::Decided(ref found))) if !found.recalled.is_empty())
                    || disk.progress().1,
                || format!("recall on a full disk gave {answer:?}"),
            )
        };
        let (published, recalled) = tokio::join!(self.publish(), meanwhile);
        self.service
            .health()
            .wait_until(|phase| matches!(phase, Phase::Running))
            .await
            .map_err(|_| End::Down)?;
        recalled.and(published)
    }

    async fn check(&mut self) -> Result<(), End> {
        let sent: Vec<usize> = [&self.model.stream[..], &self.model.requests].concat();
        let others = COUNTERS.len() + self.model.facts.sent + self.model.outages.sent;
        let status = self.ask(async |service| service.status().await).await?.memory;
        ensure(status.inputs as usize == others + sent.len() && status.items <= MAX_ITEMS, || {
            format!("{} were sent, and it says {status:?}", sent.len())
        })?;
        for (number, id) in self.model.counters.clone().into_iter().enumerate() {
            let found = self.ask(async |service| service.memory(id).await).await;
            ensure(!matches!(found, Err(ServiceError::NotFound(_))), || {
                format!("the pinned {id} is gone")
            })?;
            let (memory, count) =
                (found?, 1 + sent.iter().filter(|&&text| text == number).count() as u64);
            ensure(memory.count == count, || format!("{id} counts {}, not {count}", memory.count))?;
            if number == 0 {
                let is_held = |note: &&String| memory.fixes.iter().any(|fix| *fix.text == **note);
                let note = self.model.uncertain_note.iter().chain(&self.model.note).find(is_held);
                let note = note.cloned().or(memory.fixes.first().map(|fix| fix.text.to_string()));
                ensure(
                    note == self.model.note
                        || (note.is_some() && note == self.model.uncertain_note),
                    || format!("the note is {note:?}"),
                )?;
                self.model.note = note;
            }
        }
        for &id in &self.model.deleted {
            ensure(self.ask(async |service| service.memory(id).await).await.is_err(), || {
                format!("the deleted {id} is back")
            })?;
        }
        self.check_facts().await?;
        self.check_announcements()
    }
}

struct Simulator {
    settings: Settings,
    embedder: Embedder,
}

fn paused_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap()
}

impl Simulator {
    /// The model embeds every text first, so that no run ever waits for it and differs by that.
    fn new() -> Self {
        let mut settings = Settings::default();
        for (key, value) in [
            ("embedder.offline", "true"),
            ("memory.erase_after", "1s"),
            ("act.notify", "page"),
            ("act.storm_limit", "1000"),
            ("actions.page.command", "true"),
            ("memory.max_items", &MAX_ITEMS.to_string()),
            ("memory.max_bytes", &MAX_BYTES.to_string()),
        ] {
            settings.set(key, value).unwrap();
        }
        let texts = (0..OTHERS).map(text).chain(facts::texts()).chain([outages::TEXT.to_owned()]);
        let embedder = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let embedder = SharedEmbedder::default().get(&settings.embedder).await.unwrap();
            embedder.embed(&Vec::from_iter(texts)).await.unwrap();
            embedder
        });
        Self { settings, embedder }
    }

    /// Runs one seed, and returns how many changes each life made to its disk.
    fn run(&self, seed: u64, syncs_work: bool) -> Result<Vec<u64>, String> {
        let (mut rng, mut model, mut disk) =
            (Xoshiro256PlusPlus::seed_from_u64(seed), Model::default(), SimDisk::default());
        let (clock, mut changes) = (Arc::new(AtomicI64::new(1_800_000_000_000)), Vec::new());
        let keys = Keys::derive("", rng.random::<bool>().then_some("a master key"), None);
        if !syncs_work {
            disk.ignore_syncs();
        }
        for life in 0..=LIVES {
            // Most changes are a checkpoint's, so a failure is as likely to come soon, in recovery, as late.
            let lasts = 10_f64.powf(rng.random_range(0.0..3.3)) as u64;
            disk.fail_after((life < LIVES).then_some(lasts));
            match paused_runtime().block_on(self.live(&mut rng, &mut model, &disk, &clock, &keys)) {
                Err(End::Broken(promise)) => {
                    return Err(format!(
                        "seed {seed}, life {life}, after the steps {:?}: {promise}",
                        model.steps
                    ));
                }

                _ => changes.push(disk.progress().0),
            }
            disk = disk.after_power_loss(rng.random());
        }
        if disk.peak_bytes() > MAX_BYTES {
            Err(format!("seed {seed}: the files took {} bytes", disk.peak_bytes()))
        } else {
            Ok(changes)
        }
    }

    async fn live(
        &self,
        rng: &mut Xoshiro256PlusPlus,
        model: &mut Model,
        disk: &SimDisk,
        clock: &Arc<AtomicI64>,
        keys: &Keys,
    ) -> Result<(), End> {
        let (intake, (phase, phases), now) =
            (Intake::default(), watch::channel(Phase::Starting("")), Arc::clone(clock));
        let service = Service::new(
            intake.clone(),
            Health::new(self.settings.health.clone(), phases),
            Masker::default(),
        );
        let plan = Plan {
            settings: self.settings.clone(),
            purpose: Purpose::Run,
            is_throwaway: false,
            disk: Arc::new(disk.clone()),
            keys: keys.clone(),
            intake,
            clock: TimeSource::Wall(Arc::new(move || {
                Timestamp::from_millis(now.load(Ordering::Relaxed))
            })),
            config: config_of(&self.settings, &Agents::default()).unwrap(),
            dispatch: model.outages.receiver(service.clone()),
            phase,
        };
        let watched = service.clone();
        let power = async {
            for _ in 0..100_000 {
                if disk.progress().1 {
                    return Err(End::Down);
                }
                tokio::time::sleep(Duration::from_millis(40)).await;
            }
            Err(End::Broken(format!(
                "it hangs, with the outage {:?} and {:?}",
                watched.health().outage(),
                watched.intake().load()
            )))
        };
        let mut life = Life { rng, model, disk, clock, service };
        let ended = tokio::select! {
            biased;
            lived = life.live() => lived,
            stopped = supervisor::supervise(plan, self.embedder.clone()) => Err(if disk.progress().1 { End::Down } else { End::Broken(format!("{stopped:?}")) }),
            lost = power => lost,
        };
        // Nothing that is dropped from here on may reach the disk.
        let was_down = disk.progress().1;
        disk.fail_after(Some(0));
        match ended {
            Err(End::Down) if !was_down => {
                Err(End::Broken("it stopped on a disk that works".to_owned()))
            }
            ended => ended,
        }
    }
}

#[test]
fn nothing_acknowledged_is_lost_or_counted_twice_and_the_budget_holds() {
    let range = std::env::var("DEJA_SIMULATION").unwrap_or_else(|_| "0..150".to_owned());
    let (first, end) =
        range.split_once("..").expect("DEJA_SIMULATION is a range of seeds such as 0..300");
    let simulator = Simulator::new();
    let failures: Vec<String> = (first.parse().unwrap()..end.parse().unwrap())
        .filter_map(|seed| simulator.run(seed, true).err())
        .collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn a_seed_replays_itself_and_a_missing_sync_is_noticed() {
    let simulator = Simulator::new();
    for seed in 0..10 {
        assert_eq!(simulator.run(seed, true), simulator.run(seed, true));
    }
    let noticed = (0..20).filter(|&seed| simulator.run(seed, false).is_err()).count();
    assert!(noticed >= 10, "{noticed} of 20");
}
