//! Starts the binary, a broker or the library, and makes up input for them.

mod broker;
mod embedded;
mod process;
mod receiver;

use std::time::{Duration, Instant};

pub(crate) use broker::Broker;
pub(crate) use embedded::{Embedded, day, ids};
pub(crate) use process::{Daemon, Run, deja, replay};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
pub(crate) use receiver::{Receiver, Reply};

/// Polls until `probe` finds something. The limit is only there to end a test that hangs.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

const GARDEN: &str = "apple basil cedar daisy elm fern grape hazel iris juniper kale lilac maple nettle \
    olive poppy quince rose sage thyme violet willow yarrow bean clover moss pear plum radish tulip";

/// A text that repeats no other number's, and has nothing to do with computers.
pub(crate) fn filler(number: usize) -> String {
    salad(GARDEN, number)
}

/// Six of `words`, chosen by `number`.
pub(crate) fn salad(words: &str, number: usize) -> String {
    let words: Vec<_> = words.split_whitespace().collect();
    let chosen = words.sample(&mut Xoshiro256PlusPlus::seed_from_u64(number as u64), 6);
    chosen.copied().collect::<Vec<_>>().join(" ")
}
