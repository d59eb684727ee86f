//! What takes minutes on a real clock.

use std::time::Duration;

use deja_model::{Answer, MemoryId, Period, Timer, Verdict, filled};

use super::*;
use crate::BrainSettings;

fn live(configure: impl FnOnce(&mut Definitions)) -> Act {
    let (mut definitions, records) = (Definitions::default(), Records(Vec::new()));
    definitions.actions.insert("chat".into(), ActionSettings::default());
    definitions.agents.insert("medic".into(), AgentSettings::default());
    configure(&mut definitions);
    let config = ActConfig { definitions: definitions.into(), ..ActConfig::default() };
    Act::load(&config, &records, 1 << 20, Timestamp::default(), true).unwrap()
}

fn attention() -> Attention {
    Attention::load(BrainSettings::default(), &Records(Vec::new()), 1 << 20).unwrap()
}

/// Has the input come in as a sighting of the memory `m1`.
fn see(act: &mut Act, input: &Input, own: Option<u64>) {
    let decision = filled!(Decision {
        verdict: Some(Verdict::New),
        memory: Some(MemoryId(1)),
        action: Action::Surface
    });
    let records = Records(Vec::new());
    let mut incidents = Incidents::load(BrainSettings::default(), &records, 1 << 20, None).unwrap();
    let context = Context {
        attention: &mut attention(),
        incidents: &mut incidents,
        incident: None,
        was_in_mind: false,
        own,
    };
    act.react(
        input,
        Sighting { decision, time: act.now, now: act.now, ..Sighting::default() },
        context,
    );
}

fn wait(act: &mut Act, seconds: u64) {
    act.advance(&mut attention(), act.now.after(Duration::from_secs(seconds)));
}

#[test]
fn an_approval_expires_and_its_action_has_not_failed() {
    let mut act = live(|definitions| definitions.actions.get_mut("chat").unwrap().approval = true);
    let actions = vec![deja_model::filled!(deja_model::Call { name: "chat".into() })];
    let answer = deja_model::filled!(deja_model::Answer { actions });
    let asker = Asker::Rule(&"wipe".into());
    act.carry_out(&mut attention(), &answer, &Situation::default(), Chain::default(), asker);
    let waiting = act.activity().approvals.remove(0);
    act.advance(&mut attention(), waiting.expires.unwrap());
    assert!(act.approve(waiting.id, true, None).is_err());
    assert_eq!(act.activity().decided[0].state, Some(deja_model::CallState::Expired));
    let (_, result) = act.inbox.iter().next().unwrap();
    assert_eq!(result.input.title, "chat was not approved in time");
}

#[test]
fn a_goals_long_timer_wakes_its_agent_even_if_it_is_worded_like_its_cause() {
    let mut act = live(|definitions| definitions.act.agent = "medic".into());
    see(&mut act, &Input::event("Disk full"), None);
    let timer = filled!(Timer { after: Period::minutes(2), text: "Disk full".to_owned() });
    let answer = filled!(Answer { goal: Some("Fix it".to_owned()), timer: Some(timer) });
    let question = act.dispatches().remove(0);
    act.settle(&mut attention(), question.id, Ok(Attempted::Answered(answer.into())));

    wait(&mut act, 120);
    let (own, input) = act.due_inputs().remove(0);
    see(&mut act, &input, Some(own));
    assert!(matches!(&act.dispatches()[..], [asked] if asked.situation.goal.is_some()));
}

#[test]
fn a_digest_that_has_been_tried_takes_no_more_since_its_key_may_be_spent() {
    let mut act = live(|definitions| {
        (definitions.act.notify, definitions.act.storm_limit) = ("chat".into(), 0)
    });
    see(&mut act, &Input::event("Disk full"), None);
    wait(&mut act, 60);
    let digest = act.dispatches().remove(0);
    act.settle(&mut attention(), digest.id, Err(Failure::Passing("no answer".to_owned(), None)));

    see(&mut act, &Input::event("Pool empty"), None);
    assert_eq!(act.activity().outbox, 2);
}

fn notice(action: Action, text: &str) -> Situation {
    filled!(Situation {
        input: filled!(Observation { text: text.to_owned() }),
        decision: filled!(Decision { action }),
    })
}

#[test]
fn ordinary_notices_leave_room_for_a_critical_one() {
    // The first fills the lane, and the second the bytes.
    for text in ["short".to_owned(), "long ".repeat(60_000)] {
        let mut act = live(|definitions| {
            (definitions.act.notify, definitions.act.storm_limit) = ("chat".into(), 1000)
        });
        (0..101).for_each(|_| act.notify(&mut notice(Action::Surface, &text)));
        let before = act.activity();
        assert!(!before.dead_letters.is_empty());

        act.notify(&mut notice(Action::Escalate, "The site is down"));
        assert_eq!(act.activity().outbox, before.outbox + 1);
    }
}

#[test]
fn a_clock_that_is_set_back_does_not_hold_up_a_retry() {
    let mut act = live(|definitions| definitions.act.notify = "chat".into());
    wait(&mut act, 86_400);
    act.notify(&mut notice(Action::Escalate, "The site is down"));
    let page = act.dispatches().remove(0);
    act.settle(&mut attention(), page.id, Err(Failure::Passing("no answer".to_owned(), None)));
    assert!(act.dispatches().is_empty());

    act.advance(&mut attention(), Timestamp::default());
    assert_eq!(act.dispatches().len(), 1);
}
