use serde_json::json;

use super::*;
use crate::format::{Decoder, Mappings, Trust};

/// `«…»` marks what must be masked; everything else must stay.
#[track_caller]
fn check(kinds: &[Sensitive], marked: &[&str]) {
    let masker = Masker::new(kinds);
    for marked in marked {
        let mut text = marked.replace(['«', '»'], "");
        masker.mask(&mut text);
        let expected: String = marked
            .split(['«', '»'])
            .enumerate()
            .map(|(index, part)| if index % 2 == 1 { MASK } else { part })
            .collect();
        assert_eq!(text, expected);
    }
}

#[test]
fn secrets_are_masked_and_the_words_around_them_stay() {
    // Put together here, so that no scanner takes this file for a leak.
    let filler = "a1B2".repeat(9);
    let keys = [
        format!("«AKIA{}»", "Q7".repeat(8)),
        format!("push with «ghp_{filler}» failed"),
        format!("key «sk-proj-{filler}»"),
        format!("«eyJ{filler}.eyJ{filler}.c2ln» expired"),
        format!("GET /a?access_token=«{filler}»&b=1"),
        format!("X-Api-Key: «{filler}»"),
    ];
    check(&[Sensitive::Secrets], &keys.each_ref().map(String::as_str));
    check(
        &[Sensitive::Secrets],
        &[
            "cannot reach postgres://shop:«p@ss:wörd»@db-3/orders or redis://:«x»@cache",
            r#"DB_PASSWORD=«hunter» {"password": "«two words»"} secret='«s»' {\"passwd\":\"«x1»\"}"#,
            "the password is «hunter2», mysql --password «s3cretive»",
            "Authorization: Basic «dXNlcjpwYXNz»",
            "paid with «4111 1111 1111 1111», «5500-0000-0000-0004» and «378282246310005».",
            "key: «-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----» loaded",
        ],
    );
}

#[test]
fn what_only_looks_like_a_secret_stays() {
    check(
        &[Sensitive::Secrets],
        &[
            "Failed password for root from 10.0.0.7 port 22; invalid password: please retry",
            "PWD=/home/ops password=${DB_PASSWORD} secret=false passwd=**** token: unexpected",
            "order 4111111111111112, block blk_-4111111111111111, ratio 0.4111111111111111",
            "http://web-1:8080/a@b, ann@example.org, task-scheduler-for-the-nightly-backup",
        ],
    );
}

#[test]
fn addresses_and_phone_numbers_are_masked_only_when_asked_for() {
    check(&[Sensitive::Email], &["mail «ann.lee+x@mail.example.org» from 10.0.0.7, react@18.2.0"]);
    check(
        &[Sensitive::Phone],
        &["call «+44 20 7946 0958» or «(415) 555-0132» by 2026-03-01 10:00:00 +0100"],
    );
    check(
        &[Sensitive::Ip],
        &["from «10.0.0.7»:22 and «2001:db8::7» at 10:00:00, version 1.2.3.4.5, 999.1.1.1"],
    );
    check(&[], &["password=hunter"]);
}

#[test]
fn attributes_notes_and_a_key_over_several_lines_of_a_log_are_masked() {
    let own = json!({"text": "x", "attrs": {"db": {"Password": "a", "tokens": 7}, "urls": ["ftp://a:b@c"], "card": 4111111111111111_u64}});
    let stream = format!(
        "{own}\n{}\nloading -----BEGIN PRIVATE KEY-----\nMIIB\n1234+/==\n-----END PRIVATE KEY-----\nnext\n",
        json!({"type": "deja.feedback", "note": "set password=b"})
    );
    let records =
        Decoder::new("test", Trust::Trusted, &Mappings::default()).read_all(stream.as_bytes());
    let mut inputs: Vec<Input> = records.into_iter().map(|record| record.input.unwrap()).collect();
    Masker::new(&[Sensitive::Secrets]).mask_inputs(&mut inputs);
    assert_eq!(
        json!(inputs[0].attrs),
        json!({"db": {"Password": MASK, "tokens": 7}, "urls": ["ftp://a:[masked]@c"], "card": MASK})
    );
    assert!(
        matches!(&inputs[1].intent, Intent::Feedback(feedback) if feedback.note.as_deref() == Some("set password=[masked]"))
    );
    assert_eq!((&*inputs[2].text, &*inputs[3].text), ("loading [masked]", "next"));
}
