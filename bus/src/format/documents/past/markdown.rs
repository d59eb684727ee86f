//! Postmortems and runbooks: the problem that each describes, and its sections on the fix.

use std::ops::Range;
use std::sync::LazyLock;

use deja_model::{Input, Timestamp, clip, stable_hash};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::{NotPast, PastProblem, PastProblems, TEXT_BYTES, remedy};

/// A quoted message has at least this many plain words; a name or a path has fewer.
const MESSAGE_WORDS: usize = 3;
/// The most messages that are taken from one problem.
const MESSAGES: usize = 8;
/// The level of a `Fix:` that starts a line. It is below every heading.
const LABEL_LEVEL: u8 = 7;

struct Heading {
    level: u8,
    text: String,
    span: Range<usize>,
}

/// A document's headings, and each line of its code with where that starts.
struct Outline<'a> {
    text: &'a str,
    front_matter: Range<usize>,
    headings: Vec<Heading>,
    quotes: Vec<(usize, String)>,
}

impl<'a> Outline<'a> {
    fn of(text: &'a str) -> Self {
        let mut outline =
            Self { text, front_matter: 0..0, headings: Vec::new(), quotes: Vec::new() };
        let mut literal = Vec::new();
        let mut events =
            Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter();
        while let Some((event, span)) = events.next() {
            let mut text_until = |end: TagEnd| -> String {
                let inside = events.by_ref().take_while(|(event, _)| *event != Event::End(end));
                let words = inside.filter_map(|(event, _)| match event {
                    Event::Text(text) | Event::Code(text) => Some(text.into_string()),
                    _ => None,
                });
                words.collect()
            };
            match event {
                Event::Start(Tag::Heading { level, .. }) => {
                    let text = text_until(TagEnd::Heading(level));
                    literal.push(span.clone());
                    outline.headings.push(Heading { level: level as u8, text, span });
                }
                Event::Start(Tag::CodeBlock(_)) => {
                    let code = text_until(TagEnd::CodeBlock);
                    outline
                        .quotes
                        .extend(code.lines().map(|line| (span.start, line.trim().to_owned())));
                    literal.push(span);
                }
                Event::Start(Tag::MetadataBlock(_)) if span.start == 0 => {
                    outline.front_matter = span
                }
                Event::Code(code) => outline.quotes.push((span.start, code.into_string())),
                _ => {}
            }
        }
        let is_prose = |at: usize| {
            at >= outline.front_matter.end && !literal.iter().any(|span| span.contains(&at))
        };
        let labels: Vec<Heading> = labels_in(text).filter(|it| is_prose(it.span.start)).collect();
        outline.headings.extend(labels);
        outline.headings.sort_by_key(|heading| heading.span.start);
        outline
    }

    /// A heading with all that stands under it.
    fn section(&self, index: usize) -> Range<usize> {
        let Heading { level, span, .. } = &self.headings[index];
        let next = self.headings[index + 1..].iter().find(|next| next.level <= *level);
        span.start..next.map_or(self.text.len(), |next| next.span.start)
    }

    fn parent(&self, index: usize) -> Option<usize> {
        self.headings[..index].iter().rposition(|above| above.level < self.headings[index].level)
    }

    /// The headings of the sections on a fix, without those inside another.
    fn fixes(&self) -> Vec<usize> {
        let mut fixes: Vec<usize> = Vec::new();
        for (index, heading) in self.headings.iter().enumerate() {
            let is_inside =
                fixes.last().is_some_and(|&it| self.section(it).end > heading.span.start);
            if !is_inside && remedy::is_heading(&heading.text) {
                fixes.push(index);
            }
        }
        fixes
    }

    /// What those sections say, as one note.
    fn fix(&self, fixes: &[usize]) -> Option<String> {
        let bodies =
            fixes.iter().map(|&it| &self.text[self.headings[it].span.end..self.section(it).end]);
        let remedies: Vec<String> =
            bodies.filter_map(|it| remedy::of(&without_remarks(it))).collect();
        remedy::of(&remedies.join("\n\n"))
    }

    fn declared(&self, key: &str) -> Option<&'a str> {
        let mut lines = self.text[self.front_matter.clone()].lines();
        let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(value.trim().trim_matches(['"', '\''])).filter(|value| !value.is_empty())
    }

    /// The problem that the text in `span` describes, with the sections on its fix.
    fn problem(&self, id: &str, title: &str, span: Range<usize>, fixes: &[usize]) -> PastProblem {
        let (mut symptoms, mut start) = (Vec::new(), span.start);
        for section in fixes.iter().map(|&fix| self.section(fix)) {
            symptoms.push(start..section.start.max(start));
            start = section.end;
        }
        symptoms.push(start..span.end.max(start));
        let description: String = symptoms.iter().map(|part| &self.text[part.clone()]).collect();
        let description = without_remarks(&description);

        // An alert is worded like the message that a page quotes, and not like the whole page.
        let mut texts = vec![clip(description.trim(), TEXT_BYTES)];
        for (at, quote) in &self.quotes {
            let is_symptom = symptoms.iter().any(|part| part.contains(at)) && is_message(quote);
            if is_symptom && texts.len() <= MESSAGES && !texts.contains(&&**quote) {
                texts.push(clip(quote, TEXT_BYTES));
            }
        }
        let fix = self.fix(fixes);
        let time =
            [self.declared("date").unwrap_or_default(), title, id].into_iter().find_map(date_in);
        let events = texts.into_iter().enumerate().map(|(index, text)| {
            let mut event = Input::event(text).with_id(id);
            // A message is its own title. The page's would count as words that an alert lacks, and
            // with none, the first real alert would be only a repeat.
            event.title = if index == 0 { title } else { text }.to_owned();
            event.time = time;
            event.attrs.set("page", title);
            // With another fix it is no redelivery, so that the new note finds each of them.
            let revision = stable_hash([fix.as_deref().unwrap_or_default()]);
            event.attrs.set("revision", format!("r{revision:016x}"));
            event
        });
        PastProblem { events: events.collect(), fix, fixed_at: None }
    }
}

