//! One answer from those of several partitions.

use deja_model::Activity;
use deja_service::protocol::{ChangeReply, Read, ReadReply};
use deja_service::{ServiceError, Status};

type Result<T> = std::result::Result<T, ServiceError>;

/// A partition that could not be asked might have known.
fn of_whoever_knows<T>(mut replies: Vec<Result<T>>) -> Result<T> {
    replies.sort_by_key(|it| (it.is_err(), matches!(it, Err(ServiceError::NotFound(_)))));
    replies.swap_remove(0)
}

pub(crate) fn merge_reads(read: &Read, replies: Vec<Result<ReadReply>>) -> Result<ReadReply> {
    use ReadReply as Reply;
    if matches!(read, Read::Why { .. } | Read::Media { .. } | Read::Memory { .. }) {
        return of_whoever_knows(replies);
    }
    let mut replies = replies.into_iter().collect::<Result<Vec<_>>>()?;
    let mut total = replies.remove(0);
    for reply in replies {
        match (read, &mut total, reply) {
            (Read::List { listing }, Reply::List(all), Reply::List(more)) => {
                *all = listing.merge(vec![std::mem::take(all), more]);
            }
            (Read::Scopes { limit, .. }, Reply::Scopes(all), Reply::Scopes(more)) => {
                all.extend(more);
                all.sort_by(|a, b| a.scope.cmp(&b.scope));
                all.truncate(*limit);
            }
            (Read::Forgotten { limit }, Reply::Forgotten(all), Reply::Forgotten(more)) => {
                all.extend(more);
                all.sort_by_key(|it| std::cmp::Reverse(it.time));
                all.truncate(*limit);
            }
            (Read::Incidents { query }, Reply::Incidents(all), Reply::Incidents(more)) => {
                all.extend(more);
                all.sort_by_key(|it| std::cmp::Reverse((it.opened, it.id)));
                all.truncate(query.limit);
            }
            (_, Reply::Aliases(all), Reply::Aliases(more)) => all.extend(more),
            (_, Reply::Status(all), Reply::Status(more)) => add_status(all, more),
            (_, Reply::Activity(all), Reply::Activity(more)) => add_activity(all, more),
            _ => {}
        }
    }
    Ok(total)
}

pub(crate) fn merge_changes(mut replies: Vec<Result<ChangeReply>>) -> Result<ChangeReply> {
    // Only a change to one thing can fail to find it.
    if replies.iter().any(|reply| matches!(reply, Err(ServiceError::NotFound(_)))) {
        return of_whoever_knows(replies);
    }
    // A failure to store must not hide behind another partition's "pending".
    replies.sort_by_key(|reply| matches!(reply, Err(ServiceError::Pending)));
    let mut replies = replies.into_iter().collect::<Result<Vec<_>>>()?;
    let first = replies.remove(0);
    Ok(replies.into_iter().fold(first, |total, reply| match (total, reply) {
        (ChangeReply::Forget(all), ChangeReply::Forget(more)) => ChangeReply::Forget(all + more),
        (total, _) => total,
    }))
}

fn add_status(all: &mut Status, more: Status) {
    all.working_memory += more.working_memory;
    all.problems.extend(more.problems);
    let (all, more) = (&mut all.memory, more.memory);
    all.items += more.items;
    all.max_items += more.max_items;
    all.disk_bytes += more.disk_bytes;
    all.max_bytes += more.max_bytes;
    all.inputs += more.inputs;
    all.forgotten += more.forgotten;
    all.pending_evaluations += more.pending_evaluations;
    all.to_review += more.to_review;
    all.embedding_backlog += more.embedding_backlog;
    all.scopes += more.scopes;
    all.clock = all.clock.max(more.clock);
    more.kinds.into_iter().for_each(|(kind, count)| *all.kinds.entry(kind).or_default() += count);
}

fn add_activity(all: &mut Activity, more: Activity) {
    all.outbox += more.outbox;
    all.goals.extend(more.goals);
    all.approvals.extend(more.approvals);
    all.decided.extend(more.decided);
    all.failing.extend(more.failing);
    all.timers.extend(more.timers);
    all.dead_letters.extend(more.dead_letters);
}
