//! Ranks what a log has that its baselines lack, by how likely it is to be why the run failed.
//!
//! No build tool is known here. A cause says that something failed and says what, and it comes
//! before the lines that only pass the failure on. Weights are points, which add up.

use deja_model::Severity;

const FAILURE: f32 = 3.0;
/// A warning that is new may be the first sign, but runs pass with warnings.
const WARNING: f32 = 1.0;
/// "Cannot find", "no such file": what could not be done.
const DENIAL: f32 = 1.5;
/// `main.c:12`, in a failure.
const LOCATION: f32 = 1.5;
/// Some compilers and test runners write `main.go:12: …` and no word of failure.
const LEADING_LOCATION: f32 = 3.0;
const EXCEPTION: f32 = 1.0;
/// "BUILD FAILED" and "exit code 1" say that it failed, and not why.
const VERDICT: f32 = -2.0;
/// For each e-fold of failures before it, since one failure sets off the next.
const LATENESS: f32 = -0.7;
/// For each e-fold of known lines after it, since a run that carries on has survived it.
const SURVIVAL: f32 = -0.3;
/// About this many known lines follow any failure, while the runner cleans up.
const CLEAN_UP_LINES: f32 = 30.0;
/// With fewer words of its own, a failure is only a verdict.
const TELLING_WORDS: usize = 3;
/// A time that comes later than this is part of the message.
const HEADER_BYTES: usize = 100;

const DENIALS: [&str; 5] = ["no", "not", "cannot", "unable", "never"];
/// How the words start that any verdict is made of.
const VERDICT_STEMS: [&str; 10] =
    ["fail", "error", "exception", "fatal", "build", "test", "task", "step", "job", "with"];

/// Something new in a log.
pub(super) struct Suspect<'a> {
    pub(super) headline: &'a str,
    /// What its level or its words say.
    pub(super) severity: Severity,
    /// How many lines that the baselines have too come after it.
    pub(super) known_after: u64,
}

/// The score of each of one log's suspects, which are given in the log's order.
pub(super) fn scores<'a>(suspects: impl IntoIterator<Item = Suspect<'a>>) -> Vec<f32> {
    let mut failures_before = 0.0_f32;
    let score = |suspect: Suspect| {
        let evidence = evidence(&suspect);
        let lateness = LATENESS * failures_before.ln_1p();
        let survival = SURVIVAL * (suspect.known_after as f32 / CLEAN_UP_LINES).ln_1p();
        failures_before += f32::from(evidence >= FAILURE);
        // However late, a sign of trouble ranks above a line that has none.
        if evidence > 0.0 { evidence * ((lateness + survival) / FAILURE).exp() } else { 0.0 }
    };
    suspects.into_iter().map(score).collect()
}

/// What the line says for itself.
fn evidence(suspect: &Suspect) -> f32 {
    let line = without_header(suspect.headline.lines().next().unwrap_or_default());
    let words: Vec<&str> = line.split(|c: char| !c.is_alphabetic()).collect();
    let is_denial = |word: &&str| DENIALS.iter().any(|denial| word.eq_ignore_ascii_case(denial));
    let denies = words.iter().any(is_denial) || line.contains("n't ");
    let throws = line.split_whitespace().any(names_exception);
    // A compiler may put the place on the next line.
    let locates = suspect.headline.lines().take(2).flat_map(str::split_whitespace).any(is_location);
    let mut worded = line.split_whitespace().filter(|field| field.contains(char::is_lowercase));

    let stated = match suspect.severity {
        Severity::Error | Severity::Critical => FAILURE + LOCATION * f32::from(locates),
        Severity::Warning => WARNING,
        _ if worded.next().is_some_and(is_location) => LEADING_LOCATION,
        _ => 0.0,
    };
    let is_verdict = stated >= FAILURE
        && !(throws || locates)
        && (own_words(&words) < TELLING_WORDS || states_exit(&words));
    stated
        + DENIAL * f32::from(denies)
        + EXCEPTION * f32::from(throws)
        + VERDICT * f32::from(is_verdict)
}

