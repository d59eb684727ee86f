//! Any worker takes a request, and gets it to the partitions that it concerns.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Query, Request};
use axum::http::{Method, Response};
use deja_bus::masking::Masker;
use deja_model::{Input, Name, Outcome};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::fabric::Fabric;
use super::log::{Change, Forwarded, Packed, RETRY_PAUSE, Returned, pack};
use super::merging::respond;
use super::queries::SplitQueries;
use super::{Layout, Partition};
use crate::http::{Reach, SMALL_BODY_BYTES};
use crate::{ServiceError, Settings};

/// Long enough for a takeover.
const ANSWER_PATIENCE: Duration = Duration::from_secs(25);
/// A read is sent again after this long, since its partition may have moved.
const READ_PATIENCE: Duration = Duration::from_secs(2);
const REQUESTS_AT_ONCE: usize = 1024;

type Result<T> = std::result::Result<T, ServiceError>;

pub(crate) struct Gateway {
    fabric: Arc<OnceLock<Arc<Fabric>>>,
    layout: Layout,
    masker: Masker,
    room: Semaphore,
}

fn unavailable(error: impl std::fmt::Display) -> ServiceError {
    ServiceError::Unavailable(format!("the cluster is not available: {error}"))
}

impl Gateway {
    pub(super) fn new(fabric: Arc<OnceLock<Arc<Fabric>>>, tenant: &Settings) -> Self {
        Self {
            fabric,
            layout: Layout::of(tenant),
            masker: Masker::new(&tenant.masking.kinds),
            room: Semaphore::new(REQUESTS_AT_ONCE),
        }
    }

    fn fabric(&self) -> Result<&Fabric> {
        self.fabric
            .get()
            .map(Arc::as_ref)
            .ok_or_else(|| unavailable("this worker is still connecting"))
    }

    /// Appends a change to the log. The inner future ends with its holder's answer.
    async fn append<T: DeserializeOwned>(
        &self,
        partition: &Partition,
        change: Change<Packed>,
    ) -> Result<impl Future<Output = Result<T>> + use<T>> {
        let fabric = self.fabric()?;
        let (address, inbox) = fabric.inbox().await.map_err(unavailable)?;
        fabric.append_request(partition, &address, change).await.map_err(unavailable)?;
        Ok(async move { inbox.receive(ANSWER_PATIENCE).await.ok_or(ServiceError::Pending) })
    }

    pub(crate) async fn observe(&self, mut inputs: Vec<Input>) -> Result<Vec<Outcome>> {
        let (_room, max_bytes) = (
            self.room.try_acquire().map_err(|_| ServiceError::Overloaded)?,
            self.fabric()?.max_payload(),
        );
        inputs.iter_mut().for_each(crate::service::strip_colours);
        self.masker.mask_inputs(&mut inputs);
        let split = SplitQueries::split(&mut inputs);
        let (mut by_partition, mut outcomes) =
            (BTreeMap::<Partition, Vec<_>>::new(), BTreeMap::new());
        for (index, input) in inputs.into_iter().enumerate() {
            by_partition.entry(self.layout.of_input(&input)).or_default().push((index, input));
        }
        let packed: Vec<_> = by_partition
            .into_iter()
            .map(|(partition, inputs)| {
                (
                    partition,
                    pack(inputs, max_bytes, |index, refusal| _ = outcomes.insert(index, refusal)),
                )
            })
            .collect();

        // All is stored before any answer is waited for, so that "pending" is true of the whole.
        let store = |(partition, groups): (Partition, Vec<Vec<(usize, Packed)>>)| async move {
            let mut waiting = Vec::new();
            for group in groups {
                let (indexes, inputs): (Vec<usize>, _) = group.into_iter().unzip();
                waiting.push((
                    indexes,
                    self.append::<Vec<Outcome>>(&partition, Change::Inputs(inputs)).await?,
                ));
            }
            Ok(waiting)
        };
        let stored = join_all(packed.into_iter().map(store))
            .await
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        for (indexes, answer) in stored.into_iter().flatten() {
            outcomes.extend(indexes.into_iter().zip(answer.await?));
        }
        Ok(split.merge(outcomes.into_values().collect()))
    }

