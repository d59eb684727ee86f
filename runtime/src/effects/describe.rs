//! A call in words, for the person who is to approve it.

use std::sync::Arc;

use deja_brain::{ActionSettings, DescribeCall, Dispatch, Work};
use deja_bus::masking::Masker;

use super::template::Templates;
use super::transport::address_of;
use crate::Settings;

pub(crate) fn call_describer(settings: &Settings) -> DescribeCall {
    let templates = Templates::new(settings);
    let masker = Masker::new(&settings.masking.kinds);
    let actions = settings.actions.clone();
    Arc::new(move |dispatch| {
        let Some(action) = actions.get(&dispatch.target) else { return String::new() };
        let mut call = describe(&templates, action, dispatch)
            .unwrap_or_else(|problem| format!("it cannot be run: {problem}"));
        masker.mask(&mut call);
        call
    })
}

fn describe(
    templates: &Templates,
    action: &ActionSettings,
    dispatch: &Dispatch,
) -> Result<String, String> {
    let values = templates.values(dispatch, None);
    if !action.command.is_empty() {
        let words = templates.command(action, &values)?;
        return Ok(Vec::from_iter(words.into_iter().map(quoted)).join(" "));
    }
    // The built-in bodies are long, and what they add to the arguments is shown anyway.
    let body = match &dispatch.work {
        Work::Call(args) if ["plain", "slack"].contains(&&*action.template) => {
            serde_json::json!({"args": args}).to_string()
        }
        _ => templates.body(action, &values)?,
    };
    let body: String = body.chars().map(visible).collect();
    Ok(if !action.slack_channel.is_empty() {
        format!("post to {} in Slack: {body}", action.slack_channel)
    } else if action.webhook.is_empty() {
        format!("publish on {}: {body}", action.publish)
    } else {
        format!("POST to {}: {body}", address_of(&action.webhook))
    })
}

/// Spells out a character that a screen would hide, or that would reorder the others.
fn visible(character: char) -> String {
    if character.is_ascii() { character.into() } else { character.escape_debug().collect() }
}

/// Shows where a word ends, and any character in it that a screen would hide.
fn quoted(word: String) -> String {
    let is_plain = |c: char| c.is_ascii_graphic() && !matches!(c, '"' | '\'' | '\\');
    if !word.is_empty() && word.chars().all(is_plain) { word } else { format!("{word:?}") }
}
