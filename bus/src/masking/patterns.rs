//! What each kind of secret looks like. The first group of a pattern that matches is what is masked.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use super::{Sensitive, values};

pub(super) struct Pattern {
    pub(super) kind: Sensitive,
    pub(super) source: &'static str,
    /// Given the text and what would be masked in it, checks what a pattern cannot say.
    pub(super) confirms: fn(&[u8], Range<usize>) -> bool,
}

const fn secret(source: &'static str) -> Pattern {
    checked(source, |_, _| true)
}

const fn checked(source: &'static str, confirms: fn(&[u8], Range<usize>) -> bool) -> Pattern {
    Pattern { kind: Sensitive::Secrets, source, confirms }
}

/// The ends of names after which any value is a secret.
macro_rules! password {
    () => {
        r"(?:pass(?:w(?:or)?d(?:[_.-]?confirm(?:ation)?)?|phrase|code)|pwd|[_.-](?:pass|pw|psk)|(?-i:[a-z]Pass)|(?:require|store|key)pass|masterauth|secret(?:[_.-]?(?:access[_.-]?)?key(?:_base)?)?)"
    };
}

/// The ends of names after which a value is a secret unless it reads as a word or a number.
macro_rules! token {
    () => {
        r"(?:token|authorization|(?:api|access|account|app|auth|client|consumer|encryption|license|master|private|shared|signing|subscription)[_. -]?key(?:-data)?|credentials?|(?:j|php)sess(?:ion)?id|[?&]sig(?:nature)?|-signature)"
    };
}

/// The ends of names that hold other things too, so that only a random value counts.
macro_rules! key {
    () => {
        r"(?:key|auth|\bpass|session[_.-]?id)"
    };
}

/// The prefixes with which issuers mark their keys, so that a leak can be found.
macro_rules! issuers {
    () => {
        concat!(
            // Models' APIs.
            r"sk-|gsk_|pplx-|xai-|r8_|nvapi-|api_org_|ABSK|bedrock-api-key-|",
            // Code hosts, registries and build services.
            r"gl(?:pat|dt|rt|ptt|cbt|ft|oas|imt|soat|agent|ffct)-|GR1348941|ATATT3|ATBB|pypi-|rubygems_|CLOJARS_|dckr_pat_|AKCp|cmVmd|sq[upa]_|sgp_|bkua_|CCIPAT_|PMAK-|pul-|pnu_|ico-|rdme_|pat\.|API-|",
            // Clouds, databases and vaults.
            r"ya29\.|GOCSPX-|LTAI|do[opr]_v1_|fo1_|HRKU-|dapi|pscale_(?:tkn|pw|oauth)_|sbp_|sb_secret_|hv[sbr]\.|dp\.(?:pt|st|sa|ct)\.|ops_eyJ|tskey-|sha256~|fm[12][ar]?_|v1\.0-|tk-us-|p8e-|",
            // Monitoring.
            r"glc_|glsa_|eyJrIjoi|sntry[su]_|NR(?:AK|JS|II)-|dt0c01\.|",
            // Chat, mail, trackers and payments.
            r"xox[a-z][.-]|xapp-|SG\.|xkeysib-|lin_api_|ntn_|figd_|shp(?:at|ca|pa|ss)_|whsec_|sq0(?:atp|csp)-|EAA[AMC]|EZ[AT]K|FLWSECK|fio-u-|(?:duffel|shippo)_(?:live|test)_",
        )
    };
}

/// Between a name and its value in settings, JSON, YAML, code and query strings.
macro_rules! assigned {
    () => {
        r#"(?:\\*["']\]?|\])?[ \t]*(?:=>|:=|[:=]|%3d)[ \t]*"#
    };
}

/// A value in quotes, which are escaped where JSON stands inside JSON.
macro_rules! quoted {
    () => {
        r#"[bun@]?"((?:[^"\\\n]|\\.)+)"|\\+"([^"\\\n]+)\\+"|[bun]?'((?:[^'\n]|'')+)'|`([^`\n]+)`"#
    };
}

