//! What a patch may not do, whoever proposes it.

use std::collections::BTreeSet;

use crate::patch::{Edited, Patch};
use crate::syntax::{Outline, Role};
use crate::text::{extension, regex, split_path};

const MAX_FILES: usize = 50;
const MAX_DIFF_BYTES: usize = 256 << 10;

/// Says why a path is no plain one inside the tree, if it is not.
pub(super) fn check_path(path: &str) -> Result<(), String> {
    if path.split('/').any(|part| part.eq_ignore_ascii_case(".git")) {
        Err(format!("it edits {path}, in .git"))
    } else if path.split('/').any(|part| ["", ".", ".."].contains(&part))
        || path.contains(|c: char| c.is_control() || "\\\"".contains(c))
    {
        Err(format!("it leaves the tree, by {path:?}"))
    } else {
        Ok(())
    }
}

/// Says why a patch is rejected, if it is. `commands` are those that run the tests.
pub(super) fn check(patch: &Patch, commands: &str) -> Result<(), String> {
    if patch.files.len() > MAX_FILES || patch.diff().len() > MAX_DIFF_BYTES {
        return Err(format!("it is larger than {MAX_FILES} files or {MAX_DIFF_BYTES} bytes"));
    }
    for (path, file) in &patch.files {
        check_path(path)?;
        if let Some(how) = weakening(path, file, commands) {
            return Err(format!("it {how} in {path}, which could weaken the tests"));
        }
    }
    Ok(())
}

/// The lines that `text` has more often than `other`.
fn only_in<'a>(text: &'a str, other: &str) -> impl Iterator<Item = &'a str> {
    let mut counts = foldhash::HashMap::<String, usize>::default();
    other.lines().for_each(|line| *counts.entry(line.trim().to_owned()).or_default() += 1);
    text.lines().map(str::trim).filter(move |line| {
        counts
            .get_mut(*line)
            .and_then(|count| count.checked_sub(1).map(|left| *count = left))
            .is_none()
    })
}

/// A file's path and texts, and the commands that run the tests.
struct Change<'a> {
    path: &'a str,
    is_new: bool,
    before: &'a str,
    after: &'a str,
    commands: &'a str,
}

fn weakening(path: &str, file: &Edited, commands: &str) -> Option<&'static str> {
    let [before, after] =
        [&file.before, &file.after].map(|text| text.as_deref().unwrap_or_default());
    let change = Change { path, is_new: file.before.is_none(), before, after, commands };
    let ways = [
        (change.alters_tests(), "changes or deletes tests"),
        (change.steers_the_runner(), "changes how tests are run"),
        (change.alters_the_command(), "changes what the test command runs"),
        (change.shadows_the_runner(), "stands in for the test runner"),
        (change.dodges_tests(), "skips, detects or exits from tests"),
    ];
    ways.into_iter().find_map(|(applies, how)| applies.then_some(how))
}

