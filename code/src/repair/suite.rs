//! The command for all the tests, guessed from the one for a single test.

use crate::text::regex;

const FLAGS: &[&str] = &[
    "--all-features",
    "--doctest-modules",
    "--locked",
    "--no-default-features",
    "--offline",
    "--release",
    "--workspace",
    "-race",
];
const VALUED_OPTIONS: &[&str] = &[
    "--config",
    "--deselect",
    "--doctest-glob",
    "--exclude",
    "--features",
    "--ignore",
    "--ignore-glob",
    "--import-mode",
    "--manifest-path",
    "--package",
    "--rootdir",
    "--tb",
    "-W",
    "-c",
    "-o",
    "-p",
    "-tags",
];

/// None if the runner is not known, or the command is more than one call of it.
pub(super) fn guess(test: &str) -> Option<String> {
    let runner = regex!(
        r"^([^;|]*?(?:^|[ /])(pytest|unittest|cargo test|cargo nextest run|go test|npm test|jest|vitest run|mvn test))( [^;|&<>]*)?$"
    );
    let found = runner.captures(test.trim())?;
    // Each word keeps its quotes, since the shell is to read it again.
    let words = regex!(r#"(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"#);
    let rest = found.get(3).map_or("", |rest| rest.as_str());
    let arguments = Vec::from_iter(words.find_iter(rest).map(|word| word.as_str()));
    // Options that say how to run, or what never to run, are kept; those that choose tests are not.
    let takes_value = |option: &str| VALUED_OPTIONS.contains(&option);
    let is_plain = |option: &str| {
        regex!(r"^-[qv]+$").is_match(option)
            || FLAGS.contains(&option)
            || option.split_once('=').is_some_and(|(name, _)| takes_value(name))
    };
    let is_kept = |&(place, argument): &(usize, &&str)| {
        is_plain(argument)
            || takes_value(argument)
            || (place > 0 && takes_value(arguments[place - 1]))
    };
    let mut words: Vec<&str> = [&found[1]]
        .into_iter()
        .chain(arguments.iter().enumerate().filter(is_kept).map(|(_, argument)| *argument))
        .collect();
    match &found[2] {
        "go test" => words.push("./..."),
        "unittest" if arguments.first() == Some(&"discover") => {
            return Some(regex!(r" -[kp] +[^ ]+").replace_all(test, "").into_owned());
        }
        // Discovery from the top finds nothing in a folder that is no package.
        "unittest" => {
            let folder = arguments.iter().find_map(|argument| {
                Some(argument.split_once(['.', '/'])?.0)
                    .filter(|folder| ["test", "tests"].contains(folder))
            });
            words.truncate(1);
            words.extend(folder.into_iter().flat_map(|folder| ["discover", "-s", folder]));
        }
        _ => {}
    }
    Some(words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suite_is_the_same_runner_without_the_choice_of_tests() {
        for (test, suite) in [
            (
                "PYTHONPATH=src /v/bin/python -m pytest -q -p no:cacheprovider 'tests/a.py::t[1]' -k x",
                Some("PYTHONPATH=src /v/bin/python -m pytest -q -p no:cacheprovider"),
            ),
            (
                "cd a && cargo test --offline -p b --lib total -- --exact",
                Some("cd a && cargo test --offline -p b"),
            ),
            (
                "pytest -W 'ignore:old api' --ignore slow --tb=no -k \"a -q b\" --doctest-modules a.py",
                Some("pytest -W 'ignore:old api' --ignore slow --tb=no --doctest-modules"),
            ),
            ("go test ./cart -run TestTotal", Some("go test ./...")),
            (
                "python3 -m unittest tests.test_a.A.test_b",
                Some("python3 -m unittest discover -s tests"),
            ),
            ("python3 -m unittest -v test_a", Some("python3 -m unittest")),
            ("pytest a.py | tee log", None),
            ("./check.sh", None),
        ] {
            assert_eq!(guess(test).as_deref(), suite);
        }
    }
}
