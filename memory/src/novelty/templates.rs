//! Finds the memory that an event repeats.
//!
//! Most events have the very shape of an earlier one, and cost one look-up. The others are aligned
//! with recent templates, and join one if all that differs is a value. A template is its first
//! event and never widens, so a chain of small steps cannot drift.

use deja_model::{Input, MemoryId};
use foldhash::HashMap;

use super::signatures::Signatures;
use super::tokens::{Class, Token, Tokens, frame_of, tokenise, wording_of};
use crate::contrast::common_subsequence;
use crate::{Lru, lru_of};

/// Longer events repeat only by exact shape; aligning is quadratic.
const MAX_ALIGNED_TOKENS: usize = 160;
/// The templates that a line is aligned with: the latest ones.
const MAX_ALIGNED_TEMPLATES: usize = 16_384;
/// Shapes that were matched by alignment. They can be worked out again, so they are not stored.
const MAX_VARIANTS: usize = 100_000;

struct Variants(Lru<u64, MemoryId>);

impl Default for Variants {
    fn default() -> Self {
        Self(lru_of(MAX_VARIANTS))
    }
}
/// Alignments tried for one line, the most alike first.
const MAX_ALIGNMENTS: usize = 16;

/// An event, ready to be aligned.
#[derive(Debug, Clone)]
pub(crate) struct Line {
    pub(super) tokens: Box<[Token]>,
    frame: u64,
    /// People write titles, and there a different name is a different thing.
    is_titled: bool,
}

impl Line {
    pub(crate) fn of(input: &Input) -> Option<Self> {
        let mut tokens = Tokens::new();
        tokenise(&wording_of(input), &input.subject, &mut tokens);
        tokens.dedup_by(|b, a| {
            let merges = a.class == Class::Variable && b.class == a.class && a.field == b.field;
            a.is_landmark |= merges && b.is_landmark;
            merges
        });
        let is_titled = !input.title.is_empty();
        let line = Self { tokens: tokens.into_boxed_slice(), frame: frame_of(input), is_titled };
        (line.tokens.len() <= MAX_ALIGNED_TOKENS).then_some(line)
    }

    /// The header's tokens and the message's.
    fn split(&self, header: usize) -> (&[Token], &[Token]) {
        let at = self.tokens.partition_point(|token| usize::from(token.field) < header);
        let ends_in_landmark = self.tokens[..at].iter().any(|token| token.is_landmark);
        self.tokens.split_at(if ends_in_landmark && at < self.tokens.len() { at } else { 0 })
    }
}

/// One bit for each word, so that most templates are ruled out without aligning.
fn signature(tokens: &[Token], wanted: impl Fn(Class) -> bool) -> u128 {
    tokens.iter().filter(|token| wanted(token.class)).fold(0, |bits, t| bits | 1 << (t.hash % 128))
}

struct Template {
    memory: MemoryId,
    signature: u128,
    line: Line,
}

#[derive(Default)]
pub(crate) struct Templates {
    by_shape: HashMap<u64, MemoryId>,
    variants: Variants,
    /// A ring, in which the next goes at `added` modulo its size.
    recent: Vec<Template>,
    added: usize,
    signatures: Signatures,
}

impl Templates {
    /// How many of the latest events are worth [adding for alignment](Self::add_line) at start.
    pub(crate) const ALIGNED: usize = MAX_ALIGNED_TEMPLATES;

    pub(crate) fn add_shape(&mut self, shape: u64, memory: MemoryId) {
        self.by_shape.insert(shape, memory);
    }

    pub(crate) fn remove_shape(&mut self, shape: u64, memory: MemoryId) {
        if self.by_shape.get(&shape) == Some(&memory) {
            self.by_shape.remove(&shape);
        }
    }

    pub(crate) fn add_line(&mut self, line: Line, memory: MemoryId) {
        let signature = signature(&line.tokens, |class| class != Class::Variable);
        let (row, template) =
            (self.added % MAX_ALIGNED_TEMPLATES, Template { memory, signature, line });
        self.added += 1;
        self.signatures.flip(row, signature);
        match self.recent.get_mut(row) {
            Some(oldest) => {
                self.signatures.flip(row, std::mem::replace(oldest, template).signature)
            }
            None => self.recent.push(template),
        }
    }

    /// The memory that this shape was last known to belong to. It may have been forgotten since.
    pub(crate) fn known(&self, shape: u64) -> Option<MemoryId> {
        self.by_shape.get(&shape).or_else(|| self.variants.0.peek(&shape)).copied()
    }

    pub(crate) fn add_variant(&mut self, shape: u64, memory: MemoryId) {
        self.variants.0.put(shape, memory);
    }

