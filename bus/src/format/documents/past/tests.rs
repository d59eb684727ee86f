use deja_model::DateOrder;
use serde_json::json;

use super::{NotPast, PastProblem, read_past, remedy};

fn problems(name: &str, text: &str) -> Vec<PastProblem> {
    let read = read_past(name, text.as_bytes(), DateOrder::Unknown).unwrap();
    read.into_iter().map(|(_, problem)| problem.unwrap()).collect()
}

/// Each problem is expected as `id|headline|fix`.
#[track_caller]
fn check(name: &str, text: impl ToString, expected: &[&str]) {
    let shown =
        problems(name, &text.to_string()).into_iter().map(|PastProblem { events, fix, .. }| {
            let id = events[0].id.as_deref().unwrap();
            format!("{id}|{}|{}", events[0].headline(), fix.unwrap_or_default())
        });
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}

#[test]
fn a_jira_csv_gives_the_closing_comment_of_each_ticket_that_was_fixed() {
    let export = "Summary,Issue key,Status,Resolution,Created,Comment,Comment\n\
        Lag,OPS-1,Done,Fixed,14/Aug/26 2:14 AM,14/Aug/26 2:58 AM;tom;Scaled to 12; it drained,\"14/Aug/26 3:00 AM;ann;Thanks, works now!\"\n\
        Slow,OPS-2,Done,Known Error,14/Aug/26 2:14 AM,14/Aug/26 2:58 AM;tom;Done,\n\
        Down,OPS-3,In Progress,,14/Aug/26 2:14 AM,14/Aug/26 2:58 AM;tom;Trying a restart,\n\
        Lag too,OPS-4,Done,Duplicate,14/Aug/26 2:14 AM,14/Aug/26 2:58 AM;tom;Tom has the details,\n";
    let expected =
        ["OPS-1|Lag|Scaled to 12; it drained", "OPS-2|Slow|", "OPS-3|Down|", "OPS-4|Lag too|"];
    check("jira.csv", export, &expected);
}

#[test]
fn a_jira_answer_is_read_with_its_rich_text_and_its_own_statuses() {
    let rich = |text: &str| json!({"type": "doc", "content": [{"type": "paragraph", "content": [{"type": "text", "text": text}]}]});
    let answer = json!({"total": 1, "issues": [{"id": "10101", "key": "OPS-1", "fields": {
        "summary": "Relay down", "description": rich("x509: expired"),
        "created": "2026-08-14T02:14:00.000+0200", "priority": {"name": "High"},
        "status": {"name": "Shipped", "statusCategory": {"key": "done"}},
        "resolution": {"name": "Done"}, "components": [{"name": "mail"}],
        "comment": {"comments": [{"body": rich("Renewed it")}]},
    }}]});
    check("jira.json", &answer, &["OPS-1|Relay down|Renewed it"]);
    let event = &problems("jira.json", &answer.to_string())[0].events[0];
    assert_eq!((&*event.text, &*event.subject), ("x509: expired", "mail"));
    assert_eq!(event.time, "2026-08-14T00:14:00Z".parse().ok());
}

#[test]
fn servicenow_gives_its_close_notes_or_else_its_newest_work_note() {
    let journal = "2026-07-01 04:00:00 - Ann Lee (Work notes)\nRaised the limit\n\n\
        2026-07-01 03:20:00 - Tom (Work notes)\nPaged the network team\n\n";
    let answer = json!({"result": [
        {"number": "INC1", "short_description": "DNS", "state": "7", "close_notes": "Restarted CoreDNS",
         "close_code": "Solved (Permanently)", "cmdb_ci": {"link": "https://a.example", "value": "9f"}},
        {"number": {"display_value": "INC2", "value": "INC2"}, "short_description": "OOM",
         "state": {"display_value": "Resolved", "value": "6"}, "close_notes": "Fixed", "work_notes": journal},
        {"number": "INC3", "short_description": "VPN", "state": "2", "close_notes": "Rebooted it"},
    ]});
    let expected = ["INC1|DNS|Restarted CoreDNS", "INC2|OOM|Raised the limit", "INC3|VPN|"];
    check("incident.json", answer, &expected);
}

#[test]
fn github_issues_are_named_by_repository_and_bots_and_pull_requests_are_left_out() {
    let by = |login: &str, body: &str| json!({"author": {"login": login}, "body": body});
    let pages = [
        json!([{"number": 7, "title": "Crash", "state": "CLOSED", "url": "https://github.com/acme/shop/issues/7",
            "comments": [by("ann", "Pinned libfoo to 2.1"), by("lock[bot]", "Locking the thread")]}]),
        json!([{"number": 8, "title": "Idea", "state": "CLOSED", "stateReason": "NOT_PLANNED",
            "comments": [by("ann", "Out of scope")]},
            {"number": 9, "title": "Hang", "state": "closed", "comments": 4},
            {"number": 10, "title": "Bump", "state": "closed", "pull_request": {}}]),
    ];
    let expected = ["acme/shop#7|Crash|Pinned libfoo to 2.1", "8|Idea|", "9|Hang|"];
    check("issues.json", format!("{}{}", pages[0], pages[1]), &expected);
}

