//! Perceive, recall and act, for one slice of one batch.

use std::sync::Arc;

use deja_memory::{Gone, Observe, Observed, Pause, Perception, timed};
use deja_model::Outcome;

use super::{Cycle, SLICE_BACKLOG};
use crate::Busy;

/// What one batch gets before the others have their turn: a few milliseconds either way.
const SLICE_INPUTS: usize = 2048;
const SLICE_RECALLS: usize = 4;

impl Cycle {
    /// Takes a job a slice further, and says whether it could.
    pub(super) async fn work_on(&mut self, index: usize) -> Result<bool, Gone> {
        let before = self.desk.jobs[index].outcomes.len();
        self.desk.jobs[index].is_in_hand = true;
        for _ in 0..SLICE_RECALLS / self.pace.haste() {
            let Observed { perceptions, pause, scouted } = self.perceive_and_recall(index).await?;
            let job = &mut self.desk.jobs[index];
            job.scouted = scouted;
            job.shows_only_durable =
                matches!(&perceptions[..], [Perception::Seen(seen)] if seen.is_durable);
            self.parts.intake.note(if matches!(pause, Some(Pause::Context | Pause::Vector)) {
                Busy::Recall
            } else {
                Busy::Perceive
            });
            timed("act", || {
                for (nth, perception) in (job.outcomes.len()..).zip(perceptions) {
                    let input = &job.batch.inputs()[nth];
                    let mut outcome = self.mind.act(input, perception, job.own.get(nth).copied());
                    if let (Outcome::Decided(decision), Some(place)) =
                        (&mut outcome, job.batch.published_at(nth))
                    {
                        self.mind.act.published.keep_or_restore(place, decision);
                    }
                    job.outcomes.push(outcome);
                }
            });
            match pause {
                Some(Pause::Context) => {}
                Some(Pause::Tick) => self.consolidate(false).await?,
                Some(Pause::Commit) => self.commit_keeping_jobs().await?,
                Some(Pause::Vector) => {
                    self.desk.jobs[index].is_in_hand = false;
                    return Ok(self.desk.jobs[index].outcomes.len() > before);
                }
                None => break,
            }
        }
        self.desk.jobs[index].is_in_hand = false;
        Ok(true)
    }

    /// Sends the batch's next inputs to the memory, with working memory as their context.
    async fn perceive_and_recall(&mut self, index: usize) -> Result<Observed, Gone> {
        let slice = SLICE_INPUTS / self.pace.haste();
        let job = &mut self.desk.jobs[index];
        let (batch, start) = (Arc::clone(&job.batch), job.outcomes.len());
        if job.is_poisoned() {
            let refusal = Perception::Refused(
                "this input crashed deja three times; please report it".to_owned(),
            );
            let skipped = self.parts.daemon.ask(move |memory| {
                memory.advance_stream(&batch, start + 1);
                Ok(())
            });
            skipped.await?;
            return Ok(Observed { perceptions: vec![refusal], pause: None, scouted: 0 });
        }
        let end = batch.inputs().len().min(start + if job.is_suspect { 1 } else { slice });
        let context = batch
            .inputs()
            .get(start)
            .map(|input| self.mind.context(&input.scope))
            .unwrap_or_default();
        let is_read_only = self.parts.is_read_only;
        let request = Observe {
            batch,
            range: start..end,
            scouted: job.scouted,
            context,
            now: self.parts.clock.now(),
        };
        let observe = move |memory: &mut deja_memory::Memory| {
            // Under constant load there is no idle time to leave the backlog to.
            if memory.defers() && request.now.is_some() && !is_read_only {
                memory.embed_backlog(SLICE_BACKLOG)?;
            }
            timed("perceive", || memory.observe(&request))
        };
        self.parts.daemon.ask(observe).await
    }
}
