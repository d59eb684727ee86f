//! Everything that reads a whole document: ticket exports, postmortems and the output of tests.

#![no_main]

use deja_bus::format::read_past;
use deja_model::DateOrder;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in ["fuzz.csv", "fuzz.json", "fuzz.md"] {
        drop(read_past(name, bytes, DateOrder::default()));
    }
    let text = deja_model::decode_text(bytes);
    deja_code::failures_in(&text);
    assert!(text.contains(deja_memory::message_of(&text)));
});
