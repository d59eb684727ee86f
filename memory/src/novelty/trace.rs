//! Finds the exception in a stack trace. It, and where it was thrown, say which problem this is.

const PYTHON_HEADING: &str = "Traceback (most recent call last):";
const JAVA_CAUSE: &str = "Caused by: ";

/// What a trace comes down to.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Exception<'a> {
    /// Its type, and the first line of its message.
    pub(crate) line: &'a str,
    /// The innermost frame.
    pub(crate) frame: &'a str,
}

pub(crate) fn exception_in(text: &str) -> Option<Exception<'_>> {
    memchr::memchr(b'\n', text.as_bytes())?;
    python(text).or_else(|| innermost_first(text))
}

/// The frames come outermost first, and the exception after them.
fn python(text: &str) -> Option<Exception<'_>> {
    let (_, last_trace) = text.rsplit_once(PYTHON_HEADING)?;
    let lines = last_trace.lines().skip(1).filter(|line| !line.trim().is_empty());
    let frames = lines.clone().take_while(|line| is_indented(line)).map(str::trim);
    Some(Exception {
        frame: frames.filter(|line| line.starts_with("File ")).last()?,
        line: lines.clone().find(|line| !is_indented(line))?.trim_end(),
    })
}

/// Java, JavaScript and .NET put the exception above its frames, and Java its causes below them.
fn innermost_first(text: &str) -> Option<Exception<'_>> {
    let mut found = None;
    for (above, line) in text.lines().zip(text.lines().skip(1)) {
        let is_first_frame =
            is_indented(line) && line.trim_start().starts_with("at ") && !is_indented(above);
        if is_first_frame && !above.is_empty() && (found.is_none() || above.starts_with(JAVA_CAUSE))
        {
            let exception = above.trim_start_matches(JAVA_CAUSE).trim_end();
            found = Some(Exception { line: exception, frame: line.trim() });
        }
    }
    found
}

fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_exception_and_its_innermost_frame_are_found() {
        let python = "ERROR GET /a failed\nTraceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()\n  File \"b.py\", line 2, in g\n    x[0]\nKeyError: 0\n";
        let java = "ERROR GET /a failed\na.WrappedException: no\n\tat a.A.f(A.java:1)\nCaused by: b.IOException: closed\n\tat b.B.g(B.java:2)\n\t... 1 more";
        for (text, line, frame) in [
            (python, "KeyError: 0", "File \"b.py\", line 2, in g"),
            (java, "b.IOException: closed", "at b.B.g(B.java:2)"),
        ] {
            assert_eq!(exception_in(text), Some(Exception { line, frame }));
        }
        assert_eq!(exception_in("Disk full\n  on web-4"), None);
    }
}
