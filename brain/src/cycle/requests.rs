//! Takes what has arrived from the intake, and answers the requests among it.

use deja_memory::{DaemonMessage, DaemonStopped};
use tokio::time::Instant;

use super::{Cycle, IDLE_AFTER, Progress};
use crate::Attempted;
use crate::protocol::{Change, ChangeReply, Read, ReadReply};
use crate::requests::Request;

impl Cycle {
    pub(super) async fn admit(&mut self) -> Result<Progress, DaemonStopped> {
        let (jobs, requests) = self.parts.intake.take_arrivals();
        let is_quiet = jobs.is_empty() && requests.is_empty();
        if !jobs.is_empty() {
            self.idle_at = Instant::now() + IDLE_AFTER;
        }
        // Jobs go first, so that none is lost if a request fails.
        self.pending.add(jobs);
        if self.parts.is_read_only {
            self.pending.turn_away_writes();
        }
        for request in requests {
            self.serve(request).await?;
        }
        Ok(if is_quiet { Progress::None } else { Progress::Made })
    }

    async fn serve(&mut self, request: Request) -> Result<(), DaemonStopped> {
        let daemon = &self.parts.daemon;
        let reply = match request {
            Request::MemoryChange(..) | Request::BrainChange(..) if self.parts.is_read_only => {
                return Ok(());
            }
            Request::Snapshot(to) => {
                self.snapshots.push(to);
                return Ok(());
            }
            Request::MemoryRead(read, to) => {
                to.hold(daemon.call(|to| DaemonMessage::Read(read, to)).await?)
            }
            Request::MemoryChange(change, to) => {
                let (reply, erased) = daemon.call(|to| DaemonMessage::Change(change, to)).await?;
                if !erased.is_empty() {
                    self.incidents.erase(&erased);
                    self.act.erase(&mut self.attention, &erased);
                    self.parts.intake.feed().clear();
                }
                to.hold(reply)
            }
            Request::BrainRead(read, to) => to.hold(self.read(read)),
            Request::BrainChange(change, to) => to.hold(self.change(change)),
        };
        self.replies.push(reply);
        Ok(())
    }

    fn read(&self, read: Read) -> ReadReply {
        use ReadReply as Reply;
        let Self { attention, incidents, act, .. } = self;
        match read {
            Read::WorkingMemory { scope } => Reply::WorkingMemory(
                attention.get(&scope).map(|it| it.by_salience(act.now)).unwrap_or_default(),
            ),
            Read::WorkingMemorySize => Reply::WorkingMemorySize(attention.size()),
            Read::Incidents { query } => Reply::Incidents(incidents.list(&query)),
            Read::OpenIncidents => Reply::OpenIncidents(incidents.open_count()),
            Read::Activity => Reply::Activity(act.activity()),
            Read::EffectOf { cause } => Reply::EffectOf(act.effect_of(cause)),
            Read::HasDueInput => Reply::HasDueInput(!act.due_inputs().is_empty()),
            // Unlike `panic!`, this prints nothing.
            #[cfg(feature = "simulation")]
            Read::Panic => std::panic::resume_unwind(Box::new("a planted panic")),
        }
    }

    fn change(&mut self, change: Change) -> ChangeReply {
        use ChangeReply as Reply;
        let Self { attention, incidents, act, .. } = self;
        match change {
            Change::Settle { id, result } => {
                if let Ok(Attempted::Posted(incident, thread)) = &result {
                    incidents.set_thread(*incident, thread.clone());
                }
                act.settle(attention, id, result);
                Reply::Settle(())
            }
            Change::Approve { id, is_approved, revision } => {
                Reply::Approve(act.approve(id, is_approved, revision.as_deref()))
            }
            Change::ClearDeadLetter { id, retry } => {
                Reply::ClearDeadLetter(act.clear_dead_letter(id, retry))
            }
            Change::Pin { scope, memory } => {
                Reply::Pin(attention.edit(&scope, |it, slots| it.pin(memory, act.now, slots)))
            }
            Change::Release { memory } => {
                attention.forget(|held| held == memory);
                Reply::Release(())
            }
            Change::EditIncident { id, edit } => {
                Reply::EditIncident(incidents.edit(id, edit, act.now))
            }
            Change::NumberFrom { id } => {
                act.number_from(id);
                incidents.number_from(id);
                Reply::NumberFrom(())
            }
        }
    }
}
