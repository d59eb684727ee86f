//! One client for MQTT 5 and 3.1.1, which the library keeps apart.

use std::io::ErrorKind;

use rumqttc::v5::mqttbytes::QoS as QoS5;
use rumqttc::v5::mqttbytes::v5 as packets;
use rumqttc::{Outgoing, QoS, v5};

use super::{IN_FLIGHT, MqttSettings};
use crate::source::Error;

/// A message from the broker.
pub(super) struct Publish {
    pub(super) topic: String,
    pub(super) payload: Vec<u8>,
    /// Its packet id, or 0 at QoS 0.
    pub(super) id: u16,
    pub(super) is_redelivery: bool,
    /// Whether it was kept from before the subscription.
    pub(super) is_retained: bool,
}

pub(super) enum Event {
    Subscribed,
    Message(Publish),
    Disconnected,
    Other,
}

/// What the broker has said on connecting.
pub(super) struct Terms {
    pub(super) max_packet_bytes: Option<u32>,
    /// Whether it sends again retained messages that this session has had. In 3.1.1 it must.
    pub(super) repeats_retained: bool,
}

pub(super) enum Client {
    V5(v5::AsyncClient),
    V3(rumqttc::AsyncClient),
}

pub(super) enum Events {
    V5(Box<v5::EventLoop>),
    V3(Box<rumqttc::EventLoop>),
}

/// Connects in MQTT 5, or else in 3.1.1.
pub(super) async fn connect(settings: &MqttSettings) -> Result<(Client, Events, Terms), Error> {
    let (client, mut events) = v5::AsyncClient::new(settings.options_v5()?, IN_FLIGHT.into());
    let refusal = match events.poll().await {
        Ok(v5::Event::Incoming(packets::Packet::ConnAck(terms))) => {
            let max_packet_bytes = terms.properties.and_then(|terms| terms.max_packet_size);
            let terms = Terms { max_packet_bytes, repeats_retained: false };
            return Ok((Client::V5(client), Events::V5(events.into()), terms));
        }
        Ok(_) => return Err("the broker did not acknowledge the connection".into()),
        Err(error) => error,
    };
    // An older broker answers in its own form, which cannot be parsed, or hangs up.
    match &refusal {
        v5::ConnectionError::ConnectionRefused(
            packets::ConnectReturnCode::UnsupportedProtocolVersion
            | packets::ConnectReturnCode::RefusedProtocolVersion,
        )
        | v5::ConnectionError::MqttState(_) => {}
        v5::ConnectionError::Io(error)
            if matches!(
                error.kind(),
                ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted
            ) => {}
        _ => return Err(refusal.into()),
    }
    let (client, mut events) = rumqttc::AsyncClient::new(settings.options_v3()?, IN_FLIGHT.into());
    events.network_options.set_tcp_nodelay(true);
    let rumqttc::Event::Incoming(rumqttc::Packet::ConnAck(terms)) = events.poll().await? else {
        return Err(refusal.into());
    };
    let terms = Terms { max_packet_bytes: None, repeats_retained: terms.session_present };
    Ok((Client::V3(client), Events::V3(events.into()), terms))
}

impl Events {
    /// Drives the connection up to its next event.
    pub(super) async fn next(&mut self) -> Result<Event, Error> {
        let not_granted = |code: String| {
            Err(format!("the broker does not grant mqtt.topics at QoS 1: {code}").into())
        };
        Ok(match self {
            Self::V5(events) => match events.poll().await? {
                v5::Event::Incoming(packets::Packet::SubAck(answer)) => {
                    let granted = packets::SubscribeReasonCode::Success(QoS5::AtLeastOnce);
                    match answer.return_codes.iter().find(|code| **code != granted) {
                        Some(code) => return not_granted(format!("{code:?}")),
                        None => Event::Subscribed,
                    }
                }
                v5::Event::Incoming(packets::Packet::Publish(message)) => Event::Message(Publish {
                    topic: String::from_utf8_lossy(&message.topic).into_owned(),
                    payload: message.payload.into(),
                    id: message.pkid,
                    is_redelivery: message.dup,
                    is_retained: message.retain,
                }),
                v5::Event::Outgoing(Outgoing::Disconnect) => Event::Disconnected,
                _ => Event::Other,
            },
            Self::V3(events) => match events.poll().await? {
                rumqttc::Event::Incoming(rumqttc::Packet::SubAck(answer)) => {
                    let granted = rumqttc::SubscribeReasonCode::Success(QoS::AtLeastOnce);
                    match answer.return_codes.iter().find(|code| **code != granted) {
                        Some(code) => return not_granted(format!("{code:?}")),
                        None => Event::Subscribed,
                    }
                }
                rumqttc::Event::Incoming(rumqttc::Packet::Publish(message)) => {
                    Event::Message(Publish {
                        topic: message.topic,
                        payload: message.payload.into(),
                        id: message.pkid,
                        is_redelivery: message.dup,
                        is_retained: message.retain,
                    })
                }
                rumqttc::Event::Outgoing(Outgoing::Disconnect) => Event::Disconnected,
                _ => Event::Other,
            },
        })
    }
}

impl Client {
    pub(super) async fn subscribe(&self, topics: &[String]) -> Result<(), Error> {
        // deja's own output never comes back, and a retained message comes to a new subscription only.
        // The protocol forbids `nolocal` on a shared subscription.
        let v5 = |topic: &String| packets::Filter {
            nolocal: !topic.starts_with("$share/"),
            retain_forward_rule: packets::RetainForwardRule::OnNewSubscribe,
            ..packets::Filter::new(topic, QoS5::AtLeastOnce)
        };
        let v3 = |topic: &String| rumqttc::SubscribeFilter::new(topic.clone(), QoS::AtLeastOnce);
        match self {
            Self::V5(client) => Ok(client.subscribe_many(topics.iter().map(v5)).await?),
            Self::V3(client) => Ok(client.subscribe_many(topics.iter().map(v3)).await?),
        }
    }

    pub(super) async fn unsubscribe(&self, filter: String) -> Result<(), Error> {
        match self {
            Self::V5(client) => Ok(client.unsubscribe(filter).await?),
            Self::V3(client) => Ok(client.unsubscribe(filter).await?),
        }
    }

    /// At QoS 0.
    pub(super) async fn publish(&self, topic: String, payload: Vec<u8>) -> Result<(), Error> {
        match self {
            Self::V5(client) => Ok(client.publish(topic, QoS5::AtMostOnce, false, payload).await?),
            Self::V3(client) => Ok(client.publish(topic, QoS::AtMostOnce, false, payload).await?),
        }
    }

    /// Acknowledges the message with this packet id.
    pub(super) async fn acknowledge(&self, pkid: u16) -> Result<(), Error> {
        match self {
            _ if pkid == 0 => Ok(()),
            Self::V5(client) => {
                let message =
                    packets::Publish { pkid, qos: QoS5::AtLeastOnce, ..Default::default() };
                Ok(client.ack(&message).await?)
            }
            Self::V3(client) => {
                let message =
                    rumqttc::Publish { pkid, ..rumqttc::Publish::new("", QoS::AtLeastOnce, []) };
                Ok(client.ack(&message).await?)
            }
        }
    }

    pub(super) fn disconnect(&self) {
        match self {
            Self::V5(client) => drop(client.try_disconnect()),
            Self::V3(client) => drop(client.try_disconnect()),
        }
    }
}
