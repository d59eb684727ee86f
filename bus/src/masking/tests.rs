use serde_json::json;

use super::*;
use crate::format::{Decoder, Formats, Trust};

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
        assert!(!masker.mask(&mut text), "masking again changes {expected}");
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
fn a_password_is_masked_however_it_is_assigned() {
    check(
        &[Sensitive::Secrets],
        &[
            "password: «swordfish»",
            "user: ann, password: «fish», host: db",
            "login with password: «swordfish» was refused",
            "db:\n  pass_word: x\n  password: «fish»\n  port: 5",
            "Server=db;Uid=sa;Pwd=«letters»;Database=shop PWD=«{a;b}»",
            "DB_PASS=«letters» smtp.pass = «letters» dbPass: «s3cret» ADMIN_PW=«a»",
            "SECRET_KEY=«letters» aws_secret_access_key = «wJalr/K7MDENG»",
            "<password>«two words»</password><db:Passwd a=\"1\"><![CDATA[«a<b»]]></db:Passwd>",
            r#"<add key="DbPassword" value="«a b»"/> <name>fs.secret.key</name> <value>«x1»</value>"#,
            "- name: DB_PASSWORD\n  value: «letters»",
            r#"{"name":"API_TOKEN","value":"«letters»"}"#,
            r#"{:password=>"«a»", "secret" => '«b»'} [password] => «letters»"#,
            r#"config['password'] = "«a\"b»"; password := `«c»`; setPassword("«d»")"#,
            "next=%2F%3Fpassword%3D«letters» GET /?user=ann&password=«letters»&page=2",
            "CREATE ROLE ann WITH PASSWORD '«it''s»'; alter user ann identified by \"«b»\"",
            "IDENTIFIED WITH caching_sha2_password BY '«a»'; IDENTIFIED BY «tiger»;",
            "machine example.org login ann password «letters»",
        ],
    );
}

#[test]
fn a_password_is_masked_whatever_it_starts_with_or_is_wrapped_in() {
    check(
        &[Sensitive::Secrets],
        &[
            "password: «Summer(2026»)",
            "map[password:«[Zq31abc9]» user:[bob]]",
            "password: «[Zq03abc9]», secret: «{Zq04abc9}», db password: «(Zq05abc9»",
            "password: «>Zq62abc9» passwd: «[a]b9»",
            "mysql --password «/Zq20abc9» --password «/letters» --token «/Zq20abc9»",
            r#"{'password': «['a', 'b]']»} {"password":«["x"]»,"user":["bob"]}"#,
            r#"Config { password: «Some("x")» } User(password=«Some("Zq43 abc9")»)"#,
            "password=\"«two words»\nnext",
            r#"PASS=«letters» user=bob pass=«Zq26abc9» {"pass":"«a b»"} pass=12/14 PASS: TestCart"#,
            "db:\n  password: |\n    «Zq64abc9\n    more»\n  port: 5\n  token: >-\n    «letters»",
            "{\n  \"password\":\n    \"«Zq65abc9»\"\n}",
            r#"input("password:")"#,
            r#"password = getpass() password: (none) "secret":[{"name":"tls"}]"#,
        ],
    );
}

#[test]
fn secrets_in_headers_addresses_and_command_lines_are_masked() {
    check(
        &[Sensitive::Secrets],
        &[
            "Cookie: sid=«abc; theme=dark» sent",
            "Set-Cookie: sid=«abc»; Path=/; HttpOnly",
            "sent bearer «abcdefghijklmnopqrstuvwx», authorization: bearer «abcdefgh»",
            "token=«abcdefghijklmnopqrstuvwx» api_key: «a1b2c3d4»",
            "MAPS_KEY=«0a1b2c3d4e5f6a7b8c9d» {\"auth\":\"«dXNlcjpwYXNzd29yZDEy»\"}",
            "amqp://shop:«pa/ss+w0rd»@mq/ and smtp://ann@example.org:«letters»@mail",
            "https://«0a1b2c3d4e5f6a7b8c9d0e1f»@git.example.org/a shop:«letters»@tcp(db:3306)/shop",
            "mysql -u root -p«letters» shop; mysqldump -p'«a b»'",
            "sshpass -p «letters» ssh -p 22 web",
            "docker login -u ann -p «letters» && redis-cli -h a -a «letters» ping",
            "curl -u ann:«letters» --cookie 'sid=«abc»' https://example.org",
            "tool --password «letters» --api-key «letters» --db-pass=«letters» -storepass «letters»",
        ],
    );
}

#[test]
fn a_hostile_line_takes_time_in_proportion_to_its_length() {
    let masker = Masker::new(&[Sensitive::Secrets]);
    for piece in [
        "mysql ",
        "://a:",
        "password: a ",
        " -u a ",
        "curl ",
        "<password ",
        "key=",
        "login -p 1 ",
        "password:[",
        "password:A(",
        "password='a\"",
    ] {
        let (mut text, started) =
            (piece.repeat((1 << 20) / piece.len()), std::time::Instant::now());
        masker.mask(&mut text);
        assert!(started.elapsed().as_secs() < 10, "{piece}");
    }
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
            "Access denied (using password: YES); cannot open /etc/passwd: permission denied",
            r#"secret "tls" not found; cannot read secret: connection refused; bypass=on pass=3"#,
            "mkdir -p logs; docker run -u 1000:1000 -p 8080:80 a; psql -U ann -p 5432; mysql -p shop",
            "max_tokens=100000 token: org.example.security.Token, the bearer of bad news",
            "cache_key=0a1b2c3d4e5f6a7b8c9d key=orders-2026-03-01-partition sk-learn-model-selection-v2",
            "password = form.read(field); authorization = Request.currentAuthorization --token /run/token",
            r"deploy -debugToken C:\sdk\10\debug.bar --key-file ./2.pem",
            "login --password-stdin, password=$DB_PASSWORD http://[::1]:80/a@b",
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
    let own = json!({"text": "x", "attrs": {"db": {"Password": "a", "tokens": 7}, "cookie": ["a=b"], "env": [{"name": "DB_PASS", "value": "a"}], "pwd": "/srv", "urls": ["ftp://a:b@c"], "card": 4111111111111111_u64}});
    let stream = format!(
        "{own}\n{}\nloading -----BEGIN PRIVATE KEY-----\nMIIB\n1234+/==\n-----END PRIVATE KEY-----\nnext\n",
        json!({"type": "deja.feedback", "note": "set password=b"})
    );
    let records =
        Decoder::new("test", Trust::Trusted, &Formats::default()).read_all(stream.as_bytes());
    let mut inputs: Vec<Input> = records.into_iter().map(|record| record.input.unwrap()).collect();
    Masker::new(&[Sensitive::Secrets]).mask_inputs(&mut inputs);
    assert_eq!(
        json!(inputs[0].attrs),
        json!({"db": {"Password": MASK, "tokens": 7}, "cookie": MASK, "env": [{"name": "DB_PASS", "value": MASK}], "pwd": "/srv", "urls": ["ftp://a:[masked]@c"], "card": MASK})
    );
    assert!(
        matches!(&inputs[1].intent, Intent::Feedback(feedback) if feedback.note.as_deref() == Some("set password=[masked]"))
    );
    assert_eq!((&*inputs[2].text, &*inputs[3].text), ("loading [masked]", "next"));
}
