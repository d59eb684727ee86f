//! Puts the lines of each stream back together, and reads them as if they had come bare.
//!
//! Items leave in the order of their first envelopes, however the streams interleave. So a file
//! reads the same from any [`resume_at`](Item::resume_at), which is what a stored position needs.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use deja_model::{Input, Timestamp, decode_text};

use super::{Envelope, Part, enclose};
use crate::format::Formats;
use crate::format::frames::{Emit, Framer, Kind};
use crate::format::meaning::{self, Inputs};

/// What may wait behind a stream whose last line could still go on.
const MAX_WAITING: usize = 4096;
const MAX_WAITING_BYTES: usize = 8 << 20;
/// A trace is written at once. When other streams have gone on for this long, it is over.
const MAX_GAP: Duration = Duration::from_secs(2);

/// One line or JSON value of the outer stream, and the inputs that start in it.
#[derive(Default)]
pub(in crate::format) struct Item {
    pub(in crate::format) line: u64,
    pub(in crate::format) resume_at: Option<u64>,
    pub(in crate::format) hash: u64,
    pub(in crate::format) opening: u64,
    pub(in crate::format) bytes: Vec<u8>,
    pub(in crate::format) inputs: Inputs,
}

struct Waiting {
    item: Item,
    outer: Input,
    size: usize,
    /// Its stream, and where its line ends in that.
    place: Option<(u64, u64)>,
}

#[derive(Default)]
struct Stream {
    framer: Framer,
    fed: u64,
    /// Its waiting envelopes: where the line of each starts, and its number among all.
    starts: VecDeque<(u64, usize)>,
    last_time: Option<Timestamp>,
    is_inside_line: bool,
}

#[derive(Default)]
pub(in crate::format) struct Unwrapper {
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
    /// The number of the first that waits.
    first: usize,
    streams: HashMap<u64, Stream>,
}

impl Unwrapper {
    pub(in crate::format) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Takes an item that came with no envelope, so that it keeps its place.
    pub(in crate::format) fn pass(&mut self, item: Item, formats: &Formats) {
        let size = item.inputs.iter().flatten().map(Input::size).sum();
        self.push(Waiting { item, outer: Input::default(), size, place: None });
        self.end_stalled(None, None, formats);
    }

    pub(in crate::format) fn open(
        &mut self,
        envelope: Envelope,
        mut item: Item,
        formats: &Formats,
    ) {
        let Envelope { outer, mut line, part } = envelope;
        let (size, time) = (line.len() + outer.size(), outer.time);
        let (Part::Line(id) | Part::Piece(id)) = part else {
            item.inputs = read(&line, &outer, formats);
            self.push(Waiting { item, outer, size, place: None });
            return self.end_stalled(None, time, formats);
        };
        let stream = self.streams.entry(id).or_default();
        stream.is_inside_line = matches!(part, Part::Piece(_));
        line.extend((!stream.is_inside_line).then_some(b'\n'));
        stream.starts.push_back((stream.fed, self.first + self.waiting.len()));
        stream.fed += line.len() as u64;
        stream.last_time = time;
        let place = Some((id, stream.fed));
        self.push(Waiting { item, outer, size, place });
        self.drive(id, formats, |framer, emit| framer.feed(&line, emit));
        self.end_stalled(Some(id), time, formats);
    }

    /// Gives up waiting for more lines. Half a line still waits, unless it holds up another stream.
    pub(in crate::format) fn pause(&mut self, formats: &Formats) {
        let last = self.waiting.back().and_then(|last| last.place).map(|(id, _)| id);
        let is_alone = self.streams.len() == 1;
        for id in self.streams.keys().copied().collect::<Vec<_>>() {
            match self.streams[&id].is_inside_line && is_alone && last == Some(id) {
                true => self.drive(id, formats, Framer::release_text),
                false => self.end_stream(id, formats),
            }
        }
    }

    pub(in crate::format) fn finish(&mut self, formats: &Formats) {
        for id in self.streams.keys().copied().collect::<Vec<_>>() {
            self.end_stream(id, formats);
        }
    }

    /// The next item that no later line can change.
    pub(in crate::format) fn next_ready(&mut self) -> Option<Item> {
        if !self.is_settled(self.waiting.front()?) {
            return None;
        }
        let Waiting { item, size, place, .. } = self.waiting.pop_front()?;
        self.waiting_bytes -= size;
        self.first += 1;
        if let Some((id, _)) = place
            && let Some(stream) = self.streams.get_mut(&id)
        {
            stream.starts.pop_front();
            if stream.starts.is_empty() {
                self.streams.remove(&id);
            }
        }
        Some(item)
    }

    fn push(&mut self, waiting: Waiting) {
        self.waiting_bytes += waiting.size;
        self.waiting.push_back(waiting);
    }

    fn is_settled(&self, waiting: &Waiting) -> bool {
        waiting.place.is_none_or(|(id, end)| {
            self.streams.get(&id).is_none_or(|stream| stream.framer.settled() >= end)
        })
    }

    /// Ends the stream that all others wait for, if they have waited enough.
    fn end_stalled(&mut self, current: Option<u64>, now: Option<Timestamp>, formats: &Formats) {
        let blocking = self.waiting.iter().find(|waiting| !self.is_settled(waiting));
        let Some((id, _)) = blocking.and_then(|waiting| waiting.place) else { return };
        let gap = now.zip(self.streams[&id].last_time).map(|(now, last)| now.since(last));
        let is_full = self.waiting.len() > MAX_WAITING || self.waiting_bytes > MAX_WAITING_BYTES;
        if is_full || (current != Some(id) && gap.is_some_and(|gap| gap > MAX_GAP)) {
            self.end_stream(id, formats);
        }
    }

    fn end_stream(&mut self, id: u64, formats: &Formats) {
        self.drive(id, formats, Framer::finish);
    }

    /// Runs a stream's framer, and gives what it finds to the envelopes in which it starts.
    fn drive(&mut self, id: u64, formats: &Formats, run: impl FnOnce(&mut Framer, Emit)) {
        let Some(Stream { framer, starts, .. }) = self.streams.get_mut(&id) else { return };
        let (waiting, offset) = (&mut self.waiting, self.first);
        let index_at = |byte: u64| {
            let after = starts.partition_point(|&(start, _)| start <= byte);
            starts[after.saturating_sub(1)].1 - offset
        };
        run(framer, &mut |frame| {
            let first = index_at(frame.span.start);
            let last = index_at(frame.span.end.saturating_sub(1)).max(first);
            // From one of these, a reader would take the rest of this record for a new one.
            waiting.range_mut(first + 1..last + 1).for_each(|inside| inside.item.resume_at = None);
            let Waiting { item, outer, .. } = &mut waiting[first];
            item.inputs.extend(match frame.kind {
                Kind::Refused(reason) => vec![Err(reason)],
                // A shipper has passed on a container's file as it is.
                Kind::Cri if let Some(inner) = Envelope::of_cri(frame.bytes) => {
                    read(&inner.line, &enclose(inner.outer, outer), formats)
                }
                Kind::Cri | Kind::Json | Kind::Text => read(frame.bytes, outer, formats),
            });
        });
    }
}

fn read(record: &[u8], outer: &Input, formats: &Formats) -> Inputs {
    let text = decode_text(record.trim_ascii());
    let complete = |mut inner: Input| {
        inner.text.insert_str(0, &outer.text);
        enclose(inner, outer)
    };
    let inputs = if text.is_empty() { Vec::new() } else { meaning::of_record(&text, formats) };
    inputs.into_iter().map(|input| input.map(complete)).collect()
}
