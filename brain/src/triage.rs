//! The built-in answer to "how much attention does this deserve?".

use deja_memory::Sighting;
use deja_model::{Action, Input, Intent, Reason, Severity, Verdict};

/// A fact is for later, so it claims less than any event but a debugging line.
const FACT_SALIENCE: f32 = 0.3;
/// At this share, a plain repeat of the gravest event claims no more than the least news.
const REPEAT_SHARE: f32 = 0.25;

/// Whether an input is news, and not just one more of what is known.
pub(crate) fn is_news(sighting: &Sighting) -> bool {
    sighting.decision.verdict != Some(Verdict::Repeat) || sighting.decision.reason.is_some()
}

/// How strongly an input claims a slot of working memory, from 0 to 1.
pub(crate) fn salience(input: &Input, sighting: &Sighting) -> f32 {
    let gravity = match sighting.severity {
        _ if input.intent == Intent::Fact => FACT_SALIENCE,
        Severity::Debug => 0.25,
        Severity::Info => 0.5,
        Severity::Warning => 0.65,
        Severity::Error => 0.8,
        Severity::Critical => 1.0,
    };
    if is_news(sighting) { gravity } else { gravity * REPEAT_SHARE }
}

/// `is_in_mind` says that working memory held the input's memory already.
pub(crate) fn triage(input: &Input, sighting: &Sighting, is_in_mind: bool) -> Action {
    let decision = &sighting.decision;
    let is_critical = sighting.severity == Severity::Critical;
    match decision.verdict {
        None => Action::Note,
        _ if decision.reason == Some(Reason::Redelivery) => Action::Suppress,
        _ if sighting.is_muted && !(is_critical && decision.reason == Some(Reason::NewSubject)) => {
            Action::Suppress
        }
        Some(Verdict::Update) => Action::Surface,
        Some(Verdict::Repeat) if input.intent == Intent::Fact => Action::Suppress,
        _ if input.intent == Intent::Fact
            || input.is_turn
            || sighting.is_resolution
            || input.is_learned() =>
        {
            Action::Note
        }
        _ if is_news(sighting) && is_critical => Action::Escalate,
        _ if is_news(sighting) && sighting.severity == Severity::Debug => Action::Note,
        _ if is_news(sighting) => Action::Surface,
        _ if !is_in_mind && decision.known_fix().is_some() => Action::Surface,
        _ => Action::Suppress,
    }
}
