//! Shows what masking takes out of streams that should hold next to no secrets.
//!
//! `cargo run --release --example bench-masking -- FILE…` prints each masked line's surroundings on
//! standard error, for a reader to judge, and the counts on standard output.
//!
//! With `--marked FILE`, in whose lines `«…»` marks a secret, it prints the lines that keep any part
//! of theirs, and counts those.

use std::path::PathBuf;

use deja_bus::format::{Formats, Trust};
use deja_bus::masking::{Masker, Sensitive};
use deja_bus::source::file::FileSource;

/// How many bytes in a row of a secret may be left.
const HARMLESS_BYTES: usize = 8;

fn main() -> anyhow::Result<()> {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [flag, path] if flag == "--marked" => count_misses(&std::fs::read_to_string(path)?),
        _ => count_matches()?,
    }
    Ok(())
}

fn count_misses(marked: &str) {
    let (masker, mut missed) = (Masker::new(&[Sensitive::Secrets]), 0);
    for line in marked.lines() {
        let parts: Vec<_> = line.split(['«', '»']).collect();
        let (mut text, context) =
            (parts.concat(), parts.iter().step_by(2).copied().collect::<String>());
        masker.mask(&mut text);
        let has =
            |text: &str, run: &[u8]| text.as_bytes().windows(run.len()).any(|part| part == run);
        let secrets = parts.iter().skip(1).step_by(2).filter(|secret| !secret.is_empty());
        let mut runs = secrets
            .flat_map(|secret| secret.as_bytes().windows(secret.len().min(HARMLESS_BYTES + 1)));
        if runs.any(|run| has(&text, run) && !has(&context, run)) {
            eprintln!("{}", deja_model::printable(deja_model::clip(&text, 120)));
            missed += 1;
        }
    }
    println!("Missed: {missed} of {} lines", marked.lines().count());
}

fn count_matches() -> anyhow::Result<()> {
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
