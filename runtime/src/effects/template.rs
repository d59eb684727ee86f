//! Fills in the bodies and arguments of actions. Other people's text stays text in both.

use deja_brain::{ActionSettings, Dispatch, Work};
use deja_model::{Brief, Standing, Timestamp, Verdict};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
use serde_json::json;

use crate::Settings;

const PLAIN: &str = include_str!("../../../config/templates/plain.json.j2");
const SLACK: &str = include_str!("../../../config/templates/slack.json.j2");
/// Bounds a template's loops.
const FUEL: u64 = 100_000;

pub(super) struct Templates {
    /// Every `{{ … }}` becomes a JSON value, quotes and all.
    json: Environment<'static>,
    words: Environment<'static>,
    public_url: String,
}

fn source_of(action: &ActionSettings) -> &str {
    match action.template.as_str() {
        "plain" if action.slack_channel.is_empty() => PLAIN,
        "plain" | "slack" => SLACK,
        own => own,
    }
}

fn environment(escape: AutoEscape) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    environment.set_auto_escape_callback(move |_| escape.clone());
    // Slack reads `<!channel>` and `<url|text>` as commands, and a new line could pass for one of ours.
    environment.add_filter("slack", |text: String| {
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace(['\n', '\r'], " ")
    });
    environment.add_filter("minute", |time: String| {
        time.parse::<Timestamp>().map_or(time, crate::brief::minute)
    });
    environment
}

impl Templates {
    pub(super) fn new(settings: &Settings) -> Self {
        let public_url = match settings.act.public_url.trim_end_matches('/') {
            "" => format!("{}://{}", settings.http.scheme(), settings.http.listen),
            url => url.to_owned(),
        };
        // A missing value must not turn `/srv/{{ dir }}` into `/srv/`.
        let mut words = environment(AutoEscape::None);
        words.set_undefined_behavior(UndefinedBehavior::Strict);
        Self { json: environment(AutoEscape::Json), words, public_url }
    }

    pub(super) fn check(action: &ActionSettings) -> Result<(), String> {
        if action
            .command
            .first()
            .is_some_and(|program| program.contains("{{") || program.contains("{%"))
        {
            return Err("a command's program cannot be a template, only its arguments".to_owned());
        } else if !source_of(action).contains(['{', '[']) {
            return Err(format!(
                "template is \"plain\", \"slack\" or a JSON template, not {:?}",
                action.template
            ));
        }
        let mut sources = action.command.iter().map(String::as_str).chain([source_of(action)]);
        sources.try_for_each(|source| {
            Environment::new()
                .template_from_str(source)
                .map(drop)
                .map_err(|error| error.to_string())
        })
    }

    /// What a template can name.
    pub(super) fn values(&self, dispatch: &Dispatch, brief: Option<&Brief>) -> Value {
        let (input, decision) = (&dispatch.situation.input, &dispatch.situation.decision);
        let is_repeat = decision.verdict == Some(Verdict::Repeat);
        let incident = dispatch.situation.incident.as_deref();
        let fix = decision.known_fix().or(incident.and_then(|it| it.fix.as_ref()));
        let similar = decision.similar_event().filter(|memory| memory.standing != Standing::Draft);
        let fixed = fix.and_then(|fix| decision.recalled.iter().find(|it| it.memory == fix.memory));
        let precedent = if is_repeat { decision.recalled.first() } else { fixed.or(similar) };
        let judged = fix.map(|fix| fix.memory).or(precedent.map(|memory| memory.memory));
        let mut link = reqwest::Url::parse(&format!("{}/feedback", self.public_url)).ok();
        if let Some(link) = &mut link {
            let given = [
                ("about", Some(input.id.to_string())),
                ("source", Some(input.source.to_string())),
                ("subject", Some(input.subject.to_string())),
                ("scope", Some(input.scope.to_string())),
                ("of", decision.memory.map(|memory| memory.to_string())),
                ("incident", incident.map(|incident| incident.id.to_string())),
                ("memory", judged.map(|memory| memory.to_string())),
            ];
            let given = given.into_iter().filter_map(|(key, value)| Some((key, value?)));
            link.query_pairs_mut().extend_pairs(given.filter(|(_, value)| !value.is_empty()));
        }
        let runbook = incident.and_then(|it| reqwest::Url::parse(it.runbook.as_ref()?).ok());
        let (args, digest) = match &dispatch.work {
            Work::Call(args) => (json!(args), json!(null)),
            Work::Notify { total: total @ 2.., others } => {
                (json!({}), json!({"total": total, "others": others}))
            }
            _ => (json!({}), json!(null)),
        };
        Value::from(Serde(json!({
            "key": dispatch.key, "input": input, "decision": decision, "goal": dispatch.situation.goal, "args": args, "digest": digest,
            "last_seen": precedent.map(|memory| memory.time),
            "like": precedent.filter(|_| !is_repeat).map(|memory| &memory.text),
            "fix": fix.map(|fix| &fix.text),
            "fix_recorded_on": fix.map(|fix| &fix.recorded_on),
            "similar_fix": similar.and_then(|memory| memory.fixes.first()),
            "feedback_url": link.map(String::from),
            "incident": incident,
            "update": dispatch.situation.update,
            "ending": incident.and_then(|it| it.ending).map(|ending| ending.to_string()),
            "incident_url": incident.map(|it| format!("{}/#/incidents/{}", self.public_url, it.id)),
            "runbook_url": runbook.filter(|url| matches!(url.scheme(), "http" | "https")).map(String::from),
            "brief": brief,
            "brief_lines": brief.map(crate::brief::lines),
        })))
    }

    pub(super) fn body(&self, action: &ActionSettings, values: &Value) -> Result<String, String> {
        self.json
            .render_str(source_of(action), values.clone())
            .map_err(|error| format!("its template failed: {error}"))
    }

    pub(super) fn command(
        &self,
        action: &ActionSettings,
        values: &Value,
    ) -> Result<Vec<String>, String> {
        let word = |template: &String| {
            let word = self
                .words
                .render_str(template, values.clone())
                .map_err(|error| format!("its template failed: {error}"))?;
            match word.starts_with('-') && !template.starts_with('-') {
                true => Err(format!(
                    "the argument {:?} would be read as an option",
                    deja_model::clip(&word, 64)
                )),
                false => Ok(word),
            }
        };
        action.command.iter().map(word).collect()
    }
}