/// A document is one problem, unless it has a fix under each of several headings.
pub(super) fn problems(name: &str, text: &str) -> Result<PastProblems, NotPast> {
    if text.trim().is_empty() {
        return Err(NotPast::Other("it is empty"));
    }
    let outline = Outline::of(text);
    let fixes = outline.fixes();
    let groups: Vec<&[usize]> =
        fixes.chunk_by(|&a, &b| outline.parent(a) == outline.parent(b)).collect();
    let parents: Option<Vec<usize>> = groups.iter().map(|fixes| outline.parent(fixes[0])).collect();
    let are_apart = |pair: &[usize]| outline.section(pair[0]).end <= outline.section(pair[1]).start;
    if let Some(parents) = parents.filter(|it| it.len() > 1 && it.windows(2).all(are_apart)) {
        let problems = parents.into_iter().zip(groups).map(|(parent, fixes)| {
            let Heading { text: title, span, .. } = &outline.headings[parent];
            let anchor = remedy::words(clip(title, 100)).collect::<Vec<_>>().join("-");
            let line = text[..span.start].matches('\n').count() as u64 + 1;
            let body = span.end..outline.section(parent).end;
            (line, Ok(outline.problem(&format!("{name}#{anchor}"), title, body, fixes)))
        });
        return Ok(problems.collect());
    }

    let mut start = outline.front_matter.end;
    let heading =
        outline.headings.first().filter(|it| it.level < LABEL_LEVEL && fixes.first() != Some(&0));
    let is_on_top = |heading: &&Heading| text[start..heading.span.start].trim().is_empty();
    let heading = heading
        .filter(|it| it.level == 1 || (is_on_top(it) && outline.declared("title").is_none()));
    if let Some(heading) = heading.filter(is_on_top) {
        start = heading.span.end;
    }
    let stem =
        std::path::Path::new(name).file_stem().and_then(|stem| stem.to_str()).unwrap_or(name);
    let title =
        outline.declared("title").or(heading.map(|it| it.text.trim())).filter(|it| !it.is_empty());
    Ok(vec![(1, Ok(outline.problem(name, title.unwrap_or(stem), start..text.len(), &fixes)))])
}

/// What a comment or a description says under a heading or label such as "Fix".
pub(super) fn fix_in(text: &str) -> Option<String> {
    let outline = Outline::of(text);
    outline.fix(&outline.fixes())
}

/// `Fix: …`, `**Fix**` and `- **Root cause:** …` at the start of a line.
fn labels_in(text: &str) -> impl Iterator<Item = Heading> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(\p{Lu}[\p{L} /-]{1,40})";
        Regex::new(&format!(r"(?m)^(?:[-*] )?(?:\*\*{name}(?::\*\*|\*\*:|\*\*$)|{name}:(?: |$))"))
            .expect("the pattern is tested")
    });
    LABEL.captures_iter(text).filter_map(|label| {
        let name = label.get(1).or(label.get(2))?.as_str();
        // A plain "Run this:" goes on from the label before it.
        let is_label = label.get(1).is_some() || remedy::is_heading(name);
        let span = label.get_match().range();
        is_label.then(|| Heading { level: LABEL_LEVEL, text: name.to_owned(), span })
    })
}

/// Whether quoted text reads as a program's message, and not as a name or a command.
fn is_message(quote: &str) -> bool {
    let fields = || quote.split_whitespace();
    let is_word =
        |field: &&str| field.trim_end_matches([':', ',', '.']).chars().all(char::is_alphabetic);
    let is_shell = |field: &str| field == "|" || (field.len() > 1 && field.starts_with('-'));
    let is_worded = quote.contains(": ") || quote.starts_with(char::is_uppercase) || {
        remedy::words(quote).any(|word| {
            ["not", "no", "cannot", "unable", "failed", "refused", "denied", "error"]
                .contains(&&*word)
        })
    };
    fields().filter(is_word).count() >= MESSAGE_WORDS
        && is_worded
        && !quote.starts_with(['$', '#'])
        && !fields().any(is_shell)
}

/// A template's instructions stay behind in HTML comments.
fn without_remarks(text: &str) -> String {
    static REMARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)<!--.*?-->").expect("the pattern is tested"));
    REMARK.replace_all(text, "").into_owned()
}

fn date_in(text: &str) -> Option<Timestamp> {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[0-9]{4}-[0-9]{2}-[0-9]{2}").expect("the pattern is tested"));
    DATE.find_iter(text).find_map(|date| date.as_str().parse().ok())
}