#[test]
fn zendesk_tickets_count_once_in_their_latest_state_and_the_description_is_no_fix() {
    let ticket = |id: u32, status: &str, comments: &[&str]| {
        let comments: Vec<_> = comments.iter().map(|body| json!({"body": body})).collect();
        json!({"id": id, "subject": "Login", "description": "It loops", "status": status, "comments": comments})
    };
    let lines = [
        ticket(1, "open", &["It loops"]),
        ticket(2, "solved", &["It loops"]),
        ticket(1, "solved", &["It loops", "Cleared the SSO cookie"]),
    ];
    let export = lines.map(|line| line.to_string()).join("\n");
    check("export.json", export, &["2|Login|", "1|Login|Cleared the SSO cookie"]);
}

#[test]
fn pagerduty_gives_its_resolution_note() {
    let notes =
        json!([{"content": "Resolution Note: Rolled back"}, {"content": "Postmortem on Friday"}]);
    let answer = json!({"incidents": [{"id": "PT4K", "incident_number": 12, "summary": "[#12] 5xx",
        "title": "5xx", "status": "resolved", "service": {"summary": "shop"}, "notes": notes}]});
    check("incidents.json", answer, &["PT4K|5xx|Rolled back"]);
    let export = "id,incident_number,description,service_name,created_on\nPT4K,12,5xx,shop,2026-03-01T10:00:00-07:00\n";
    check("incidents.csv", export, &["PT4K|5xx|"]);
}

#[test]
fn only_a_text_that_names_a_remedy_is_a_fix() {
    let bare =
        ["Fixed", "Done.", "N/A", "+1", "Thanks @ann, this is fixed now", "Won't Fix", "TODO"];
    for text in bare.into_iter().chain(["Closing as a duplicate of OPS-3", "Cannot reproduce"]) {
        assert_eq!(remedy::of(text), None, "{text}");
    }
    for text in
        ["Rebooted", "Fixed in #412", "Duplicate rows were deleted from orders", "重启了服务"]
    {
        assert_eq!(remedy::of(text).as_deref(), Some(text));
    }
}

#[test]
fn a_page_gives_its_fix_sections_and_each_message_that_it_quotes() {
    let page = "---\ndate: 2026-08-14\n---\nCheckout down\n===\n## DNS resolution\n\
        Logs said `FATAL: too many clients already`; see `kubectl get pods -n shop`.\n\
        ## Mitigation\n```sh\n# Other\nkill 7\n```\n### Then\nWait.\n## Fix\n<!-- Say how. -->\nTBD\n## Actions\nAlert.";
    check("pm.md", page, &["pm.md|Checkout down|```sh\n# Other\nkill 7\n```\n### Then\nWait."]);
    let events = &problems("pm.md", page)[0].events;
    assert_eq!((events.len(), &*events[1].text), (2, "FATAL: too many clients already"));
    assert_eq!(events[0].time, "2026-08-14".parse().ok());
    assert!(!events[0].text.contains("kill"));
}

#[test]
fn a_page_with_a_fix_under_each_heading_is_several_problems() {
    let page = "# Alerts\n## Disk full\n### How to fix\nPrune images.\n\
        ## Queue stuck\n**Symptom:** no jobs run\n**Fix:** Restart the worker.\n**Owner:** Ann\n";
    let expected = [
        "ops.md#disk-full|Disk full|Prune images.",
        "ops.md#queue-stuck|Queue stuck|Restart the worker.",
    ];
    check("ops.md", page, &expected);
}

#[test]
fn other_files_are_told_from_broken_ones_and_a_bad_row_is_refused_alone() {
    let read = |name, text: &str| read_past(name, text.as_bytes(), DateOrder::Unknown);
    assert!(matches!(read("a.jsonl", r#"{"id":"a","title":"Down"}"#), Err(NotPast::Other(_))));
    assert!(matches!(read("a.log", "Started\nStopped\n"), Err(NotPast::Other(_))));
    assert!(matches!(read("a.json", r#"{"issues":[{"#), Err(NotPast::Broken(_))));
    let rows =
        read("a.csv", "Key,Summary,Created\nA-1,Down,03/04/2026\nA-2,Up,2026-04-03\n").unwrap();
    assert!(matches!(&rows[..], [(2, Err(reason)), (3, Ok(_))] if reason.contains("date_order")));
}

#[test]
fn a_spreadsheets_number_of_days_is_a_time() {
    let ticket = &problems("a.csv", "Key,Summary,Created\nA-1,Down,46204.5\n")[0];
    assert_eq!(ticket.events[0].time, "2026-07-01T12:00:00Z".parse().ok());
}
