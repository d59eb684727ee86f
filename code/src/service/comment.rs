//! A CI run as a Markdown comment.

use crate::markdown::code;
use crate::{Familiarity, Gone, Reported, Suggested, Suggestion};

const SHOWN_FIXES: usize = 3;

pub(super) fn comment(reported: &Reported) -> String {
    let mut parts: Vec<String> = reported.failures.iter().map(failure).collect();
    parts.extend((reported.more > 0).then(|| format!("And {} more failures.\n", reported.more)));
    parts.extend(reported.gone.iter().map(|Gone { failure, fixed_by }| match fixed_by {
        Some(commit) => format!("**Fixed**, it seems by {commit}: {}\n", code(failure)),
        None => format!(
            "**Flaky**, since it has passed on the code that it failed on: {}\n",
            code(failure)
        ),
    }));
    if parts.is_empty() { "Nothing failed.\n".to_owned() } else { parts.join("\n") }
}

fn failure(known: &Suggested) -> String {
    let last = known
        .last_seen
        .map(|time| format!(", last on {:.10}", time.to_string()))
        .unwrap_or_default();
    let verdict = match known.verdict {
        Familiarity::New => "**New**".to_owned(),
        Familiarity::SeenBefore => format!("**Seen before** ({}×{last})", known.seen),
        Familiarity::Flaky => {
            "**Flaky**: it has also passed on the very code that it failed on".to_owned()
        }
    };
    let fix = |label: &str, fix: &Suggestion| {
        let commit = fix.commit.as_ref().map(|commit| format!(" in {commit}")).unwrap_or_default();
        let author = fix
            .author
            .as_ref()
            .map(|agent| format!(", says the agent {}", code(agent)))
            .unwrap_or_default();
        let record = if fix.is_own {
            format!("worked {} of {} times", fix.successes, fix.successes + fix.failures)
        } else {
            crate::markdown::text(&fix.reason)
        };
        format!("- {label} {}{commit} ({record}{author})\n", code(&fix.summary))
    };
    let cause = Some(&known.cause)
        .filter(|cause| !cause.is_empty())
        .map(|cause| format!("- Cause: {}\n", code(cause)));
    let helps = known
        .fixes
        .iter()
        .filter(|found| found.successes > 0 || found.patch.is_some())
        .take(SHOWN_FIXES);
    let fixes = helps.map(|found| match found.successes {
        0 => fix("May be fixed again by", found),
        _ if found.is_own => fix("Fixed by", found),
        _ => fix("Not tried here, but helped with another failure:", found),
    });
    let lines: String = cause
        .into_iter()
        .chain(fixes)
        .chain(
            known
                .warnings
                .iter()
                .filter(|found| found.is_own)
                .take(SHOWN_FIXES)
                .map(|found| fix("Did not help:", found)),
        )
        .collect();
    format!(
        "### {}\n\n{verdict}.\n{}{lines}",
        code(&known.failure.headline()),
        if lines.is_empty() { "" } else { "\n" }
    )
}
