//! What a file is for, by the conventions of its name.

use serde::{Deserialize, Serialize};

use crate::text::{extension, regex, split_path};

/// Languages that are read as plain lines.
const OTHER_CODE: &str = "cc cpp cxx hpp cs kt scala swift rb php lua sh bash pl ex exs erl hs ml clj dart zig m r jl sql pyx vue svelte tf";
const PROSE: &str = "md markdown mdx rst txt adoc";
const SETTINGS: &str = "toml yaml yml ini cfg conf json lock properties gradle mod cmake mk env";

/// What a file is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The code itself.
    Source,
    /// Tests and their data.
    Test,
    /// Prose, examples, benchmarks and declarations of types.
    Doc,
    /// Settings and build files.
    Config,
    /// Data, and code that is generated or someone else's.
    Other,
}

impl Role {
    pub(crate) fn of(path: &str) -> Self {
        let name = split_path(path).1;
        let extension = extension(path).to_ascii_lowercase();
        let is_in = |list: &str| list.split(' ').any(|known| known == extension);
        let is_test = regex!(
            r"(^|/)(tests?|__tests__|testdata|spec)/|^testing/|(^|/)(test_[^/]*|tests?\.[a-z]+|conftest\.py)$|[_.](tests?|spec)\.[a-z]+$|Tests?\.(java|kt|cs)$"
        );
        if regex!(r"(^|/)(_?vendor|third_party|node_modules)/|\.min\.[a-z]+$").is_match(path) {
            Self::Other
        } else if is_test.is_match(path) {
            Self::Test
        } else if is_in(PROSE)
            || name.ends_with(".d.ts")
            || extension == "pyi"
            || regex!(r"^(docs?|examples?|samples?|[a-z_]*bench(es|marks?)?)/").is_match(path)
        {
            Self::Doc
        } else if is_in(SETTINGS)
            || path.starts_with('.')
            || ["Makefile", "Dockerfile", "setup.py", "pom.xml"].contains(&name)
        {
            Self::Config
        } else if super::languages::of(path).is_some() || is_in(OTHER_CODE) {
            Self::Source
        } else {
            Self::Other
        }
    }
}