/// One word of a command line.
macro_rules! argument {
    () => {
        concat!("(?:", quoted!(), r#"|([^\s"'-][^\s"']*))"#)
    };
}

/// The names of attributes whose whole value is a secret.
pub(super) const SECRET_KEY: &str = concat!(
    "(?i)(?:",
    password!(),
    r"|(?:api|access|private|signing|encryption)[_.-]?key|(?:^|[_.-]|access|auth|api|id|refresh|session)token|authorization|cookies?)$"
);

/// The names of attributes whose value is a secret if it is random.
pub(super) const LIKELY_KEY: &str = concat!("(?i)(?:", token!(), "|", key!(), ")$");

#[rustfmt::skip]
pub(super) const PATTERNS: &[Pattern] = &[
    // Secrets that are known by their form.
    secret(r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$))"),
    secret(r"Private-Lines: \d+\s+([\w+/=\s]+)Private-MAC"),
    secret(r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)"),
    secret(r"(\$(?:2[abxy]|[156y]|apr1|argon2(?:id|i|d)|scrypt)\$[\w./+=,$]{20,})"),
    secret(r"\b((?:AKIA|ASIA|ABIA|ACCA)[0-9A-Z]{16}|AIza[\w-]{35}|(?:gh[pousr]|npm|hf|deja)_[A-Za-z0-9]{30,}|github_pat_\w{30,}|[sr]k_(?:live|test|prod)_\w{10,}|AGE-SECRET-KEY-1\w{50,})"),
    checked(concat!(r"\b((?:", issuers!(), r")[\w+/=.-]{19,}[\w=])"), values::is_issued),
    secret(r"\b(SK[0-9a-fA-F]{32}|A3-[A-Z0-9-]{36,37}|pat\w{14}\.[0-9a-f]{64}|sm_[aps]at_\w{16}|key-[0-9a-f]{32}|S[UAO][A-Z2-7]{56})\b"),
    // No count stands before a mark: it would be kept for every word, and slow the scan of all text.
    checked(r"(\d+:AA[\w-]{33}|\w+\dQ~[\w~.-]{31,34}|\w+\.atlasv1\.[\w=-]{60,}|\w+_mmk\b|[0-9a-f]+-us\d\d?\b)", values::is_random),
    secret(r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks/catch)/([\w/@+-]{20,})"),

    // In addresses.
    checked(r#"://[^\s:/"'?#]*:([^\s/"']+|[^\s@"']+)@"#, values::is_not_a_port),
    checked(r"://([\w-]{20,})@", values::is_random),
    secret(r#"\w:([^\s:"']+)@(?:tcp|unix)\(|(?:jdbc:oracle:\w+:|\bsqlplus +)\w+/([^\s@]+)@"#),

    // In headers.
    checked(concat!(r"(?i)authorization", assigned!(), r#"\[?\\*["']?(?:bearer|basic|token|bot|apikey|negotiate|ntlm|splunk|ssws) +([\w.~+/=:-]{4,})"#), values::is_value),
    checked(r"(?i)\bbearer +([\w.~+/=-]{8,})", values::is_token),
    checked(concat!(r"(?i)set-cookie", assigned!(), r#"\[?\\*["']?[\w.-]+=([^\s;"'\\]+)"#), values::is_value),
    checked(concat!(r"(?i)(?:(?:^|[^-]|--)cookies?(?:", assigned!(), r#"| +)|\bcurl\b[^\n|]* -b +)\[?\\*["']?[\w.-]+=([^\s;"'\\]+(?:; ?[\w.-]+=[^\s;"'\\]*)*)"#), values::is_value),

    // After a name: a block of YAML, a list, `Some("…")`, a quote that was cut off, and a value on the next line.
    checked(concat!("(?i)(?:", password!(), "|", token!(), r")[\x22']?: +[|>][\d+-]* *\r?\n[ \t]+(\S[^\r\n]*(?:\r?\n[ \t]+[^:\r\n]+(?Rm:$))*)"), values::is_value),
    checked(concat!("(?i)", password!(), assigned!(), r#"(\[(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\[\]{"'])+\]|\([^\s()]+\)|\{[^\s{}:]+\})(?:[\s"',;.&)}\]\\]|$)"#), values::is_value),
    checked(concat!("(?i)", password!(), assigned!(), r"((?:(?:(?-i:[A-Z])[\w:]*|some|secret)?[(\[] ?)+(?:", quoted!(), r")[)\]]?)"), values::is_value),
    checked(concat!("(?i)", password!(), assigned!(), r#"\[?\\*(?:"([^\s"',;)}\]][^"\r\n]*)|'([^\s"',;)}\]][^'\r\n]*))(?Rm:$)"#), values::is_value),
    checked(concat!("(?i)", password!(), r#"" *: *\r?\n\s*(?:"#, quoted!(), ")"), values::is_value),

    // After a name, on its line.
    checked(concat!("(?i)", password!(), assigned!(), "(?:", quoted!(), ")"), values::is_value),
    checked(concat!("(?i)", password!(), r#"(?:=|%3d)(\{[^{}\n]+\}|[^\s"'&;>][^\s"'&;]*)"#), values::is_value),
    checked(concat!("(?i)", password!(), assigned!(), r#"([>{\[(]*[^\s"'`\\:=>{\[(](?:[^\s"']*[^\s"',;)}\]\\])?)"#), values::is_not_prose),
    checked(concat!(r"(?i)\bpass(?:", assigned!(), "(?:", quoted!(), r#")|=([^\s"'&;>][^\s"'&;]*))"#), values::is_not_a_count),
    checked(r#"(?i)(?:passw(?:or)?d|passphrase|secret) (?:is|was|to):? ["']?([^\s"',;]{6,})"#, values::has_digit),
    checked(concat!("(?i)", token!(), "(?:", assigned!(), r#"| is )\\*["'`]?([\w.~+/=%:-]{7,}[\w=])"#), values::is_token),
    checked(concat!("(?i)", key!(), assigned!(), r#"\\*["'`]?([\w.~+/=%-]{15,}[\w=])"#), values::is_random_key),
    checked(concat!(r"(?i)<[\w:.-]*(?:", password!(), "|", token!(), r"|\bpass)(?: [^<>]*)?>(?:<!\[CDATA\[(.+?)\]\]>|([^<\n]+))</"), values::is_value),
    checked(concat!(r#"(?i)(?:name|key)\\*["']?[ :=>]+\\*["']?[\w.-]*(?:"#, password!(), "|", token!(), r#")\\*["']?(?:</\w+>)?[\s,]*(?:<|\\*")?value\\*"?[ :=>]+(?:"#, quoted!(), r#"|([^\s<"']+))"#), values::is_value),

    // In SQL, and in calls such as `setPassword("…")`.
    checked(concat!(r"(?i)(?:password(?: +e?| *\( *| +for +\S+ *= *)|\bidentified +(?:with +\S+ +)?(?:by|as) +)(?:", quoted!(), ")"), values::is_value),
    checked(r#"\bIDENTIFIED BY ([^\s"';]+)|\blogin \S+ password (\S+)|\b(?:requirepass|masterauth) +([^\s"']+)"#, values::is_value),

    // On command lines. A short flag means a password only to some programs, or after a user's name.
    checked(concat!(r"(?i)(?:^|\s)--?[\w-]*(?:", password!(), "|", token!(), r"|\bpass) +", argument!()), values::is_not_a_path),
    checked(r#"(?:^|\s)(?:-[uU] ?|--(?:proxy-)?user[ =]|--auth[ =])["']?[\w.@\\-]*:([^\s"']+)"#, values::is_not_a_group),
    checked(concat!(r"\b(?:mysql|mariadb)\w*(?: [^\n|;&]*?)? -p", argument!()), values::is_value),
    checked(concat!(r"(?:\b(?:sshpass|mongo\w*|login)|\s(?:-[uU]|--user(?:name)?)[ =]?[A-Za-z]\S*)(?: [^\n|;&]*?)?? -[pP] ?", argument!()), values::is_not_a_mapping),
    checked(concat!(r"\b(?:(?:redis|valkey)-cli(?: [^\n|;&]*?)? -a|ldap[a-z]+(?: [^\n|;&]*?)? -w|(?:sqlcmd|bcp|ipmitool)(?: [^\n|;&]*?)? -P) ?", argument!()), values::is_value),

    checked(r"\b([2-6]\d{3}[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|3[47]\d\d[ -]?\d{6}[ -]?\d{5})\b", is_card),
    Pattern {
        kind: Sensitive::Email,
        source: r"([\w.+%-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,})\b",
        confirms: |_, _| true,
    },
    Pattern {
        kind: Sensitive::Phone,
        source: r"(\+[1-9](?:[ .-]?\(?\d\)?){8,14}|(?:\([2-9]\d\d\) ?|\b[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4})\b",
        confirms: stands_alone,
    },
    Pattern {
        kind: Sensitive::Ip,
        source: r"\b(\d{1,3}(?:\.\d{1,3}){3})\b",
        confirms: |text, span| {
            parses::<Ipv4Addr>(&text[span.clone()]) && !continues_number(text, span)
        },
    },
    Pattern {
        kind: Sensitive::Ip,
        source: r"\b([0-9a-fA-F]{4}(?::[0-9a-fA-F]{0,4}){2,7})\b",
        confirms: |text, span| parses::<Ipv6Addr>(&text[span]),
    },
];

fn parses<T: std::str::FromStr>(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| text.parse::<T>().is_ok())
}

/// Whether a dot and a digit go on from either end, as in a version or a fraction.
fn continues_number(text: &[u8], span: Range<usize>) -> bool {
    matches!(text[..span.start], [.., b'0'..=b'9', b'.'])
        || matches!(text[span.end..], [b'.', b'0'..=b'9', ..])
}

/// Not a part of a longer number or of an id.
fn stands_alone(text: &[u8], span: Range<usize>) -> bool {
    let is_joined = matches!(text[..span.start], [.., b'-' | b'0'..=b'9'])
        || matches!(text[span.end..], [b'-', b'0'..=b'9', ..]);
    !is_joined && !continues_number(text, span)
}

/// It starts as an issuer's numbers do, and has the right check digit.
fn is_card(text: &[u8], span: Range<usize>) -> bool {
    let digits: Vec<u32> =
        text[span.clone()].iter().filter_map(|&byte| char::from(byte).to_digit(10)).collect();
    let is_issued = matches!(digits[..4].iter().fold(0, |number, digit| 10 * number + digit), 2221..=2720 | 3400..=3799 | 4000..=5599 | 6011 | 6200..=6599);
    let weighed = digits.iter().rev().enumerate().map(|(place, digit)| {
        if place % 2 == 1 { 2 * digit / 10 + 2 * digit % 10 } else { *digit }
    });
    is_issued && weighed.sum::<u32>().is_multiple_of(10) && stands_alone(text, span)
}
