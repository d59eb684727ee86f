//! Defaults, then a TOML file, then `DEJA_*` variables, then flags.

use std::path::Path;

use toml::{Table, Value};

use super::{Settings, SettingsError};

impl Settings {
    /// The defaults, overridden by a TOML file.
    pub fn from_file(path: &Path) -> Result<Self, SettingsError> {
        let text = read_text(path)?;
        Self::from_text(path, &text)
    }

    fn from_text(path: &Path, text: &str) -> Result<Self, SettingsError> {
        let start = |error: &toml::de::Error| error.span().unwrap_or_default().start;
        toml::from_str(text).map_err(|error| located(path, text, start(&error), error.message()))
    }

    /// Changes one setting, as `--set KEY=VALUE` does.
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self, SettingsError> {
        // Naming a key of an action, an agent or the like brings that one into being.
        let mut widened = self.clone();
        match key.split('.').collect::<Vec<_>>()[..] {
            ["actions", name, _] => _ = widened.actions.entry(name.into()).or_default(),
            ["agents", name, _] => _ = widened.agents.entry(name.into()).or_default(),
            ["schedules", name, _] => _ = widened.schedules.entry(name.into()).or_default(),
            ["mappings", name, _] => {
                _ = std::sync::Arc::make_mut(&mut widened.mappings).entry(name.into()).or_default()
            }
            ["webhooks", name, _] => _ = widened.webhooks.entry(name.into()).or_default(),
            ["tenants", name, _] => _ = widened.tenants.entry(name.into()).or_default(),
            ["kafka", "options", ref option @ ..] if !option.is_empty() => {
                self.kafka.options.insert(option.join("."), value.to_owned());
                return Ok(self);
            }
            _ => {}
        }
        let mut table = widened.to_table()?;
        let keys = leaves(&table);
        if !keys.iter().any(|known| known == key) {
            return Err(SettingsError(unknown("setting", key, keys.iter().map(String::as_str))));
        }
        let mut parts = key.split('.');
        let first = parts.next().and_then(|part| table.get_mut(part));
        if let Some(slot) = parts.fold(first, |parent, part| parent?.get_mut(part)) {
            *slot = read_like(slot, value);
        }
        *self = table.try_into().map_err(|error: toml::de::Error| {
            SettingsError(format!("{key}: {}", with_hint(error.message())))
        })?;
        Ok(self)
    }

    /// Applies the variables that name a setting: `DEJA_MEMORY_MAX_ITEMS` for `memory.max_items`.
    #[doc(hidden)]
    pub fn apply_variables(
        &mut self,
        variables: impl Iterator<Item = (String, String)>,
    ) -> Result<(), SettingsError> {
        let keys = leaves(&self.to_table()?);
        let names: Vec<String> = keys
            .iter()
            .map(|key| format!("DEJA_{}", key.replace('.', "_").to_uppercase()))
            .collect();
        for (name, value) in variables.filter(|(name, _)| name.starts_with("DEJA_")) {
            let spelled = name.replace("__", "_");
            if let Some(index) = names.iter().position(|known| *known == spelled) {
                self.set(&keys[index], &value)
                    .map_err(|error| SettingsError(format!("{name}: {error}")))?;
            } else if names.iter().any(|known| strsim::damerau_levenshtein(known, &spelled) <= 2) {
                // Anything less like a setting is someone else's: Kubernetes sets DEJA_PORT.
                return Err(SettingsError(unknown(
                    "variable",
                    &name,
                    names.iter().map(String::as_str),
                )));
            }
        }
        Ok(())
    }

    fn to_table(&self) -> Result<Table, SettingsError> {
        Table::try_from(self).map_err(|error| SettingsError(error.to_string()))
    }
}

pub fn read_text(path: &Path) -> Result<String, SettingsError> {
    let bytes = std::fs::read(path)
        .map_err(|error| SettingsError(format!("cannot read {}: {error}", path.display())))?;
    Ok(deja_model::decode_text(&bytes).into_owned())
}

/// A fault at byte `at` of a TOML file, as `file:line: what is wrong`.
pub(crate) fn located(path: &Path, text: &str, at: usize, message: &str) -> SettingsError {
    let line = text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
    SettingsError(format!("{}:{line}: {}", path.display(), with_hint(message)))
}

