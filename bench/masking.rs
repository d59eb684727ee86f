//! Shows what masking takes out of streams that should hold next to no secrets.
//!
//! `cargo run --release --example bench-masking -- FILE…` prints each masked line's surroundings on
//! standard error, for a reader to judge, and the counts on standard output.

use std::path::PathBuf;

use deja_bus::format::{Formats, Trust};
use deja_bus::masking::{Masker, Sensitive};
use deja_bus::source::file::FileSource;

fn main() -> anyhow::Result<()> {
    let mut texts = Vec::new();
    for path in std::env::args_os().skip(1).map(PathBuf::from) {
        for source in FileSource::open(&path, Trust::Untrusted, &Formats::default())? {
            for piece in source.read(None, Default::default())? {
                let inputs = piece?
                    .delivery
                    .inputs
                    .into_iter()
                    .filter(|input| input.intent == deja::Intent::Event);
                texts.extend(inputs.map(|input| format!("{}\n{}", input.title, input.text)));
            }
        }
    }
    for kind in [Sensitive::Secrets, Sensitive::Email, Sensitive::Phone, Sensitive::Ip] {
        let (masker, mut masked) = (Masker::new(&[kind]), 0);
        for text in &texts {
            let mut after = text.clone();
            if masker.mask(&mut after) {
                let at = text.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
                let around = &text[text.floor_char_boundary(at.saturating_sub(40))..];
                eprintln!("{kind:?}: {}", deja_model::printable(deja_model::clip(around, 90)));
                masked += 1;
            }
        }
        println!("{kind:?}: {masked} of {} inputs", texts.len());
    }
    Ok(())
}
