//! Any other JSON, read as the settings say.

use std::collections::BTreeMap;
use std::sync::Arc;

use deja_model::{DateOrder, Input, Name, Severity, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{set_if_given, text};

/// One `[mappings.NAME]`. Each value is a path such as `incident.links.0.href`; empty for none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// What a payload must have to be of this kind: a path, or `path=value`.
    when: String,
    /// A list in it, each entry of which is an event. The other paths then start there.
    each: String,
    /// Their values, joined, name one occurrence in one state.
    id: Vec<String>,
    time: String,
    title: String,
    text: String,
    subject: String,
    severity: String,
    status: String,
}

/// Every mapping by its name, which is the source of its events.
pub type Mappings = Arc<BTreeMap<Name, Mapping>>;

fn at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let step = |value: &'a Value, key: &str| {
        value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
    };
    // A key may have dots of its own, as `service.name` does.
    let found = value.get(path).or_else(|| path.split('.').try_fold(value, step));
    found.filter(|found| !found.is_null() && !path.is_empty())
}

impl Mapping {
    /// Says what it lacks, if anything.
    pub fn check(&self) -> Result<(), &'static str> {
        match self.when.is_empty() || (self.title.is_empty() && self.text.is_empty()) {
            true => Err("needs `when`, and `title` or `text`"),
            false => Ok(()),
        }
    }

    /// The payload's events, or nothing if it is not of this kind.
    pub(in crate::format) fn read(
        &self,
        name: &Name,
        payload: &Value,
        order: DateOrder,
    ) -> Option<Vec<Result<Input, String>>> {
        let (path, wanted) = self
            .when
            .split_once('=')
            .map_or((&*self.when, None), |(path, value)| (path, Some(value.trim())));
        let found = at(payload, path.trim())?;
        if wanted.is_some_and(|wanted| text(found).as_deref() != Some(wanted)) {
            return None;
        }
        let entries = match at(payload, &self.each).and_then(Value::as_array) {
            _ if self.each.is_empty() => Ok(std::slice::from_ref(payload)),
            Some(entries) => Ok(&entries[..]),
            None => Err(format!("there is no list at {:?}", self.each)),
        };
        let events = match entries {
            Ok(entries) => {
                entries.iter().map(|entry| self.read_entry(name, entry, order)).collect()
            }
            Err(reason) => vec![Err(reason)],
        };
        Some(
            events
                .into_iter()
                .map(|event| event.map_err(|reason| format!("mappings.{name}: {reason}")))
                .collect(),
        )
    }

    fn read_entry(&self, name: &Name, entry: &Value, order: DateOrder) -> Result<Input, String> {
        let field = |path: &String| {
            at(entry, path).and_then(|found| {
                text(found).or_else(|| (!found.is_string()).then(|| found.to_string()))
            })
        };
        let mut event = Input::event(field(&self.text).unwrap_or_default());
        (event.source, event.title) = (name.clone(), field(&self.title).unwrap_or_default());
        if event.title.is_empty() && event.text.is_empty() {
            return Err(format!("there is nothing at {:?} or {:?}", self.title, self.text));
        }
        let id: Vec<String> = self.id.iter().filter_map(field).collect();
        event.id = (!id.is_empty()).then(|| id.join(":").into());
        event.time = field(&self.time)
            .map(|time| Timestamp::read(&time, order))
            .transpose()
            .map_err(|error| error.to_string())?;
        event.subject = field(&self.subject).unwrap_or_default().into();
        let severity = field(&self.severity)
            .map(|word| Severity::from_word(&word).map_or(word, |known| known.as_str().to_owned()));
        set_if_given(&mut event, "severity", severity);
        set_if_given(&mut event, "status", field(&self.status));
        Ok(event)
    }
}
