//! What a declared scope covers.

use globset::{GlobBuilder, GlobMatcher};

use crate::text::is_within;

/// A file, a folder or a glob.
pub(super) struct Area<'a>(&'a str, Option<GlobMatcher>);

impl<'a> Area<'a> {
    pub(super) fn new(entry: &'a str) -> Self {
        Self(
            entry,
            GlobBuilder::new(entry)
                .literal_separator(entry.contains('/'))
                .build()
                .ok()
                .map(|glob| glob.compile_matcher()),
        )
    }

    pub(super) fn holds(&self, path: &str) -> bool {
        is_within(path, self.0) || self.1.as_ref().is_some_and(|glob| glob.is_match(path))
    }
}

pub(super) fn any_holds(entries: &[String]) -> impl Fn(&&String) -> bool {
    let areas: Vec<_> = entries.iter().map(|entry| Area::new(entry)).collect();
    move |path| areas.iter().any(|area| area.holds(path))
}
