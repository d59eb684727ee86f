//! Reads every partition from the position that the store holds for it.
//!
//! One memory must see all of a topic, so partitions are assigned and not shared out by the group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use deja_model::StreamId;
use futures_util::StreamExt;
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use super::KafkaSettings;
use crate::Inlet;
use crate::format::structured_cloud_event;
use crate::source::messages::{Gathering, INPUT_BITS, Message, decision_payload, portions};
use crate::source::{Error, Port, given, read_secret};

const BATCH_MESSAGES: usize = 1024;
const TIMEOUT: Duration = Duration::from_secs(5);
/// How often the brokers are asked for their partitions, which also shows that they are there.
const SURVEY_PERIOD: Duration = Duration::from_secs(5);
/// Under the megabyte that a topic takes by default.
const MAX_SENT_BYTES: usize = 900_000;

/// A topic and the number of one of its partitions.
type Partition = (String, i32);

/// Reads the topics until told to stop.
pub async fn run(settings: KafkaSettings, port: Port<impl Inlet>) {
    port.keep_connected(|| session(&settings, &port)).await;
}

fn stream_of((topic, number): &Partition) -> StreamId {
    StreamId::new("kafka", &format!("{topic}/{number}"))
}

fn clients(settings: &KafkaSettings) -> Result<(StreamConsumer, FutureProducer), Error> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &settings.brokers).set("client.id", "deja");
    if let Some(path) = given(&settings.password_file) {
        config.set("sasl.password", read_secret("kafka.password_file", path)?);
    }
    config.extend(settings.options.clone());
    let producer =
        config.clone().set("message.timeout.ms", TIMEOUT.as_millis().to_string()).create()?;
    config
        .set("group.id", &settings.group)
        .set("enable.auto.commit", "false")
        .set("auto.offset.reset", "earliest");
    // What librdkafka fetches ahead counts against deja's RAM.
    config.set("queued.max.messages.kbytes", "8192").set("fetch.queue.backoff.ms", "10");
    Ok((config.create()?, producer))
}

/// librdkafka's calls block, and so does dropping a client.
async fn blocking<T: Send + 'static>(
    consumer: &Arc<StreamConsumer>,
    work: impl FnOnce(&StreamConsumer) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let consumer = Arc::clone(consumer);
    tokio::task::spawn_blocking(move || work(&consumer)).await?
}

async fn survey(
    consumer: &Arc<StreamConsumer>,
    topics: &[String],
) -> Result<Vec<Partition>, Error> {
    let topics = topics.to_vec();
    blocking(consumer, move |consumer| {
        let mut partitions = Vec::new();
        for topic in topics {
            let metadata = consumer.fetch_metadata(Some(&topic), TIMEOUT)?;
            let found = metadata
                .topics()
                .first()
                .map(|found| found.partitions())
                .filter(|found| !found.is_empty());
            let found =
                found.ok_or_else(|| format!("the topic {topic} is missing, or may not be read"))?;
            partitions.extend(found.iter().map(|partition| (topic.clone(), partition.id())));
        }
        partitions.sort();
        Ok(partitions)
    })
    .await
}

/// Starts each partition after its durable position, and returns those positions.
async fn assign(
    port: &Port<impl Inlet>,
    consumer: &Arc<StreamConsumer>,
    partitions: &[Partition],
) -> Result<BTreeMap<Partition, u64>, Error> {
    let (mut known, mut starts) = (BTreeMap::new(), TopicPartitionList::new());
    for partition in partitions {
        let (topic, number) = partition.clone();
        let end = blocking(consumer, move |consumer| {
            Ok(consumer.fetch_watermarks(&topic, number, TIMEOUT)?.1)
        })
        .await?;
        // A topic that was made anew is shorter than what was read of it.
        let durable =
            port.inlet.position(stream_of(partition)).await?.map(|position| position.offset);
        let durable = durable.filter(|offset| (offset >> INPUT_BITS).cast_signed() <= end);
        let start = durable.map_or(Offset::Beginning, |offset| {
            Offset::Offset(((offset + 1) >> INPUT_BITS).cast_signed() - 1)
        });
        starts.add_partition_offset(&partition.0, partition.1, start)?;
        known.insert(partition.clone(), durable.unwrap_or(0));
    }
    consumer.assign(&starts)?;
    Ok(known)
}

async fn session(settings: &KafkaSettings, port: &Port<impl Inlet>) -> Result<(), Error> {
    let (consumer, producer) = clients(settings)?;
    let consumer = Arc::new(consumer);
    let result = read(settings, port, &consumer, &producer).await;
    tokio::task::spawn_blocking(move || drop((consumer, producer)));
    result
}

