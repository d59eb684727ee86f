use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use deja_model::{Outcome, Position, StreamId};
use parking_lot::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::*;
use crate::{Delivery, Link};

/// Keeps the texts and the positions that it is given.
#[derive(Default)]
struct Recorder {
    texts: Mutex<Vec<String>>,
    sources: Mutex<Vec<String>>,
    positions: Mutex<HashMap<StreamId, Position>>,
}

impl Inlet for Recorder {
    async fn position(&self, stream: StreamId) -> Result<Option<Position>, Closed> {
        Ok(self.positions.lock().get(&stream).copied())
    }

    async fn seek(&self, stream: StreamId, position: Position) -> Result<(), Closed> {
        self.positions.lock().insert(stream, position);
        Ok(())
    }

    async fn subjects(&self, _: &str) -> Result<Vec<Name>, Closed> {
        Ok(Vec::new())
    }

    async fn forget(&self, _: &str, _: Name) -> Result<(), Closed> {
        Ok(())
    }

    async fn submit(
        &self,
        delivery: Delivery,
    ) -> Result<impl Future<Output = Result<Vec<Outcome>, Closed>> + Send + use<>, Closed> {
        self.sources.lock().extend(delivery.inputs.iter().map(|input| input.source.to_string()));
        self.texts.lock().extend(delivery.inputs.into_iter().map(|input| input.text));
        let last =
            delivery.stream.and_then(|(stream, positions)| Some((stream, *positions.last()?)));
        self.positions.lock().extend(last);
        Ok(std::future::ready(Ok(Vec::new())))
    }
}

fn port() -> Port<Recorder> {
    Port {
        inlet: Recorder::default(),
        link: Link::new("file"),
        formats: Default::default(),
        masker: Default::default(),
        stop: Default::default(),
    }
}

/// Starts afresh, and returns what is taken in until the folder's files are quiet.
async fn read(port: &Port<Recorder>, folder: &Path) -> Vec<String> {
    let mut logs = Logs::new(port, false);
    let files = search(&[format!("{}/*", folder.display())]).files;
    logs.update(files, RotatedAway::new(), SystemTime::now()).await.unwrap();
    while logs.poll().await.unwrap() == Progress::Read {}
    tokio::time::sleep(POLL_PERIOD).await;
    logs.poll().await.unwrap();
    let mut texts = std::mem::take(&mut *port.inlet.texts.lock());
    texts.sort();
    texts
}

#[tokio::test(flavor = "multi_thread")]
async fn the_positions_of_the_first_release_are_gone_on_from() {
    const HASH: u64 = u64::MAX << 32;
    let first_record = xxh3_64_with_seed(&xxh3_64(b"one").to_le_bytes(), 0) & HASH;
    for (offset, mark, unread) in [
        (4, xxh3_64(b"two") & HASH | 1, &["three"][..]),
        (4, 1, &["three"]),
        (0, first_record | 1, &["three", "two"]),
        (4, xxh3_64(b"another line") & HASH | 1, &["one", "three", "two"]),
    ] {
        let (folder, port) = (tempfile::tempdir().unwrap(), port());
        let path = folder.path().join("app.log");
        std::fs::write(&path, "one\ntwo\nthree\n").unwrap();
        let name = format!("{}:{:x}", path.metadata().unwrap().ino(), xxh3_64(b"one"));
        port.inlet.seek(StreamId::new("follow", &name), Position { offset, mark }).await.unwrap();
        assert_eq!(read(&port, folder.path()).await, unread);
        assert_eq!(read(&port, folder.path()).await, [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_start_alike_are_each_read_and_a_copy_is_not() {
    const START: &str = "2026-03-01 10:00:00 started";
    let (folder, port) = (tempfile::tempdir().unwrap(), port());
    let write = |name: &str, rest: &str| {
        std::fs::write(folder.path().join(name), format!("{START}\n{rest}")).unwrap()
    };
    write("worker-1.log", "a long first job\na second job\n");
    write("worker-2.log", "b\n");
    write("worker-1.log.bak", "a long first job\n");
    assert_eq!(
        read(&port, folder.path()).await,
        [START, START, "a long first job", "a second job", "b"]
    );
    write("worker-2.log", "b\nc\n");
    std::fs::rename(folder.path().join("worker-1.log"), folder.path().join("other.log")).unwrap();
    assert_eq!(read(&port, folder.path()).await, ["c"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_just_after_a_new_generation_is_opened_loses_nothing_of_the_compressed_one() {
    let (folder, port) = (tempfile::tempdir().unwrap(), port());
    let (log, mut logs) = (folder.path().join("app.log"), Logs::new(&port, false));
    let mut open = async || {
        let files = search(&[log.display().to_string()]).files;
        logs.update(files, RotatedAway::new(), SystemTime::now()).await.unwrap();
    };
    std::fs::write(&log, "one\ntwo\n").unwrap();
    open().await;
    let archive = std::fs::File::create(folder.path().join("app.log.1.gz")).unwrap();
    let mut archive = flate2::write::GzEncoder::new(archive, Default::default());
    std::io::Write::write_all(&mut archive, b"one\ntwo\n").unwrap();
    archive.finish().unwrap().set_modified(SystemTime::now() - Duration::from_secs(1)).unwrap();
    std::fs::remove_file(&log).unwrap();
    std::fs::write(&log, "three\n").unwrap();
    open().await;
    assert_eq!(read(&port, folder.path()).await, ["one", "three", "two"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_that_is_written_anew_is_read_though_it_starts_and_ends_alike() {
    let (folder, port) = (tempfile::tempdir().unwrap(), port());
    let log = folder.path().join("job.log");
    let run = async |result: &str| {
        std::fs::write(&log, format!("agent 10.42.117 (build 20260301)\n{result}\ndone\n"))
            .unwrap();
        assert_eq!(
            read(&port, folder.path()).await,
            [result, "agent 10.42.117 (build 20260301)", "done"]
        );
        assert_eq!(read(&port, folder.path()).await, [""; 0]);
    };
    run("PASS").await;
    run("FAIL").await;
    if log.metadata().unwrap().created().is_ok() {
        std::fs::remove_file(&log).unwrap();
        run("FAIL").await;
        std::fs::rename(&log, folder.path().join("job.log.1")).unwrap();
        run("FAIL").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_writer_is_read_under_its_own_name_whatever_the_others_hold() {
    const LINE: &str = "2026-03-01 10:00:00 ERROR cannot reach the database\n";
    let (folder, port) = (tempfile::tempdir().unwrap(), port());
    let longer = format!("{LINE}gave up\n");
    for (name, text) in [
        ("web.log", LINE),
        ("api.log", LINE),
        ("cart.log", &longer),
        ("worker.log", "master up\n"),
        ("worker.1.log", "worker up\n"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    read(&port, folder.path()).await;
    assert_eq!(read(&port, folder.path()).await, [""; 0]);
    let mut sources = port.inlet.sources.lock().clone();
    sources.sort();
    assert_eq!(
        sources,
        ["api.log", "cart.log", "cart.log", "web.log", "worker.1.log", "worker.log"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn utf_16_without_a_bom_is_followed() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let (folder, port) = (tempfile::tempdir().unwrap(), port());
        let bytes: Vec<u8> = "one 支付\ntwo\n".encode_utf16().flat_map(order).collect();
        std::fs::write(folder.path().join("app.log"), bytes).unwrap();
        assert_eq!(read(&port, folder.path()).await, ["one 支付", "two"]);
    }
}