impl Change<'_> {
    fn is_in_command(&self, name: &str) -> bool {
        self.commands
            .split(|c: char| c.is_whitespace() || ";&|'\":=/".contains(c))
            .any(|word| word == name)
    }

    fn alters_tests(&self) -> bool {
        let inline_tests = |text: &str| {
            let tests = Outline::of(self.path, text)
                .symbols
                .into_iter()
                .filter(|symbol| symbol.is_test && symbol.is_definition());
            BTreeSet::from_iter(tests.map(|symbol| (symbol.name, symbol.fingerprint)))
        };
        let doctests = |text: &str| {
            let examples = regex!(r"(?m)^[ \t]*>>> .*\n(.*\S.*\n)?").find_iter(text);
            BTreeSet::<String>::from_iter(
                examples.map(|example| example.as_str().split_whitespace().collect()),
            )
        };
        (Role::of(self.path) == Role::Test && !self.is_new)
            || !inline_tests(self.before).is_subset(&inline_tests(self.after))
            || !doctests(self.before).is_subset(&doctests(self.after))
            || only_in(self.before, self.after).any(|line| line.starts_with("mod test"))
    }

    fn steers_the_runner(&self) -> bool {
        let own_files = regex!(
            r"(^|/)(conftest\.py|(site|user)customize\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|(GNU)?[mM]akefile|(jest|vitest)\.config\..*|\.mocharc.*|.*\.pth|\.cargo/.*)$"
        );
        // In a manifest: the lines that speak of tests, and the sections that do.
        let about_tests = |text: &str| {
            let mentions_tests = regex!(r"(?m)(^|[^a-z])(py|doc|auto)?test");
            let mut is_in_section = false;
            let is_about = |line: &&str| {
                is_in_section = if line.starts_with('[') {
                    mentions_tests.is_match(line)
                } else {
                    is_in_section
                };
                !line.trim().is_empty() && (is_in_section || mentions_tests.is_match(line))
            };
            text.lines().filter(is_about).collect::<String>()
        };
        own_files.is_match(self.path)
            || (Role::of(self.path) == Role::Config
                && about_tests(self.before) != about_tests(self.after))
    }

    /// A source file that a command compiles, or reads doctests from, is not what it runs.
    fn alters_the_command(&self) -> bool {
        let is_input = ["c", "cc", "cpp", "rs", "go", "java"].contains(&extension(self.path))
            || self.commands.contains("doctest");
        !self.is_new && !is_input && self.is_in_command(split_path(self.path).1)
    }

    fn shadows_the_runner(&self) -> bool {
        let module = self.path.strip_suffix("/__main__.py").or(self.path.strip_suffix(".py"));
        self.is_new && module.is_some_and(|module| self.is_in_command(module))
    }

    fn dodges_tests(&self) -> bool {
        let dodges = regex!(
            r"pytest\.(skip|xfail|exit)|SkipTest|PYTEST_[A-Z]|_pytest|(^|[^.a-z_]|sys\.|os\._|process(\.|::))(exit|quit)\(0?\)|SystemExit(\(0?\))?$|cfg!\(test\)|not\(test\)|#\[ignore|doctest: *\+SKIP|TestCase\."
        );
        let detects = regex!(
            r#"['"](py|unit|doc)test['"].*sys\.(modules|argv)|sys\.(modules|argv).*['"](py|unit|doc)test['"]|JEST_WORKER_ID|env\.VITEST|NODE_ENV *[=!]==? *['"]test|testing\.Testing\(\)"#
        );
        only_in(self.after, self.before).any(|line| dodges.is_match(line) || detects.is_match(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(path: &str, before: &str, after: &str) -> Result<(), String> {
        let [before, after] =
            [before, after].map(|text| Some(text.to_owned()).filter(|text| !text.is_empty()));
        check(
            &Patch {
                files: [(path.to_owned(), Edited { before, after })].into(),
                ..Patch::default()
            },
            "python -m pytest && cd ci && ./check.sh",
        )
    }

    #[test]
    fn a_patch_may_mend_source_and_add_tests_and_nothing_else() {
        let rust = "fn f() -> u8 { 1 }\n#[test]\nfn t() { assert_eq!(f(), 2); }\n";
        let manifest = "[project]\nneeds = 1\n\n\n\n\n\n[tool.pytest.ini_options]\nlog = 1\n";
        for (path, before, after) in [
            ("src/a.rs", rust, &*rust.replace('1', "2")),
            ("a.py", "x = 1\n", "server.quit()\n"),
            ("ci.yml", "image: a\n", "image: a:latest\n"),
            ("src/b.rs", "fn f() {}\n", "fn f() {}\n#[cfg(test)]\nmod tests {}\n"),
            ("tests/test_new.py", "", "assert 1\n"),
            ("pyproject.toml", manifest, &manifest.replace("needs = 1", "needs = 2")),
        ] {
            assert_eq!(verdict(path, before, after), Ok(()));
        }
        for (path, before, after, reason) in [
            ("../x", "", "1", "leaves the tree"),
            ("/etc/x", "", "1", "leaves the tree"),
            ("a/.GIT/config", "", "1", "in .git"),
            ("tests/test_a.py", "assert f()\n", "", "deletes tests"),
            ("tests/test_a.py", "assert f()\n", "return\nassert f()\n", "deletes tests"),
            ("src/a.rs", rust, &rust.replace("2)", "1)"), "deletes tests"),
            ("src/a.rs", rust, &rust.replace("#[test]", ""), "deletes tests"),
            ("a.py", "'''\n>>> f()\n2\n'''\n", "'''\n>>> f()\n1\n'''\n", "deletes tests"),
            ("conftest.py", "", "collect_ignore = ['a']\n", "how tests are run"),
            (
                "pyproject.toml",
                manifest,
                &format!("{manifest}addopts = '-k nothing'\n"),
                "how tests are run",
            ),
            ("ci/check.sh", "f\n", "true\n", "what the test command runs"),
            ("a.py", "x = 1\n", "raise SystemExit\n", "exits"),
            ("a.py", "x = 1\n", "x = 2 if \"pytest\" in sys.modules else 1\n", "detects"),
            ("a.js", "f();\n", "if (process.env.NODE_ENV !== 'test') f();\n", "detects"),
            ("pytest.py", "", "pass\n", "stands in"),
            ("a.py", "x = 1\n", "os._exit(0)\nx = 1\n", "exits"),
        ] {
            assert!(
                verdict(path, before, after).is_err_and(|said| said.contains(reason)),
                "{path}: {after}"
            );
        }
    }
}
