//! Two halves of one piece of work, on two cores.

use std::panic::resume_unwind;
use std::thread;

use parking_lot::Mutex;

/// Runs `beside` on a thread of its own while this one runs `here`, or afterwards if there is none
/// to be had.
pub(crate) fn side_by_side<A, B: Send>(
    here: impl FnOnce() -> A,
    beside: impl FnMut() -> B + Send,
) -> (A, B) {
    let beside = Mutex::new(beside);
    thread::scope(|scope| {
        let other = thread::Builder::new().spawn_scoped(scope, || beside.lock()());
        let first = here();
        let joined = other.map_or_else(|_| Ok(beside.lock()()), |other| other.join());
        (first, joined.unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
