//! What the brain sends the memory, and what it gets back.

use std::sync::Arc;

use deja_model::{
    Decision, Input, Intent, MemoryId, Position, Receipt, Severity, StreamId, Timestamp,
};

use crate::novelty::{self, Shape, Value, exception_in};
use crate::provenance::{Origin, labels_of};
use crate::recall::Cue;
use crate::seen::{Identity, name_hash};

/// About how many values a line of a log has.
const USUAL_VALUES: usize = 6;

/// Inputs, with all that can be worked out about them before they reach the memory.
#[derive(Debug, Default)]
pub struct Batch {
    pub(super) inputs: Vec<Input>,
    pub(super) prepared: Vec<Prepared>,
    /// The values read from all its events.
    pub(super) values: Vec<Value>,
    /// The stream that they came from, and the position after each.
    pub stream: Option<(StreamId, Vec<Position>)>,
    /// How many of the first inputs their source knows to have been taken in before.
    pub redelivered: usize,
    /// Whether their source publishes their decisions once they are durable.
    pub is_published: bool,
    /// On the input's own clock, the time of an undated input with none before it.
    pub start: Timestamp,
    /// Its place in a log that several machines may read.
    pub logged: Option<Logged>,
}

/// What is worked out about one input.
#[derive(Debug, Clone)]
pub(super) struct Prepared {
    pub(super) identity: Identity,
    pub(super) shape: Shape,
    pub(super) origin: Origin,
    pub(super) labels: u32,
    /// Its range in [`Batch::values`].
    pub(super) values: std::ops::Range<usize>,
}

/// A batch's place in a shared log. Whoever takes it in gives its memories the same ids and times.
#[derive(Debug, Clone, Copy)]
pub struct Logged {
    /// The number of its first input.
    pub first: u64,
    /// When it entered the log.
    pub time: Timestamp,
}

impl Batch {
    /// Hashes and tokenises the inputs, on the caller's thread. A stack trace gets its exception as a title.
    pub fn new(mut inputs: Vec<Input>) -> Self {
        let mut values = Vec::with_capacity(USUAL_VALUES * inputs.len());
        let prepare = |input: &mut Input| {
            let identity = Identity::of(input);
            let first_value = values.len();
            let mut shape = Shape::default();
            if input.intent == Intent::Event {
                let exception =
                    exception_in(&input.text).filter(|_| input.title.is_empty() && !input.is_turn);
                input.title.extend(exception.map(|exception| exception.line));
                shape = novelty::read(input, &mut values);
            }
            Prepared {
                identity,
                shape,
                origin: Origin { source: identity.source, subject: name_hash(&input.subject) },
                labels: labels_of(&input.attrs),
                values: first_value..values.len(),
            }
        };
        let prepared = inputs.iter_mut().map(prepare).collect();
        Self { inputs, prepared, values, ..Self::default() }
    }

    /// An input's stream and position, if its decision is to be published.
    pub fn published_at(&self, index: usize) -> Option<(StreamId, Position)> {
        let (stream, positions) = self.stream.as_ref().filter(|_| self.is_published)?;
        Some((*stream, *positions.get(index)?))
    }

    /// Whether one of its events is critical.
    pub fn has_critical(&self) -> bool {
        self.prepared.iter().any(|it| it.shape.severity == Severity::Critical)
    }

    /// The inputs.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }
}

/// A request to take in part of a batch.
#[derive(Debug)]
pub struct Observe {
    /// The batch.
    pub batch: Arc<Batch>,
    /// The inputs to take in.
    pub range: std::ops::Range<usize>,
    /// How far into the batch the embedder has already been given work.
    pub prefetched: usize,
    /// Whether the batch has more new text than the model can keep up with.
    pub is_flood: bool,
    /// The working memory of the first input's scope.
    pub context: Vec<Cue>,
    /// The wall clock's time; none when the input's clock is used.
    pub now: Option<Timestamp>,
    /// Whether nothing can be committed, so that only queries are taken.
    pub is_read_only: bool,
}

/// How far a request got.
#[derive(Debug)]
pub struct Observed {
    /// One for each input that was taken in, in order.
    pub perceptions: Vec<Perception>,
    /// Why it stopped short, if it did.
    pub pause: Option<Pause>,
    /// For the next request on this batch.
    pub prefetched: usize,
    /// For that too.
    pub is_flood: bool,
}

/// What the next input is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// Working memory as the inputs before it have left it.
    Context,
    /// [The embedder](deja_embed::Embedder::progress).
    Vector,
    /// A slice of consolidation.
    Tick,
    /// A commit.
    Commit,
}

/// What the memory made of one input.
#[derive(Debug)]
pub enum Perception {
    /// It was an event, fact or query.
    Seen(Sighting),
    /// It was feedback.
    Accepted(Receipt, Heard),
    /// It changed nothing, for this reason.
    Refused(String),
}

/// What feedback said, with its references resolved.
#[derive(Debug, Clone, Default)]
pub struct Heard {
    /// The memory of the event that it is about.
    pub about: Option<MemoryId>,
    /// The memories that helped.
    pub helped: Vec<MemoryId>,
    /// Those that misled.
    pub misled: Vec<MemoryId>,
    /// Those whose verdicts are taken back.
    pub withdrawn: Vec<MemoryId>,
}

/// A decision that still lacks its action, with what choosing one takes.
#[derive(Debug, Clone, Default)]
pub struct Sighting {
    /// The decision.
    pub decision: Decision,
    /// When the input happened.
    pub time: Timestamp,
    /// The memory's clock just after it.
    pub now: Timestamp,
    /// How bad it says it is.
    pub severity: Severity,
    /// About how many of its kind came in the last minute.
    pub per_minute: f32,
    /// Whether it is a repeat that is no log line, and names another thing than the one before it,
    /// as the request for one more order does.
    pub is_another_request: bool,
    /// Whether its memory is muted.
    pub is_muted: bool,
    /// Whether it says that something is over.
    pub is_resolution: bool,
    /// The memories of the alerts that it ends.
    pub resolved: Vec<MemoryId>,
    /// For an event, a hash of its memory's template. Unlike the memory's id, it is the same if
    /// the memory is forgotten and then made again by a line of the same wording.
    pub template: u64,
    /// A hash of an alert's labels; zero for any other event.
    pub labels: u32,
    /// A hash of the codes, peers and paths that say which problem it is; zero if it has none.
    pub problem: u32,
    /// Whether it has a level or a time, as a program's output has.
    pub is_logged: bool,
    /// Whether it starts with a time, as a line of a log does and an alert does not.
    pub has_clock: bool,
    /// Whether a percentage in it has left its usual range, and is nearly 100.
    pub is_running_out: bool,
    /// For a repeat, when the one before it happened.
    pub previous: Option<Timestamp>,
    /// Whether it is a query's, and shows only what is durable already.
    pub is_durable: bool,
    /// When its source was first heard from, if that is known.
    pub source_since: Option<Timestamp>,
    /// How long the memory's clock has run.
    pub memory_age: std::time::Duration,
}
