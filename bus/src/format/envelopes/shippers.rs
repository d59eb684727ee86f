//! JSON with a line of someone else's log in it: Docker's json-file, and the records of Fluent Bit,
//! Fluentd, Filebeat, Logstash and Vector.

use deja_model::DateOrder;

use super::{Envelope, Part};
use crate::format::fields::{Object, has_any};
use crate::format::logs::{around, exceptions, first, levels, lookup};

/// Docker cuts a line into pieces of this size. A character that is cut changes it by a few bytes.
const DOCKER_PIECE_BYTES: usize = 16 << 10;
const CUT_CHARACTER_BYTES: usize = 16;
/// What a shipper adds, and a logging library does not.
const SHIPPERS_KEYS: &[&str] =
    &["log.file.path", "log.offset", "@metadata.beat", "source_type", "event.original"];
/// Together, these tell one writer's lines from another's.
const STREAM_KEYS: &[&str] = &[
    "stream",
    "source",
    "container_id",
    "container.id",
    "kubernetes.container_name",
    "log.file.path",
    "file",
    "host",
    "host.name",
    "kubernetes.pod_name",
    "kubernetes.pod.name",
];

pub(super) fn open(record: &Object, order: DateOrder) -> Option<Envelope> {
    let said = |key| Some((key, record.get(key)?.as_str()?));
    // Logstash's format is also what some libraries write themselves, but those state a level.
    let is_shipped = |_: &_| {
        SHIPPERS_KEYS.iter().any(|key| lookup(record, key).is_some())
            || (record.contains_key("@version") && !levels::is_stated(record))
    };
    let (key, written) = match said("log") {
        Some(line) if !has_any(record, &["msg", "message"]) => line,
        _ => said("message").filter(is_shipped)?,
    };
    let mut outer = around(record, key, order);
    exceptions::describe(&mut outer);
    // It has been parsed already, and is read as any structured line is.
    if !outer.text.is_empty() {
        return None;
    }

    let line = written.strip_suffix('\n').unwrap_or(written);
    let names: Vec<String> =
        STREAM_KEYS.iter().map(|&key| first(record, &[key]).unwrap_or_default().1).collect();
    let part = match line.contains('\n') {
        // The shipper has joined a trace itself.
        true => Part::Record,
        false => Part::of_stream(names.iter().map(String::as_str), is_piece(record, written)),
    };
    Some(Envelope { outer, line: line.into(), part })
}

fn is_piece(record: &Object, written: &str) -> bool {
    let is = |key, value: &str| record.get(key).is_some_and(|found| found == value);
    // Docker keeps a line's end, and shippers take it off.
    let is_from_docker =
        record.keys().all(|key| matches!(key.as_str(), "log" | "stream" | "time" | "attrs"));
    let is_dockers = record.contains_key("stream")
        && record.contains_key("time")
        && (written.len().abs_diff(DOCKER_PIECE_BYTES) <= CUT_CHARACTER_BYTES
            // Docker writes three bytes for each one that is not UTF-8.
            || (is_from_docker && written.len() > DOCKER_PIECE_BYTES && written.contains('\u{fffd}')));
    (is_dockers && !written.ends_with('\n'))
        || is("logtag", "P")
        || is("_p", "P")
        || (is("partial_message", "true") && !is("partial_last", "true"))
}
