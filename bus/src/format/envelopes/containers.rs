//! Kubernetes' log files: the CRI format of their lines, and the pod in their names.

use std::path::Path;

use deja_model::{Input, Name};

use super::{Envelope, Part};

/// RFC 3339, from whole seconds in UTC to nanoseconds with an offset.
const TIME_BYTES: std::ops::RangeInclusive<usize> = 20..=35;
const CONTAINER_ID_BYTES: usize = 64;

/// `TIME stdout|stderr TAGS TEXT`. The first tag is `F` for a full line and `P` for a piece of one.
pub(in crate::format) struct CriLine<'a> {
    time: &'a str,
    stream: &'a str,
    is_piece: bool,
    text: &'a [u8],
}

impl<'a> CriLine<'a> {
    pub(in crate::format) fn of(line: &'a [u8]) -> Option<Self> {
        if line.get(10) != Some(&b'T') {
            return None;
        }
        let mut parts = line.splitn(4, |&byte| byte == b' ');
        let time = parts.next().filter(|time| TIME_BYTES.contains(&time.len()))?;
        let stream = parts.next().filter(|stream| matches!(*stream, b"stdout" | b"stderr"))?;
        let is_piece = match parts.next()? {
            [b'F'] | [b'F', b':', ..] => false,
            [b'P'] | [b'P', b':', ..] => true,
            _ => return None,
        };
        let (time, stream) = (str::from_utf8(time).ok()?, str::from_utf8(stream).ok()?);
        Some(Self { time, stream, is_piece, text: parts.next().unwrap_or_default() })
    }

    pub(super) fn open(self) -> Option<Envelope> {
        let mut outer = Input::default().at(self.time.parse().ok()?);
        outer.attrs.set("stream", self.stream);
        let part = Part::of_stream([self.stream], self.is_piece);
        Some(Envelope { outer, line: self.text.to_vec(), part })
    }
}

/// The container that a log file is from.
pub(in crate::format) struct Pod {
    name: Name,
    namespace: Name,
    container: Name,
}

impl Pod {
    /// Reads `POD_NAMESPACE_CONTAINER-ID.log`, or `pods/NAMESPACE_POD_UID/CONTAINER/0.log`.
    pub(in crate::format) fn of_log(path: &Path) -> Option<Self> {
        let three = |name| <[&str; 3]>::try_from(str::split(name, '_').collect::<Vec<_>>()).ok();
        let mut names = path.iter().rev().map_while(|name| name.to_str());
        let (stem, _) = names.next()?.rsplit_once(".log")?;
        let [name, namespace, container] = match stem.rsplit_once('-') {
            Some((rest, id)) if id.len() == CONTAINER_ID_BYTES => three(rest)?,
            _ => {
                let (container, [namespace, name, _]) = (names.next()?, three(names.next()?)?);
                stem.parse::<u32>().ok().filter(|_| names.next() == Some("pods"))?;
                [name, namespace, container]
            }
        };
        Some(Self { name: name.into(), namespace: namespace.into(), container: container.into() })
    }

    /// The same for every replica and every restart, which the file's name is not.
    pub(in crate::format) fn source(&self) -> String {
        format!("{}/{}", self.namespace, self.container)
    }

    pub(in crate::format) fn claim(&self, event: &mut Input) {
        event.subject.clone_from(&self.name);
        for (key, value) in [("namespace", &self.namespace), ("container", &self.container)] {
            event.attrs.0.entry(key).or_insert_with(|| value.as_str().into());
        }
    }
}
