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
