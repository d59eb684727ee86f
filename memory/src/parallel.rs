//! Two halves of one piece of work, on two cores.

use std::panic::resume_unwind;
use std::thread;

/// Runs `beside` on a thread of its own while this one runs `here`.
pub(crate) fn side_by_side<A, B: Send>(
    here: impl FnOnce() -> A,
    beside: impl FnOnce() -> B + Send,
) -> (A, B) {
    thread::scope(|scope| {
        let other = scope.spawn(beside);
        (here(), other.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
