//! Text without a grammar, in pieces that end at a blank line where they can.

use super::{Outline, Symbol, SymbolKind, mentioned_terms};

const MIN_LINES: usize = 30;
const MAX_LINES: usize = 60;

pub(super) fn read(text: &str) -> Outline {
    let mut symbols = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut lines = 0;
    for line in text.split_inclusive('\n') {
        (end, lines) = (end + line.len(), lines + 1);
        if end == text.len() || lines == MAX_LINES || (lines >= MIN_LINES && line.trim().is_empty())
        {
            let calls = mentioned_terms(&text[start..end]);
            symbols.push(Symbol {
                calls,
                ..Symbol::new(String::new(), SymbolKind::Lines, start..end)
            });
            (start, lines) = (end, 0);
        }
    }
    // Indentation has a meaning in YAML and in makefiles, so only blank lines and line ends are let go.
    let kept = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
    Outline { fingerprint: deja_model::stable_hash(kept), symbols, ..Outline::default() }
}