    /// The held template that `line` fits best, if it fits any.
    pub(crate) fn align(
        &self,
        line: &Line,
        header: usize,
        is_held: impl Fn(MemoryId) -> bool,
    ) -> Option<MemoryId> {
        let (head, message) = line.split(header);
        let firm = signature(message, |class| matches!(class, Class::Word | Class::Guard));
        let all = signature(&line.tokens, |class| class != Class::Variable);
        let spare = if firm.count_ones() > 3 { 2 } else { 1 };
        let mut alike: Vec<_> = (self.signatures.having(firm, spare).into_iter())
            .filter_map(|row| self.recent.get(row))
            .filter(|template| template.line.frame == line.frame && is_held(template.memory))
            .map(|template| ((all ^ template.signature).count_ones(), template))
            .collect();
        alike.sort_unstable_by_key(|(distance, template)| (*distance, template.memory));
        let fits = alike.iter().take(MAX_ALIGNMENTS).filter_map(|(_, template)| {
            let (other_head, other_message) = template.line.split(header);
            let strict = line.is_titled || template.line.is_titled;
            let cost = difference(message, other_message, strict)?;
            guards(head).eq(guards(other_head)).then_some((cost, template.memory))
        });
        fits.min().map(|(_, memory)| memory)
    }
}

fn guards(tokens: &[Token]) -> impl Iterator<Item = u32> {
    tokens.iter().filter(|token| token.class == Class::Guard).map(|token| token.hash)
}

/// How many tokens differ between two messages, or `None` if they are not the same event.
fn difference(left: &[Token], right: &[Token], strict: bool) -> Option<usize> {
    let pairs = common_tokens(left, right);
    let (mut from_left, mut from_right, mut differing) = (0, 0, 0);
    for &(l, r) in pairs.iter().chain([&(left.len(), right.len())]) {
        differing += gap_cost(&left[from_left..l], &right[from_right..r], strict)?;
        (from_left, from_right) = (l + 1, r + 1);
    }
    // Each differing value needs two agreeing tokens to vouch for it.
    (differing * 2 <= pairs.len() && !pairs.is_empty()).then_some(differing)
}

/// What it costs that `left` stands where `right` does, if that is allowed at all.
fn gap_cost(left: &[Token], right: &[Token], strict: bool) -> Option<usize> {
    let count = |side: &[Token], class| side.iter().filter(|token| token.class == class).count();
    let fixed = |side: &[Token]| side.len() - count(side, Class::Variable);
    let is_slot = |side: &[Token]| !side.is_empty() && fixed(side) == 0;
    let fits = |side: &[Token], other: &[Token]| {
        let words_allowed = usize::from(is_slot(other) && !strict && side.len() <= other.len());
        let values_allowed = !other.is_empty() && (!strict || is_slot(other));
        count(side, Class::Guard) == 0
            && count(side, Class::Word) <= words_allowed
            && (count(side, Class::Value) == 0 || values_allowed)
    };
    let is_one_name = |long: &[Token], short: &[Token]| {
        matches!(short, [only] if matches!(only.class, Class::Value | Class::Variable))
            && is_name_of_several_words(long)
    };
    if !strict && (is_one_name(left, right) || is_one_name(right, left)) {
        return Some(1);
    }
    (fits(left, right) && fits(right, left)).then(|| fixed(left).max(fixed(right)))
}

/// `mara lindqvist`, after `user`.
fn is_name_of_several_words(tokens: &[Token]) -> bool {
    const MAX_FURTHER_WORDS: usize = 3;
    matches!(tokens, [first, rest @ ..] if first.class == Class::Value
        && (1..=MAX_FURTHER_WORDS).contains(&rest.len())
        && rest.iter().all(|token| token.may_continue_name))
}