/// What follows a line's time. The names of the job and the step before it say nothing of a cause.
fn without_header(line: &str) -> &str {
    let is_time = |part: &[u8]| {
        matches!(
            part,
            [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', b'.']
        )
    };
    let time = line.as_bytes().windows(8).take(HEADER_BYTES).position(is_time);
    time.and_then(|at| line[at..].split_once(' ')).map_or(line, |(_, message)| message)
}

fn own_words(words: &[&str]) -> usize {
    let mut own: Vec<String> = words.iter().map(|word| word.to_lowercase()).collect();
    own.retain(|word| word.len() > 2 && !VERDICT_STEMS.iter().any(|stem| word.starts_with(stem)));
    own.sort();
    own.dedup();
    own.len()
}

/// "Exit code 1", "exited with status 2".
fn states_exit(words: &[&str]) -> bool {
    let is_any =
        |word: &str, names: [&str; 2]| names.iter().any(|it| word.eq_ignore_ascii_case(it));
    words.iter().any(|word| is_any(word, ["exit", "exited"]))
        && words.iter().any(|word| is_any(word, ["code", "status"]))
}

/// `java.io.IOException:` or `KeyError`, but not a link to a page about one.
fn names_exception(field: &str) -> bool {
    let name = field.trim_end_matches(|c: char| !c.is_alphabetic());
    let kind = name.strip_suffix("Error").or_else(|| name.strip_suffix("Exception"));
    !name.contains('/') && kind.is_some_and(|kind| kind.ends_with(char::is_alphabetic))
}

/// `a.c:12:5:`, `A.java:[12,5]` or `a.ts(12,5):`, but not a stack frame's `(A.java:12)`.
fn is_location(field: &str) -> bool {
    let follows_file = |(at, _): (usize, &str)| {
        let (file, place) = (&field[..at], &field[at + 1..]);
        let has_extension = file.rsplit_once('.').is_some_and(|(_, extension)| {
            extension.starts_with(char::is_alphabetic)
                && extension.chars().all(char::is_alphanumeric)
        });
        has_extension
            && !file.contains('(')
            && !file.contains("://")
            && place.trim_start_matches('[').starts_with(|c: char| c.is_ascii_digit())
    };
    field.match_indices([':', '(']).any(follows_file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Severity::{Error, Info, Warning};

    fn first(lines: &[(Severity, u64, &'static str)]) -> &'static str {
        let suspects = lines.iter().map(|&(severity, known_after, headline)| Suspect {
            headline,
            severity,
            known_after,
        });
        let ranked = scores(suspects).into_iter().zip(lines).rev();
        ranked.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1.2
    }

    #[test]
    fn a_located_error_ranks_above_its_heading_a_warning_and_the_exit_status() {
        let cause = "src/cart.c:12:5: error: expected ';' before 'return'";
        let log = [
            (Warning, 0, "src/tax.c:3:1: warning: 'rate' is defined but not used"),
            (Error, 0, "COMPILATION FAILED"),
            (Error, 0, cause),
            (Error, 0, "make: *** [Makefile:8: cart.o] Error 1"),
            (Error, 0, "Error: Process completed with exit code 2."),
        ];
        assert_eq!(first(&log), cause);
    }

    #[test]
    fn a_line_that_starts_with_a_location_needs_no_word_of_failure() {
        let cause = "2026-03-01T10:00:00Z ./main.go:10:2: undefined: total";
        let log = [(Info, 0, cause), (Error, 0, "Error: Process completed with exit code 1.")];
        assert_eq!(first(&log), cause);
    }

    #[test]
    fn a_failure_that_the_run_survived_ranks_below_the_one_that_ended_it() {
        let cause = "ERROR upload to the registry was denied";
        let log = [(Error, 5000, "ERROR mirror one timed out, trying another"), (Error, 4, cause)];
        assert_eq!(first(&log), cause);
    }

    #[test]
    fn the_names_of_a_job_and_its_step_do_not_make_a_verdict_a_cause() {
        let cause = "linux unit checks 2026-03-01T10:00:01.5Z CartSuite adds twice FAILED";
        let verdict = "linux unit checks 2026-03-01T10:00:00.5Z 1 test failed";
        assert_eq!(first(&[(Error, 0, verdict), (Error, 0, cause)]), cause);
    }

    #[test]
    fn frames_links_and_times_are_not_locations() {
        for field in ["a.B.run(B.java:12)", "(B.java:12)", "https://a.io:8443/", "10:00:01.5:3"] {
            assert!(!is_location(field), "{field}");
        }
        for field in ["B.java:[12,5]", "src/a.ts(12,5):", r"C:\src\a.cpp(7):"] {
            assert!(is_location(field), "{field}");
        }
    }
}
