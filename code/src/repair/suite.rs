//! The command for all the tests, guessed from the one for a single test.

use crate::text::regex;

/// None if the runner is not known, or the command is more than one call of it.
pub(super) fn guess(test: &str) -> Option<String> {
    let runner = regex!(
        r"^([^;|]*?(?:^|[ /])(pytest|unittest|cargo test|cargo nextest run|go test|npm test|jest|vitest run|mvn test))( [^;|&<>]*)?$"
    );
    let found = runner.captures(test.trim())?;
    let arguments: Vec<&str> =
        found.get(3).map_or("", |rest| rest.as_str()).split_whitespace().collect();
    // Options that say how to run are kept; those that choose tests are not.
    let takes_value = |option: &str| {
        ["-p", "-c", "-W", "-o", "--features", "--package", "--manifest-path", "--rootdir"]
            .contains(&option)
    };
    let is_plain = |option: &str| {
        regex!(r"^(-[qv]+|--(offline|locked|release|workspace|all-features|tb=.*|import-mode=.*))$")
            .is_match(option)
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
