//! The frames of a stack trace, in any language.

use crate::text::regex;

/// One line of a stack trace or of a compiler's output.
#[derive(Debug, PartialEq)]
pub(crate) struct Frame<'a> {
    pub(crate) path: &'a str,
    pub(crate) line: u32,
    pub(crate) function: &'a str,
}

/// The innermost first.
pub(crate) fn frames(text: &str) -> Vec<Frame<'_>> {
    let patterns = [
        regex!(
            r#"File "(?<path>[^"\n]+)", line (?<line>[0-9]+)(, in (?<function>[A-Za-z0-9_]+))?"#
        ),
        regex!(r"^\s*at (?<function>[^ (]+) ?\((?<path>[^():]+):(?<line>[0-9]+)"),
        regex!(
            r"(?<path>[A-Za-z0-9_./\\@~+-]+\.[a-z]{1,5})[:(](?<line>[0-9]+)(:? in (?<function>[A-Za-z0-9_]+))?"
        ),
        regex!(r"^(?<path>[^ ]+\.py) in (?<function>[A-Za-z0-9_]+)\("),
    ];
    let frame = |line| {
        let found = patterns.iter().find_map(|pattern| pattern.captures(line))?;
        let part = |name| found.name(name).map_or("", |part| part.as_str());
        Some(Frame {
            path: part("path"),
            line: part("line").parse().unwrap_or(0),
            function: part("function").rsplit('.').next()?,
        })
    };
    let mut frames: Vec<_> = text.lines().filter_map(frame).collect();
    // Python alone prints the innermost last.
    if frames.iter().any(|frame| frame.path.ends_with(".py")) {
        frames.reverse();
    }
    frames
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_frame_comes_first_in_every_language() {
        for (trace, path, line, function) in [
            (
                "  File \"/srv/a.py\", line 3, in main\n  File \"/srv/my app/b.py\", line 9, in load\nKeyError",
                "/srv/my app/b.py",
                9,
                "load",
            ),
            (
                "tests/test_a.py:4: in test_a\nsrc/b.py:12: in load\nE  KeyError",
                "src/b.py",
                12,
                "load",
            ),
            ("thread 'x' panicked at src/b.rs:7:5:\n  at ./src/a.rs:1:1", "src/b.rs", 7, ""),
            (
                "TypeError\n    at Pool.load (/app/b.js:5:11)\n    at /app/a.js:1:1",
                "/app/b.js",
                5,
                "load",
            ),
            (
                "\tat shop.Pool.load(Pool.java:21)\n\tat shop.Main.main(Main.java:3)",
                "Pool.java",
                21,
                "load",
            ),
            ("main.load()\n\t/go/src/b.go:8 +0x1d\n\t/go/src/a.go:2", "/go/src/b.go", 8, ""),
        ] {
            assert_eq!(frames(trace)[0], Frame { path, line, function });
        }
    }
}
