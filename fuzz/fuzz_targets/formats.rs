//! Everything that reads a stranger's bytes. None may panic, and a stream must read the same
//! wherever it is cut into pieces.

#![no_main]

use std::sync::LazyLock;

use deja_bus::format::{self, Decoder, Formats, OtlpEncoding, Trust, syslog};
use deja_bus::masking::{Masker, Sensitive};
use deja_model::{Input, Intent, Timestamp};

static MASKER: LazyLock<Masker> = LazyLock::new(|| {
    Masker::new(&[Sensitive::Secrets, Sensitive::Email, Sensitive::Phone, Sensitive::Ip])
});

fn decode(bytes: &[u8], trust: Trust, piece: usize) -> Vec<format::Record> {
    let (mut decoder, mut records) = (Decoder::new("fuzz", trust, &Formats::default()), Vec::new());
    bytes.chunks(piece).for_each(|piece| decoder.feed(piece, &mut records));
    decoder.finish(&mut records);
    records
}

fn split(bytes: &[u8], piece: usize) -> Vec<Result<Input, String>> {
    let (mut splitter, mut messages) = (syslog::Splitter::default(), Vec::new());
    bytes.chunks(piece).for_each(|piece| splitter.feed(piece, &mut messages));
    splitter.finish(&mut messages);
    messages
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (whole, piece) = (bytes.len().max(1), bytes.len() % 13 + 1);
    let untrusted = decode(bytes, Trust::Untrusted, whole);
    assert_eq!(untrusted, decode(bytes, Trust::Untrusted, piece));
    assert_eq!(split(bytes, whole), split(bytes, piece));
    let mut inputs: Vec<Input> =
        untrusted.into_iter().filter_map(|record| record.input.ok()).collect();
    assert!(inputs.iter().all(|input| input.intent == Intent::Event
        && input.used.is_empty()
        && !input.label.to_lowercase().starts_with("deja.")));

    let trusted = Decoder::new("fuzz.csv", Trust::Trusted, &Formats::default()).read_all(bytes);
    inputs.extend(trusted.into_iter().filter_map(|record| record.input.ok()));
    inputs.extend(format::read_otlp(OtlpEncoding::Protobuf, bytes).unwrap_or_default());
    inputs.extend(format::read_runbook("fuzz.md", bytes, Timestamp::default()));
    if let Ok(time) = deja_model::decode_text(bytes).parse::<Timestamp>() {
        assert_eq!(time.to_string().parse(), Ok(time));
    }
    MASKER.mask_inputs(&mut inputs);
    // This splits each event into its template and its variable parts.
    deja_memory::Batch::new(inputs);
});
