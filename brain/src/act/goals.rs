//! A goal stays pinned in working memory until it ends. Then it becomes an episode, and its outcome
//! goes to the evaluator.

use std::fmt::Write;

use deja_model::{
    Answer, CallState, Feedback, Goal, Input, MemoryId, Name, Situation, clip, filled, labels,
};
use serde::{Deserialize, Serialize};

use super::Act;
use super::effect::Effect;
use super::inbox::Chain;
use crate::PinsFull;
use crate::attention::Attention;

const QUOTE_BYTES: usize = 200;
/// The steps that an episode tells: the last ones, which say how it ended.
const TOLD_STEPS: usize = 12;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct OpenGoal {
    pub(super) view: Goal,
    /// The memory of the input that prompted it.
    pub(super) memory: MemoryId,
    pub(super) prompt: Situation,
    /// Whether something else had pinned that memory, and so keeps it pinned.
    was_pinned: bool,
    used: Vec<MemoryId>,
    may_notify: bool,
}

impl Act {
    /// The pins that no goal holds.
    fn loose_pins(&self, attention: &Attention, scope: &str) -> Vec<MemoryId> {
        let mut pins = attention.get(scope).map(|working| working.pins()).unwrap_or_default();
        pins.retain(|&pin| self.goals.iter().all(|(_, goal)| goal.memory != pin));
        pins
    }

    /// Pins a memory, if need be in place of the stalest that no goal holds.
    pub(super) fn make_pin(
        &mut self,
        attention: &mut Attention,
        scope: &Name,
        memory: MemoryId,
    ) -> Result<(), PinsFull> {
        let (stalest, now) = (self.loose_pins(attention, scope).first().copied(), self.now);
        attention.edit(scope, |working, slots| {
            working.pin(memory, now, slots).or_else(|full| {
                working.unpin(stalest.ok_or(full)?);
                working.pin(memory, now, slots)
            })
        })
    }

    pub(super) fn start_goal(
        &mut self,
        attention: &mut Attention,
        title: &str,
        question: &Effect,
    ) -> Result<u64, String> {
        let (mut prompt, now) = (question.situation.clone(), self.now);
        let memory = prompt.decision.memory.unwrap_or_default();
        if self.goals.is_full() {
            return Err("too many goals are open already".to_owned());
        }
        let was_pinned = self.loose_pins(attention, &prompt.input.scope).contains(&memory);
        self.make_pin(attention, &prompt.input.scope, memory)
            .map_err(|full| format!("the goal cannot be pinned: {full}"))?;
        let (id, limits) = (self.next_id(), &self.definitions.act);
        let view = filled!(Goal {
            id,
            title: clip(title, QUOTE_BYTES).to_owned(),
            agent: question.target.clone(),
            scope: prompt.input.scope.clone(),
            prompt: prompt.input.headline.clone(),
            recalled: std::mem::take(&mut prompt.decision.recalled),
            steps: Vec::new(),
            steps_left: limits.max_steps,
            tokens_left: limits.max_tokens,
            deadline: now.after(limits.max_time.0),
        });
        self.goals.put(
            id,
            OpenGoal {
                view,
                memory,
                prompt,
                was_pinned,
                used: Vec::new(),
                may_notify: question.chain.may_notify,
            },
        );
        Ok(id)
    }

    /// Whether an effect or an input is on its way that will wake the goal's agent.
    pub(super) fn has_work(&self, id: u64) -> bool {
        let chains = self.outbox.effects.iter().map(|(_, effect)| &effect.chain);
        chains
            .chain(self.inbox.iter().map(|(_, own)| &own.chain))
            .any(|chain| chain.goal == Some(id))
    }

    /// Counts an answer against its goal's limits, and says which has run out, if one has.
    pub(super) fn charge_goal(
        &mut self,
        id: u64,
        answer: &Answer,
        is_last: bool,
    ) -> Result<(), String> {
        let charged = self.goals.edit(id, |OpenGoal { view, used, .. }| {
            used.extend(&answer.used);
            used.sort_unstable();
            used.dedup();
            used.truncate(deja_model::limits::REFERENCES);
            let steps = answer.actions.len() + usize::from(answer.timer.is_some());
            if !is_last {
                view.steps_left =
                    view.steps_left.checked_sub(steps).ok_or("it ran out of steps")?;
                view.tokens_left =
                    view.tokens_left.checked_sub(answer.tokens).ok_or("it ran out of tokens")?;
            }
            Ok(())
        });
        charged.unwrap_or(Ok(()))
    }

