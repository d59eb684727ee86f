//! The bytes of a log file, gzipped or not, read at any offset.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::LazyLock;
use std::time::SystemTime;

use flate2::bufread::MultiGzDecoder;
use regex::bytes::Regex;

use crate::format::is_gzip;

/// What is read at a time, and so about the size of a delivery.
pub(super) const PIECE_BYTES: usize = 256 << 10;
/// How much of a first line, or of the bytes before an offset, is compared.
pub(super) const COMPARED_BYTES: usize = 1024;

/// A file, whatever it is called: its device and inode.
pub(super) type FileId = (u64, u64);

pub(super) fn id_of(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

pub(super) struct Content {
    file: File,
    pub(super) id: FileId,
    /// The zeros before the first line. A writer that does not append leaves them after a truncation.
    hole: u64,
    inflater: Option<Inflater>,
}

/// A gzipped file, and how much has come out of it.
struct Inflater {
    decoder: Box<MultiGzDecoder<BufReader<File>>>,
    offset: u64,
}

impl Inflater {
    fn new(file: &File) -> io::Result<Self> {
        let mut file = file.try_clone()?;
        file.rewind()?;
        Ok(Self { decoder: MultiGzDecoder::new(BufReader::new(file)).into(), offset: 0 })
    }
}

impl Content {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut content = Self { id: id_of(&file.metadata()?), file, hole: 0, inflater: None };
        if is_gzip(&content.read_at(0, 2)?) {
            content.inflater = Some(Inflater::new(&content.file)?);
        }
        let mut step = 1;
        loop {
            let bytes = content.read_at(0, step)?;
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            content.hole += zeros as u64;
            if zeros < step {
                // One zero is half a letter of UTF-16.
                content.hole -= u64::from(content.hole == 1);
                return Ok(content);
            }
            step = PIECE_BYTES;
        }
    }

    pub(super) fn is_packed(&self) -> bool {
        self.inflater.is_some()
    }

    pub(super) fn modified(&self) -> io::Result<SystemTime> {
        self.file.metadata()?.modified()
    }

    /// When it was made, on a file system that knows.
    pub(super) fn created(&self) -> Option<SystemTime> {
        self.file.metadata().ok()?.created().ok()
    }

    /// When it last changed, or was made if that is later: a copy may keep its original's time.
    pub(super) fn touched(&self) -> io::Result<SystemTime> {
        Ok(self.modified()?.max(self.created().unwrap_or(SystemTime::UNIX_EPOCH)))
    }

    /// Whether it has been removed since it was opened.
    pub(super) fn is_removed(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.nlink() == 0)
    }

    /// Up to `most` bytes; fewer only at the end.
    pub(super) fn read_at(&mut self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let offset = self.hole + offset;
        let Some(inflater) = &mut self.inflater else {
            let left = self.file.metadata()?.len().saturating_sub(offset);
            let mut bytes = vec![0; left.min(most as u64) as usize];
            if !bytes.is_empty() {
                let len = tokio::task::block_in_place(|| self.file.read_at(&mut bytes, offset))?;
                bytes.truncate(len);
            }
            return Ok(bytes);
        };
        if offset < inflater.offset {
            *inflater = Inflater::new(&self.file)?;
        }
        tokio::task::block_in_place(|| {
            let (Inflater { decoder, offset: done }, mut bytes) = (inflater, Vec::new());
            *done += io::copy(&mut decoder.take(offset - *done), &mut io::sink())?;
            *done += decoder.take(most as u64).read_to_end(&mut bytes)? as u64;
            Ok(bytes)
        })
    }

    /// The bytes just before `offset`.
    pub(super) fn before(&mut self, offset: u64) -> io::Result<Vec<u8>> {
        let len = offset.min(COMPARED_BYTES as u64);
        self.read_at(offset - len, len as usize)
    }

    pub(super) fn len(&mut self) -> io::Result<u64> {
        if !self.is_packed() {
            return Ok(self.file.metadata()?.len().saturating_sub(self.hole));
        }
        let mut len = 0;
        while let more @ 1.. = self.read_at(len, PIECE_BYTES)?.len() {
            len += more as u64;
        }
        Ok(len)
    }

    /// Whether `other`, which has the same first line, has all of this and perhaps more.
    pub(super) fn is_start_of(&mut self, other: &mut Self) -> io::Result<bool> {
        let len = self.len()?;
        Ok(self.before(len)? == other.before(len)?)
    }

    /// The line at `offset`, as far as it is compared.
    pub(super) fn line_at(&mut self, offset: u64) -> io::Result<Line> {
        let mut bytes = self.read_at(offset, COMPARED_BYTES)?;
        let end = memchr::memchr(b'\n', &bytes);
        let is_whole = end.is_some() || bytes.len() == COMPARED_BYTES;
        bytes.truncate(end.unwrap_or(bytes.len()));
        Ok(Line { bytes, is_whole })
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Line {
    pub(super) bytes: Vec<u8>,
    /// Whether nothing that is appended to the file can change it.
    pub(super) is_whole: bool,
}

impl Line {
    /// With the date and time of its writing, a line is not written again on another day. Those
    /// stand first, in brackets or under their name; a version or the time of a build does not.
    pub(super) fn is_dated(&self) -> bool {
        static STAMP: LazyLock<Regex> = LazyLock::new(|| {
            let place =
                r#"^\W*(?:[A-Z]+\W+)?|\[|(?i:\b(?:time|timestamp|ts|date|datetime|t))"?[=:] ?"?"#;
            let date = r"\d{4}[-/.]\d\d[-/.]\d\d|\d\d?[-/.]\w{2,3}[-/.]\d{4}";
            let stamp = format!(r"(?-u)(?:{place})(?:(?:{date})[T :_]\d\d:\d\d:\d\d|1\d{{9}})");
            Regex::new(&stamp).expect("a valid pattern")
        });
        STAMP.is_match(&self.bytes)
    }
}
