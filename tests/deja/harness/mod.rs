//! Starts the binary, a broker or the library, and makes up input for them.

mod broker;
mod certificates;
mod embedded;
mod process;
mod receiver;

use std::time::{Duration, Instant};

pub(crate) use broker::Broker;
pub(crate) use certificates::Certificates;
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

/// A port on loopback that nothing has, and that the system will not hand out meanwhile.
pub(crate) fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let next = || {
        20_000
            + (std::process::id() % 100) as u16 * 100
            + NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
    };
    std::iter::repeat_with(next)
        .find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

/// A server that a test has started. Dropping it sends SIGKILL.
pub(crate) struct Server(pub(crate) std::process::Child);

impl Server {
    pub(crate) fn start(program: &str, args: &[&str]) -> Self {
        let child = std::process::Command::new(program)
            .args(args)
            .stderr(std::process::Stdio::null())
            .spawn();
        Self(child.unwrap_or_else(|error| {
            panic!("the tests need {program}, which tests/run installs: {error}")
        }))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// Writes a file, and returns its path as an argument.
pub(crate) fn write(folder: &std::path::Path, name: &str, contents: impl AsRef<[u8]>) -> String {
    std::fs::write(folder.join(name), contents).unwrap();
    folder.join(name).display().to_string()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packed, bytes).unwrap();
    packed.finish().unwrap()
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