    async fn read(&self, partition: &Partition, request: &Forwarded) -> Result<Returned> {
        let (fabric, started) = (self.fabric()?, tokio::time::Instant::now());
        let (subject, payload) = (
            fabric.channel(format!("ask.{partition}")),
            serde_json::to_vec(request).map_err(unavailable)?,
        );
        while started.elapsed() < ANSWER_PATIENCE {
            let (address, inbox) = fabric.inbox().await.map_err(unavailable)?;
            fabric
                .client
                .publish_with_reply(subject.clone(), address, payload.clone().into())
                .await
                .map_err(unavailable)?;
            match inbox.receive(READ_PATIENCE).await {
                Some(returned) => return Ok(returned),
                None => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
        Err(unavailable(format_args!("no worker holds partition {}", partition.index)))
    }

    /// A body as it may be written to the log.
    fn masked(&self, body: &[u8]) -> String {
        let Ok(Value::Object(mut fields)) = serde_json::from_slice(body) else {
            return String::from_utf8_lossy(body).into_owned();
        };
        for (_, value) in
            fields.iter_mut().filter(|(key, _)| ["title", "text", "reason"].contains(&key.as_str()))
        {
            if let Value::String(text) = value {
                self.masker.mask(text);
            }
        }
        Value::Object(fields).to_string()
    }

    /// Has the partitions within `reach` answer a request. Any but a read goes through their logs.
    pub(crate) async fn forward(
        &self,
        reach: Reach,
        asker: &Name,
        request: Request,
    ) -> Result<Response<Body>> {
        let _room = self.room.try_acquire().map_err(|_| ServiceError::Overloaded)?;
        let (parts, body) = request.into_parts();
        let body = to_bytes(body, SMALL_BODY_BYTES)
            .await
            .map_err(|error| ServiceError::Refused(format!("cannot read the body: {error}")))?;
        let in_query =
            Query::<Scoped>::try_from_uri(&parts.uri).ok().and_then(|query| query.0.scope);
        let partitions = match reach {
            Reach::Id => vec![
                parts
                    .uri
                    .path()
                    .split('/')
                    .find_map(|part| self.layout.of_id(part))
                    .unwrap_or_else(|| self.layout.nth(0)),
            ],
            Reach::Pages if in_query.is_none() => self.layout.all().collect(),
            Reach::Scope | Reach::Pages => {
                let scope =
                    in_query.or_else(|| serde_json::from_slice::<Scoped>(&body).ok()?.scope);
                vec![self.layout.of_scope(&scope.unwrap_or_default())]
            }
            Reach::Any | Reach::All | Reach::Names => self.layout.all().collect(),
            Reach::Door | Reach::Alone => {
                return Err(ServiceError::Refused(
                    "a cluster does not have this route: back it up by backing up its JetStream streams, and read its decisions from NATS"
                        .to_owned(),
                ));
            }
        };
        let (is_read, uri) =
            (parts.method == Method::GET || parts.method == Method::HEAD, parts.uri.to_string());
        let request = Forwarded {
            method: if is_read { Method::GET } else { parts.method.clone() }.to_string(),
            uri,
            asker: asker.clone(),
            body: self.masked(&body),
        };
        let request = &request;
        let ask = |partition| async move {
            match is_read {
                true => self.read(partition, request).await,
                false => self.append(partition, Change::Request(request.clone())).await?.await,
            }
        };
        let mut answers = join_all(partitions.iter().map(ask)).await;
        // A failure to store must not hide behind another partition's "pending".
        answers.sort_by_key(|answer| matches!(answer, Err(ServiceError::Pending)));
        respond(reach, &parts.uri, answers.into_iter().collect::<Result<_>>()?).map_err(unavailable)
    }
}

#[derive(serde::Deserialize)]
struct Scoped {
    scope: Option<Name>,
}