async fn read(
    settings: &KafkaSettings,
    port: &Port<impl Inlet>,
    consumer: &Arc<StreamConsumer>,
    producer: &FutureProducer,
) -> Result<(), Error> {
    let partitions = survey(consumer, &settings.topics).await?;
    let known = assign(port, consumer, &partitions).await?;
    port.link.set(None);
    tracing::info!(partitions = partitions.len(), "reading from Kafka");

    let mut batches = consumer
        .stream()
        .map(|message| message.map(|message| message.detach()))
        .ready_chunks(BATCH_MESSAGES);
    let mut surveys = tokio::time::interval(SURVEY_PERIOD);
    surveys.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let batch = tokio::select! {
            biased;
            () = port.stop.cancelled() => return Ok(()),
            _ = surveys.tick() => match survey(consumer, &settings.topics).await? == partitions {
                true => continue,
                false => return Err("the topics' partitions have changed".into()),
            },
            batch = batches.next() => batch.ok_or("the consumer has ended")?,
        };
        let mut by_partition = BTreeMap::<Partition, Vec<OwnedMessage>>::new();
        for message in batch {
            let message = message?;
            by_partition
                .entry((message.topic().to_owned(), message.partition()))
                .or_default()
                .push(message);
        }
        let mut offsets = TopicPartitionList::new();
        for (partition, messages) in by_partition {
            let next = messages.last().map_or(0, |last| last.offset() + 1);
            for portion in portions(messages, |message| message.payload().map_or(0, <[u8]>::len)) {
                take_in(
                    settings,
                    port,
                    producer,
                    &portion,
                    stream_of(&partition),
                    known[&partition],
                )
                .await?;
            }
            offsets.add_partition_offset(&partition.0, partition.1, Offset::Offset(next))?;
        }
        consumer.commit(&offsets, CommitMode::Async)?;
    }
}

/// Takes in one partition's messages, and publishes what became of them.
async fn take_in(
    settings: &KafkaSettings,
    port: &Port<impl Inlet>,
    producer: &FutureProducer,
    messages: &[OwnedMessage],
    stream: StreamId,
    known: u64,
) -> Result<(), Error> {
    let mut gathering = Gathering::new(port);
    for message in messages {
        // A message with no payload only tells a compacted topic to drop its key.
        let Some(payload) = message.payload() else {
            gathering.skip();
            continue;
        };
        let event = message.headers().and_then(|headers| {
            structured_cloud_event(
                headers.iter().filter_map(|header| Some((header.key, header.value?))),
                payload,
            )
        });
        if let Some(millis) = message.timestamp().to_millis().and_then(|it| it.try_into().ok()) {
            gathering.note_sent(UNIX_EPOCH + Duration::from_millis(millis));
        }
        // Numbers start at 1, so the offset 0 is before every input.
        let number = message.offset().cast_unsigned() + 1;
        let payload = event.as_deref().unwrap_or(payload);
        gathering.add(
            &Message {
                subject: message.topic(),
                number,
                mark: 0,
                payload,
                trust: settings.trust.into(),
            },
            known,
        );
    }
    let (delivery, origins) = gathering.finish(Some(stream));
    let (decisions, poisons) = origins.settle(port.deliver(delivery).await?);

    let letters = poisons.into_iter().map(|poison| {
        let message = &messages[poison.origin];
        let place = format!("{}/{}", message.topic(), message.partition());
        (
            &settings.dead_topic,
            poison.letter(
                port,
                &place,
                message.offset().cast_unsigned(),
                message.payload().unwrap_or_default(),
                MAX_SENT_BYTES,
            ),
        )
    });
    let decisions = decisions.into_iter().filter(|_| !settings.out_topic.is_empty());
    let decisions =
        decisions.map(|decision| (&settings.out_topic, decision_payload(decision, MAX_SENT_BYTES)));
    let outgoing: Vec<_> = letters
        .chain(decisions)
        .filter_map(|(topic, payload)| Some((topic, payload.filter(|_| !topic.is_empty())?)))
        .collect();
    let sent = outgoing.iter().map(|(topic, payload)| {
        producer.send(FutureRecord::<(), _>::to(topic).payload(payload), TIMEOUT)
    });
    // A missing topic must not stop the input, and a refused message is still where it was.
    if let Some((error, _)) =
        futures_util::future::join_all(sent).await.into_iter().find_map(Result::err)
    {
        tracing::warn!(%error, "cannot write to kafka.out_topic or kafka.dead_topic");
    }
    Ok(())
}