/// The dotted key of every value.
fn leaves(table: &Table) -> Vec<String> {
    let keys = table.iter().flat_map(|(key, value)| match value {
        Value::Table(inner) => {
            leaves(inner).into_iter().map(|rest| format!("{key}.{rest}")).collect()
        }
        _ => vec![key.clone()],
    });
    keys.collect()
}

/// Reads a value from a flag or variable, where nobody wants to write TOML's quotes.
fn read_like(current: &Value, text: &str) -> Value {
    match (current, text.parse::<Value>()) {
        (_, Ok(quoted @ Value::String(_))) | (Value::Array(_), Ok(quoted @ Value::Array(_))) => {
            quoted
        }
        (Value::Array(_), _) => text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect::<Vec<_>>()
            .into(),
        (Value::String(_), _) | (_, Err(_)) => text.into(),
        (_, Ok(value)) => value,
    }
}

fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    // A key that lacks its section is as near as a misspelt one.
    let distance = |known: &&str| {
        let last = known.rsplit('.').next().unwrap_or(known);
        strsim::damerau_levenshtein(known, name).min(strsim::damerau_levenshtein(last, name))
    };
    match known.min_by_key(distance).filter(|nearest| 2 * distance(nearest) <= name.len()) {
        Some(nearest) => format!("unknown {what} {name:?}; did you mean {nearest:?}?"),
        None => format!("unknown {what} {name:?}"),
    }
}

/// Rewrites serde's list of every field as the nearest one.
fn with_hint(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(name) if message.starts_with("unknown field") => unknown("key", name, quoted),
        _ => message.trim().replace("unknown variant", "unknown value"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOCUMENTED: &str = include_str!("../../../config/deja.toml");

    #[test]
    fn the_documented_file_has_every_setting_at_its_default() {
        assert_eq!(toml::from_str::<Settings>(DOCUMENTED).unwrap(), Settings::default());
        assert_eq!(
            leaves(&DOCUMENTED.parse().unwrap()),
            leaves(&Settings::default().to_table().unwrap())
        );
        let mut named = Settings::default();
        for key in [
            "actions.a.webhook",
            "agents.a.url",
            "schedules.a.text",
            "mappings.a.text",
            "webhooks.a.tenant",
            "tenants.a.agent",
        ] {
            named.set(key, "x").unwrap();
        }
        for key in
            leaves(&named.to_table().unwrap()).iter().filter_map(|key| key.split(".a.").nth(1))
        {
            assert!(DOCUMENTED.contains(&format!("#   {key} = ")), "{key}");
        }
    }

    #[test]
    fn flags_and_variables_need_no_quotes() {
        let mut settings = Settings::default();
        settings
            .set("memory.max_bytes", "64MiB")
            .unwrap()
            .set("memory.off", "links, lexicon")
            .unwrap();
        settings.set("nats.stream", "42").unwrap();
        let variables = [("DEJA_MEMORY_MAX_ITEMS", "500"), ("DEJA_PORT", "tcp://10.0.0.1:80")];
        settings
            .apply_variables(variables.into_iter().map(|(name, value)| (name.into(), value.into())))
            .unwrap();
        let memory = &settings.memory;
        assert_eq!((memory.max_bytes.0, memory.off.len(), memory.max_items), (64 << 20, 2, 500));
        assert_eq!(settings.nats.stream, "42");
    }

    #[test]
    fn an_unknown_setting_names_the_nearest_known_one() {
        for key in ["memory.max_item", "max_items"] {
            let error = Settings::default().set(key, "1").unwrap_err().to_string();
            assert!(error.ends_with("did you mean \"memory.max_items\"?"), "{error}");
        }
        let error = Settings::from_text(Path::new("deja.toml"), "[embedder]\ncache = 1");
        assert_eq!(error.unwrap_err().to_string(), "deja.toml:2: unknown key \"cache\"");
        let text = "[memory]\n\nmax_item = 5";
        let error = Settings::from_text(Path::new("deja.toml"), text).unwrap_err().to_string();
        assert_eq!(error, "deja.toml:3: unknown key \"max_item\"; did you mean \"max_items\"?");
    }
}
