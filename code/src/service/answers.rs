//! Routes each request but `fix` to the project.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use deja_model::Name;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Request, comment, views};
use crate::error::{Error, Result, refuse};
use crate::text::decode;
use crate::{FindOptions, FixReport, NoteView, Plan, Project, Repaired};

/// The answer to a request.
pub struct Reply {
    /// For a program.
    pub json: Value,
    /// For a person or a model.
    pub text: String,
    /// False if a claim does not hold, a note was refused or a test is not fixed.
    pub is_good: bool,
}

impl Reply {
    fn of<T: Serialize>(answer: T, view: impl FnOnce(&T) -> String) -> Self {
        Self { json: json!(answer), text: view(&answer), is_good: true }
    }

    /// A list is put under a name, so that more can be added beside it.
    fn under(mut self, name: &str) -> Self {
        self.json = json!({name: self.json});
        self
    }
}

impl From<Repaired> for Reply {
    fn from(repaired: Repaired) -> Self {
        Self { is_good: repaired.verified, ..Self::of(repaired, views::repaired) }
    }
}

pub(super) fn answer(project: &Project, request: Request, author: Option<Name>) -> Result<Reply> {
    let note = |note: NoteView| Reply::of(note, |note| note.line() + "\n");
    Ok(match request {
        Request::Approve { .. }
        | Request::Reject { .. }
        | Request::Archive { .. }
        | Request::Promote { .. }
        | Request::Vacuum { ahead: Some(_), .. }
            if author.is_some() =>
        {
            refuse!("that is for a person to decide, and not for an agent")
        }
        Request::Refresh => Reply::of(project.summary(), views::summary),
        Request::Find { text, limit, context, max_tokens, off } => {
            let found = project.find(
                &text,
                &FindOptions { limit: limit.into(), max_tokens: max_tokens as usize, off },
            )?;
            Reply::of(found, |found| views::found(found, context))
        }
        Request::Feedback { search, helped, misled, commit } => Reply::of(
            project.feedback(&search, &helped, &misled, commit.as_deref())?,
            views::reinforced,
        ),
        Request::ForPath { place } => Reply::of(project.for_path(&place)?, views::briefing),
        Request::History { place: Some(place), limit } => {
            Reply::of(project.history(&place, limit.into())?, |commits| views::commits(commits))
                .under("commits")
        }
        Request::History { place: None, limit } => {
            Reply::of(project.hotspots(limit.into()), |files| views::hotspots(files))
                .under("hotspots")
        }
        Request::Note { text, on, kind } => note(project.note(kind, &text, &on, author)?),
        Request::Notes { text, state } => {
            let mut notes = project.notes(text.as_deref())?;
            notes.retain(|note| {
                state.as_deref().is_none_or(|state| {
                    [note.standing.as_str(), note.freshness.as_str()].contains(&state)
                })
            });
            Reply::of(notes, |notes| views::notes(notes)).under("notes")
        }
        Request::Approve { id, on } => note(project.approve(&id, &on)?),
        Request::Reject { id } => {
            Reply::of(project.reject(&id)?, |note| format!("Deleted {}\n", note.line()))
        }
        Request::Archive { id } => note(project.archive(&id)?),
        Request::Check { claim } => {
            let checked = project.check(&claim)?;
            Reply { is_good: checked.holds, ..Reply::of(checked, views::checked) }
        }
        Request::Export { file } => export(project, &file)?,
        Request::Import { file } => {
            let path = project.root().join(file);
            let text = read_text(File::open(&path)).map_err(Error::at(&path))?;
            let imported = project.import(&text, author.as_ref())?;
            Reply { is_good: imported.refused.is_empty(), ..Reply::of(imported, views::imported) }
        }
        Request::Vacuum { dry_run, ahead } => {
            Reply::of(project.vacuum(ahead.unwrap_or_default().0, dry_run)?, |done| {
                views::vacuumed(done, dry_run)
            })
        }
        Request::Start { intent, scope, forbid, search } => Reply::of(
            project.start(Plan { intent, scope, forbid, search, agent: author })?,
            views::trajectory,
        ),
        Request::Finish(finish) => Reply::of(
            project.finish(
                &finish.id,
                finish.outcome,
                finish.summary.as_deref().unwrap_or_default(),
                finish.checks(),
            )?,
            views::trajectory,
        ),
        Request::Trajectories { text, limit } => {
            Reply::of(project.trajectories(text.as_deref(), limit.into())?, |all| {
                views::trajectories(all)
            })
            .under("trajectories")
        }
        Request::Experiences => {
            Reply::of(project.consolidate()?, |all| views::experiences(all)).under("experiences")
        }
        Request::Promote { id } => note(project.promote(&id)?),
        Request::Suggest { failure } => Reply::of(project.suggest(&failure)?, views::suggested),
        Request::Learn { failure, fix, commit, cause, failed } => Reply::of(
            project
                .learn(&failure, FixReport { fix, commit, cause, has_worked: !failed, author })?,
            views::suggested,
        ),
        Request::Report { report, job, passed, failed } => {
            let reported = project.report(
                &report.unwrap_or_default(),
                &job.unwrap_or_default(),
                (passed || failed).then_some(passed),
            )?;
            Reply::of(reported, comment::comment)
        }
        Request::Fix(_) => refuse!("a repair needs a runtime to drive it"),
    })
}

fn export(project: &Project, file: &Path) -> Result<Reply> {
    let path = project.root().join(file);
    // A repository could make its own file a link to anywhere.
    if file.is_relative() && file.ancestors().any(|part| project.root().join(part).is_symlink()) {
        refuse!("{} is a link, or lies behind one", path.display());
    }
    let (text, count) = project.export(&read_text(File::open(&path)).unwrap_or_default())?;
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
    written.map_err(|cause| Error::Refused(format!("cannot write {}: {cause}", path.display())))?;
    Ok(Reply::of(json!({"notes": count, "file": path}), |_| {
        format!("Approved notes written to {}: {count}\n", path.display())
    }))
}

/// A report or an export, however it was saved.
pub fn read_text(source: io::Result<impl Read>) -> io::Result<String> {
    const LIMIT: usize = crate::MAX_REPORT_BYTES;
    const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
    let read = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        match source.take(LIMIT as u64 + 1).read_to_end(&mut bytes)? {
            ..=LIMIT => Ok(bytes),
            _ => {
                Err(io::Error::other(format!("it has more than {LIMIT} bytes, which is the limit")))
            }
        }
    };
    let mut bytes = read(&mut source?)?;
    if bytes.starts_with(&GZIP_MAGIC) {
        bytes = read(&mut flate2::read::MultiGzDecoder::new(&*bytes))?;
    }
    Ok(decode(&bytes).ok_or_else(|| io::Error::other("it is not text"))?.into_owned())
}