    /// Ends a goal with its summary, or with the reason why it failed.
    pub(super) fn end_goal(
        &mut self,
        attention: &mut Attention,
        id: u64,
        ending: Result<String, String>,
    ) {
        let Some(OpenGoal { view, memory, mut prompt, was_pinned, used, may_notify }) =
            self.goals.remove(id)
        else {
            return;
        };
        let is_its = |chain: &Chain| chain.goal == Some(id);
        // What is running is left to finish, and its result is still remembered.
        for effect in self.outbox.effects.ids_where(|effect| is_its(&effect.chain)) {
            if self.outbox.running.contains(&effect) {
                continue;
            }
            match self.outbox.remove(effect) {
                Some(it) if it.awaits_approval => self.keep_decided(effect, it, CallState::Expired),
                _ => self.conclude(effect, CallState::Expired, ""),
            }
        }
        for own in self.inbox.ids_where(|own| is_its(&own.chain)) {
            match self.inbox.get(own).is_some_and(|own| own.chain.result.is_some()) {
                true => _ = self.inbox.edit(own, |own| own.chain = Chain::default()),
                false => _ = self.inbox.remove(own),
            }
        }
        if !was_pinned && self.goals.iter().all(|(_, other)| other.memory != memory) {
            // What is cured leaves working memory, so that the same event again is a new occurrence.
            attention.edit(&view.scope, |working, _| {
                if ending.is_ok() {
                    _ = working.forget(|held| held == memory)
                } else {
                    working.unpin(memory)
                }
            });
        }
        if ending.is_ok() {
            self.finished.add(memory);
        }
        let outcome = if ending.is_ok() { "done" } else { "failed" };
        metrics::counter!("deja_goals_total", "outcome" => outcome).increment(1);

        let mut episode = Input::event(tell(&view, &ending));
        (episode.title, episode.label, episode.cause) =
            (view.prompt.clone(), labels::EPISODE.into(), Some(memory));
        (episode.scope, episode.subject) = (view.scope.clone(), prompt.input.subject.clone());
        episode.source = format!("deja/{}", view.agent).into();
        episode.author = self.definitions.act.author(&view.agent);
        episode.attrs.set("outcome", outcome);
        let about = self.send_own(self.now, episode, Chain::default(), None);
        match ending {
            Ok(_) if !used.is_empty() => {
                // Naming the episode makes each success an occasion of its own.
                let helped = used.into_iter().map(Into::into).collect();
                let mut credit = Input::feedback(filled!(Feedback {
                    about: Some(about.as_str().into()),
                    helped
                }));
                credit.scope = view.scope;
                self.send_own(self.now, credit, Chain::default(), None);
            }
            Err(reason) if may_notify => {
                prompt.decision.recalled = view.recalled;
                self.announce(
                    &prompt,
                    format!("{} gave up ({})", view.agent, clip(&reason, QUOTE_BYTES)),
                );
            }
            _ => {}
        }
    }
}

/// The outcome comes first, so that it survives any cutting short.
fn tell(goal: &Goal, ending: &Result<String, String>) -> String {
    let line = |text: &str| clip(text, QUOTE_BYTES).replace('\n', " ");
    let mut text = match ending {
        Ok(summary) => format!("Done: {}", line(summary)),
        Err(reason) => format!("Failed: {}", line(reason)),
    };
    let _ = write!(text, "\nGoal: {}\nPrompted by: {}", line(&goal.title), line(&goal.prompt));
    for (step, number) in
        goal.steps.iter().zip(1..).skip(goal.steps.len().saturating_sub(TOLD_STEPS))
    {
        let args = step
            .args
            .pairs()
            .fold(String::new(), |all, (key, value)| format!("{all} {key}={value}"));
        let _ = write!(
            text,
            "\n{number}. {}{} {}",
            step.action,
            line(&args),
            if step.ok { "succeeded" } else { "failed" }
        );
        if !step.output.is_empty() {
            let _ = write!(text, ": {}", line(&step.output));
        }
    }
    text
}