/// The positions of a longest common subsequence of the tokens that are not variables.
fn common_tokens(left: &[Token], right: &[Token]) -> Vec<(usize, usize)> {
    let is_fixed = |token: &Token| token.class != Class::Variable;
    common_subsequence(left, right, |a, b| a.hash == b.hash && is_fixed(a) && is_fixed(b))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::novelty::{Header, Shape};

    /// Whether `second` repeats `first`, in a source that has also sent `others`.
    fn repeats(others: &[&str], first: &str, second: &str) -> bool {
        let line = |text: &str| Line::of(&Input::event(text)).unwrap();
        let mut header = Header::default();
        others.iter().chain([&first]).for_each(|text| header.learn(&line(text)));
        let mut templates = Templates::default();
        templates.add_line(line(first), MemoryId(1));
        Shape::of(&Input::event(first)).key == Shape::of(&Input::event(second)).key
            || templates.align(&line(second), header.fields(), |_| true).is_some()
    }

    #[test]
    fn variable_parts_may_differ() {
        for (first, second) in [
            ("copied 12 KB in 40 ms", "copied 3.5 GB in 2 s"),
            ("Invalid user admin from 10.0.0.1", "Invalid user guest from 10.0.0.9"),
            ("lookup of db.internal took 4 ms", "lookup of 10.1.1.1 took 9 ms"),
            (
                "lease renewed for holder=alpha by the scheduler",
                "lease renewed for holder=beta by the scheduler",
            ),
            ("\"GET /a HTTP/1.1\" 200 512", "\"GET /b/c HTTP/1.1\" 204 0"),
            ("finished with 3 errors", "finished with 91 errors"),
            ("job 0 failed", "job 7 failed"),
            ("disk is full", "disk\u{a0}is full"),
            ("GET /api/orders 200 512", "GET /api/orders 204 301"),
            ("磁盘使用率91%", "磁盘使用率93.5%"),
            ("Unknown account oracle from 10.0.0.1", "Unknown account jon de vries from 10.0.0.2"),
            ("GET /find?q=shoes HTTP/1.1 200", "GET /find?q=fatal&page=2 HTTP/1.1 200"),
        ] {
            assert!(repeats(&[], first, second), "{first} / {second}");
        }
    }

    #[test]
    fn outcomes_and_wording_may_not() {
        for (first, second) in [
            ("\"GET /a HTTP/1.1\" 200 512", "\"GET /a HTTP/1.1\" 502 512"),
            ("request done status_code=200 in 4 ms", "request done status_code=500 in 4 ms"),
            ("tests: 12 passed, 0 failed", "tests: 9 passed, 3 failed"),
            ("sync finished with 0 errors", "sync finished with 4 errors"),
            ("sync finished in 4 s errors=0", "sync finished in 4 s errors=2"),
            ("probe of the web tier healthy=true", "probe of the web tier healthy=false"),
            ("the nightly job has status=running now", "the nightly job has status=stuck now"),
            (
                "got event backup-7.succeeded from the queue",
                "got event backup-8.failed from the queue",
            ),
            ("I0301 10:00:00.1 lease is 4 s old", "E0301 10:00:00.2 lease is 4 s old"),
            ("the handler raised ERR_QUOTA in 4 ms", "the handler raised ERR_TOKEN in 4 ms"),
            ("the agent is now in state 'Idle'", "the agent is now in state 'Wedged'"),
            ("cache prefetch depth......0", "cache prefetch limit......0"),
            ("GET /api/orders 200 12ms", "GET /api/orders 503 12ms"),
            ("[GIN] | 200 | 1.2ms | POST /a", "[GIN] | 500 | 1.2ms | POST /a"),
            (
                "login attempt by the user authenticated=true",
                "login attempt by the user authenticated=false",
            ),
            ("the sync has ended with error=null", "the sync has ended with error=EOF"),
            (
                "the request has failed: a.b.NullPointerException",
                "the request has failed: a.b.OutOfMemoryError",
            ),
            ("the query has failed: ORA-00942", "the query has failed: ORA-01555"),
            (r#"{"level":30,"msg":"done"}"#, r#"{"level":50,"msg":"done"}"#),
            ("3/3 replicas are ready", "0/3 replicas are ready"),
            ("Took 4 s to spawn the instance", "Took 4 s to destroy the instance"),
            ("磁盘使用率91%", "内存使用率91%"),
            ("\"GET /a HTTP/1.1\" 500 512", "\"GET /a HTTP/1.1\" 502 512"),
            ("session of user ana on the desk", "session of user ben expired on the desk"),
            (
                r#"{"level":"info","app":"a","msg":"连接已建立"}"#,
                r#"{"level":"info","app":"a","msg":"磁盘已满"}"#,
            ),
        ] {
            assert!(!repeats(&[], first, second), "{first} / {second}");
        }
    }

    #[test]
    fn a_header_is_ignored_once_it_is_learned_but_its_level_is_not() {
        let others =
            ["Mon 10:00:01 alpha INFO cache warmed", "Tue 11:00:02 gamma WARN queue is long"];
        let first = "Wed 12:00:03 alpha INFO listener ready";
        assert!(!repeats(&[], first, "Thu 13:00:04 beta INFO listener ready"));
        assert!(repeats(&others, first, "Thu 13:00:04 beta INFO listener ready"));
        assert!(!repeats(&others, first, "Thu 13:00:04 beta WARN listener ready"));
    }
}
