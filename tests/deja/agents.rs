//! Rules, agents of each kind, their actions, and what goes wrong with them.

use deja::{Agent, AgentError, Answer, Input, Runtime, Settings, Situation};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Broker, Daemon, Receiver, Reply, deja, eventually, filler, replay};

fn agent_at(receiver: &Receiver, more: &str) -> String {
    format!(
        "[act]\nagent = 'a'\nwarm_up = '0s'\n{more}\n[agents.a]\nurl = '{}'\nactions = ['echo']\nattempts = 1\n{ECHO}",
        receiver.url
    )
}

const ECHO: &str = "[actions.echo]\ncommand = ['printf', '%s|', '{{ args.word }}', '{{ input.headline }}']\narguments = { word = 'what to say' }";

/// The best of the memories that the agent left.
async fn best(daemon: &Daemon, text: &str) -> Value {
    let query = json!({"text": text, "filter": {"source": "deja/a"}});
    eventually(text, async || daemon.post("/v1/recall", &query).await["recalled"].get(0).cloned())
        .await
}

#[tokio::test]
async fn a_commands_result_comes_back_linked_and_its_arguments_stay_text() {
    let agent = Receiver::start(|_, earlier| match earlier {
        0 => Reply::Json(
            json!({"actions": [{"name": "echo", "args": {"word": "$(id); `id`"}}], "remember": ["The spare key is in the drawer."]}),
        ),
        1 => Reply::Json(json!({"actions": [{"name": "echo", "args": {"word": "--force"}}]})),
        _ => Reply::Text(""),
    });
    let (folder, agent) = (TempDir::new().unwrap(), agent.await);
    let daemon = Daemon::configured(folder.path(), &agent_at(&agent, ""), "").await;
    let alert = daemon.event(json!({"text": "a b; {{ 1 + 1 }}"})).await;
    let asked = agent.bodies(3).await;
    assert_eq!(
        (&asked[0]["working_memory"][0]["memory"], &asked[0]["actions"][0]["name"]),
        (&alert["memory"], &json!("echo"))
    );
    assert_eq!(asked[1]["result"]["output"], "$(id); `id`|a b; {{ 1 + 1 }}|");
    assert!(
        asked[2]["result"]["ok"] == false
            && asked[2]["result"]["output"].as_str().unwrap().contains("read as an option")
    );
    let links = &daemon.get(&format!("/v1/memories/{}", alert["memory"].as_str().unwrap())).await.1
        ["links"];
    assert!(
        links
            .as_array()
            .unwrap()
            .iter()
            .any(|link| link["memory"] == asked[1]["decision"]["memory"]),
        "{links}"
    );
    assert_eq!(best(&daemon, "where is the spare key?").await["kind"], "fact");
}

#[tokio::test]
async fn a_hung_scope_stalls_no_other_and_a_bad_answer_gets_the_default_action() {
    let agent =
        Receiver::start(|situation, _| match situation["input"]["scope"].as_str().unwrap() {
            "hangs" => Reply::Never,
            "babbles" => Reply::Text("<html>"),
            "oversteps" => Reply::Json(json!({"actions": [{"name": "hook"}]})),
            "crashes" => Reply::Status(500),
            _ => Reply::Text("{}"),
        });
    let (folder, agent, hook) = (TempDir::new().unwrap(), agent.await, Receiver::accepting().await);
    let settings = agent_at(&agent, "notify = 'hook'")
        + &format!("\n[actions.hook]\nwebhook = '{}'", hook.url);
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    for scope in ["hangs", "copes", "babbles", "oversteps", "crashes"] {
        daemon.event(json!({"text": "Disk full", "scope": scope})).await;
    }
    let mut told: Vec<_> = hook
        .bodies(3)
        .await
        .iter()
        .map(|body| body["scope"].as_str().unwrap().to_owned())
        .collect();
    told.sort();
    assert_eq!(told, ["babbles", "crashes", "oversteps"]);
    let problems = json!(daemon.activity("dead_letters", 3).await).to_string();
    assert!(
        ["malformed", "<html>", "is not among agents.a.actions", "500"]
            .iter()
            .all(|part| problems.contains(part)),
        "{problems}"
    );
}

#[tokio::test]
async fn an_agent_or_rule_that_keeps_triggering_itself_is_stopped_and_reported() {
    let agent =
        Receiver::start(|_, _| Reply::Json(json!({"timer": {"after": "0s", "text": "again"}})))
            .await;
    let folder = TempDir::new().unwrap();
    let rules = "[[rule]]\nname = 'echoer'\nwhen = 'scope == \"loop\" && kind == \"\"'\ndo = ['echo']\nargs = { word = 'x' }";
    let daemon = Daemon::configured(
        folder.path(),
        &agent_at(&agent, "max_steps = 4\nrunaway_limit = 9"),
        rules,
    )
    .await;
    daemon.event(json!({"text": "Disk full"})).await;
    assert!(
        daemon.activity("dead_letters", 1).await[0]["problem"]
            .as_str()
            .unwrap()
            .contains("kept triggering itself")
    );
    assert_eq!(agent.bodies(0).await.len(), 4);

    // A loop that goes through the outside world shows only in its rate.
    let decisions =
        daemon.post("/v1/events", json!(vec![json!({"text": "ping", "scope": "loop"}); 30])).await;
    assert_eq!(
        decisions["decisions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|decision| decision["effects"] == json!(["do echo"]))
            .count(),
        9
    );
    assert_eq!(daemon.activity("dead_letters", 2).await[1]["target"], "echoer");
}

#[tokio::test]
async fn a_goal_ends_as_a_failed_episode_when_its_steps_time_or_tokens_run_out() {
    for (limit, answer, reason) in [
        (
            "max_steps = 2",
            json!({"goal": "Fix it", "timer": {"after": "0s", "text": "again"}}),
            "it ran out of steps",
        ),
        (
            "max_time = '300ms'",
            json!({"goal": "Fix it", "timer": {"after": "1h", "text": "later"}}),
            "it ran out of time",
        ),
        ("", json!({"goal": "Fix it"}), "its agent left it"),
        (
            "max_tokens = 150",
            json!({"goal": "Fix it", "tokens": 100, "timer": {"after": "0s", "text": "again"}}),
            "it ran out of tokens",
        ),
    ] {
        let (folder, agent) = (
            TempDir::new().unwrap(),
            Receiver::start(move |_, _| Reply::Json(answer.clone())).await,
        );
        let daemon = Daemon::configured(folder.path(), &agent_at(&agent, limit), "").await;
        daemon.event(json!({"text": "Disk full"})).await;
        let episode = best(&daemon, &format!("failed, {reason}")).await;
        assert!(
            episode["text"].as_str().unwrap().starts_with(&format!("Failed: {reason}")),
            "{episode}"
        );
        assert!(
            daemon.activity("goals", 0).await.is_empty()
                && daemon.activity("timers", 0).await.is_empty()
        );
    }
}

#[tokio::test]
async fn approvals_and_timers_survive_sigkill() {
    let agent = Receiver::start(|_, earlier| match earlier {
        0 => Reply::Json(
            json!({"actions": [{"name": "echo", "args": {"word": "yes"}}, {"name": "echo", "args": {"word": "no"}}], "timer": {"after": "3s", "text": "Wake up"}}),
        ),
        _ => Reply::Text(""),
    });
    let (folder, agent) = (TempDir::new().unwrap(), agent.await);
    let start = async || {
        Daemon::configured(folder.path(), &(agent_at(&agent, "") + "\napproval = true"), "").await
    };
    let daemon = start().await;
    daemon.event(json!({"text": "Disk full"})).await;
    let waiting = daemon.activity("approvals", 2).await;
    drop(daemon);

    let daemon = start().await;
    assert_eq!(agent.bodies(2).await[1]["input"]["headline"], "Wake up");
    assert_eq!(daemon.activity("approvals", 2).await, waiting);
    daemon.post(&format!("/v1/approvals/{}", waiting[1]["id"]), json!({"approve": false})).await;
    assert_eq!(agent.bodies(3).await[2]["result"]["output"], "a person rejected it");
    let approve =
        || deja(&["approve", &waiting[0]["id"].to_string(), "--url", &daemon.url], b"").code;
    assert_eq!((approve(), approve()), (0, 1));
    assert_eq!(agent.bodies(4).await[3]["result"]["output"], "yes|Disk full|");
}

#[tokio::test]
async fn a_rule_acts_once_for_one_event_and_refuses_a_command_with_a_missing_value() {
    let folder = TempDir::new().unwrap();
    let settings =
        format!("{ECHO}\n[actions.wipe]\ncommand = ['echo', '/srv/{{{{ input.attrs.dir }}}}']");
    let rules =
        "[[rule]]\nwhen = 'subject == \"web\"'\ndo = ['echo', 'wipe']\nargs = { word = 'x' }";
    let daemon = Daemon::configured(folder.path(), &settings, rules).await;
    daemon.event(json!({"text": "Disk full", "subject": "web"})).await;
    assert!(
        daemon.activity("dead_letters", 1).await[0]["problem"]
            .as_str()
            .unwrap()
            .contains("undefined")
    );
    eventually("both results are in", async || {
        (daemon.status().await["inputs"] == 3).then_some(())
    })
    .await;
    assert_eq!(
        (
            daemon.get("/v1/activity").await.1["outbox"].take(),
            daemon.status().await["inputs"].take()
        ),
        (json!(0), json!(3))
    );
}

#[tokio::test]
async fn repeats_share_one_goal_which_hides_nothing_critical_and_goes_with_its_memory() {
    let answer = json!({"goal": "Fix it", "actions": [{"name": "echo", "args": {"word": "now"}}]});
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let agent = Receiver::start(move |_, _| Reply::Json(answer.clone())).await;
    let settings = agent_at(&agent, "notify = 'hook'")
        + &format!("\napproval = true\n[actions.hook]\nwebhook = '{}'", hook.url);
    let daemon =
        Daemon::configured(folder.path(), &settings, "[[rule]]\nwhen = 'true'\nask = 'a'").await;
    daemon
        .post(
            "/v1/events",
            json!(vec![json!({"text": "Disk full", "attrs": {"severity": "critical"}}); 5]),
        )
        .await;
    let told = hook.bodies(2).await;
    assert!(
        told[0]["headline"] == "Disk full"
            && told[1]["headline"]
                .as_str()
                .unwrap()
                .contains("asked by the agent a; for the goal Fix it"),
        "{told:?}"
    );
    assert_eq!((daemon.activity("goals", 1).await.len(), agent.bodies(0).await.len()), (1, 1));
    daemon.send(reqwest::Method::DELETE, "/v1/memories/m1", "").await;
    assert!(!daemon.get("/v1/activity").await.1.to_string().contains("Disk full"));
}

#[tokio::test]
async fn a_schedule_wakes_its_agent_again_and_again() {
    let (folder, agent) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let _daemon = Daemon::configured(
        folder.path(),
        &(agent_at(&agent, "") + "\n[schedules.rounds]\nevery = '1s'"),
        "",
    )
    .await;
    let asked = agent.bodies(2).await;
    assert_eq!(
        (&asked[1]["input"]["type"], &asked[1]["decision"]["count"]),
        (&json!("deja.schedule"), &json!(2))
    );
}

#[tokio::test]
async fn sighup_reads_the_rules_again_and_a_bad_file_keeps_the_old_ones() {
    let folder = TempDir::new().unwrap();
    let rule =
        |action: &str| format!("[[rule]]\nwhen = 'attrs.team == \"web\"'\naction = '{action}'\n");
    let mut daemon = Daemon::configured(folder.path(), "", &rule("note")).await;
    let action = async |daemon: &Daemon| {
        daemon.event(json!({"text": "Disk full", "attrs": {"team": "web"}})).await["action"].take()
    };
    assert_eq!(action(&daemon).await, "note");
    for (text, logged) in [
        (rule("escalate"), "read the rules again"),
        (rule("note") + "[[rule]]\nwhen = 'teem == 1'", "rules.toml:5: unknown name \"teem\""),
    ] {
        std::fs::write(folder.path().join("rules.toml"), text).unwrap();
        daemon.signal("HUP");
        daemon.wait_for_log(logged).await;
        assert_eq!(action(&daemon).await, "escalate");
    }
}

#[test]
fn a_replay_shows_what_would_have_been_done_and_does_none_of_it() {
    let folder = TempDir::new().unwrap();
    let [rules, mark] =
        ["rules.toml", "mark"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&rules, "[[rule]]\nwhen = 'count == 2'\ndo = ['touch']").unwrap();
    let settings =
        [format!("--set=act.rules={rules}"), format!("--set=actions.touch.command=touch,{mark}")];
    let decisions = replay(
        &[&settings[0], &settings[1]],
        &[json!({"text": "tick 1"}), json!({"text": "tick 2"})],
    );
    assert_eq!(
        (&decisions[0]["effects"], &decisions[1]["effects"]),
        (&Value::Null, &json!(["do touch"]))
    );
    assert!(!std::path::Path::new(&mark).exists());
    assert_eq!(
        replay(
            &[concat!("--set=act.rules=", env!("CARGO_MANIFEST_DIR"), "/config/rules.toml")],
            &[json!({"text": "x", "scope": "staging"})]
        )[0]["action"],
        "note"
    );
}

#[tokio::test]
async fn an_agent_answers_over_nats_and_publishes_there() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let client = broker.client().await;
    let (mut questions, mut published) = (
        client.subscribe("agents.a").await.unwrap(),
        client.subscribe("ops.restart").await.unwrap(),
    );
    client.flush().await.unwrap();
    let settings = format!(
        "nats.url = '{}'\nact.agent = 'a'\n[agents.a]\nsubject = 'agents.a'\nactions = ['restart']\n\
         [actions.restart]\npublish = 'ops.restart'\ntemplate = '{{\"why\": {{{{ input.headline }}}}}}'",
        broker.url
    );
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    daemon.event(json!({"text": "It said \"no\""})).await;
    client
        .publish(
            questions.next().await.unwrap().reply.unwrap(),
            r#"{"actions":[{"name":"restart"}]}"#.into(),
        )
        .await
        .unwrap();
    let json =
        |message: async_nats::Message| serde_json::from_slice::<Value>(&message.payload).unwrap();
    assert_eq!(json(published.next().await.unwrap()), json!({"why": "It said \"no\""}));
    assert_eq!(json(questions.next().await.unwrap())["result"]["ok"], true);
}

#[tokio::test]
async fn a_model_is_offered_the_allowed_actions_as_tools_and_works_through_a_goal() {
    let model = Receiver::start(|_, earlier| {
        let (name, arguments) = if earlier == 0 {
            ("echo", json!({"word": "hello"}))
        } else {
            ("finish", json!({"solved": true, "summary": "said hello", "used": []}))
        };
        Reply::Json(
            json!({"choices": [{"message": {"tool_calls": [{"function": {"name": name, "arguments": arguments.to_string()}}]}}], "usage": {"total_tokens": 9}}),
        )
    });
    let (folder, model) = (TempDir::new().unwrap(), model.await);
    let settings = agent_at(&model, "").replace("url =", "endpoint =")
        + "\n[actions.forbidden]\ncommand = ['true']";
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    daemon.event(json!({"text": "Disk full"})).await;
    let asked = model.bodies(2).await;
    let tools: Vec<_> = asked[0]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"]["name"].as_str().unwrap())
        .collect();
    assert_eq!(tools, ["echo", "finish", "remember", "wait"]);
    assert!(
        asked[1]["messages"][1]["content"]
            .as_str()
            .unwrap()
            .contains("1. echo {\"word\":\"hello\"} succeeded"),
        "{}",
        asked[1]
    );
    eventually("the goal is reached", async || {
        (daemon.metric("deja_goals_total{outcome=\"done\"}").await == 1.0).then_some(())
    })
    .await;
}

struct Moody;

impl Agent for Moody {
    async fn act(&self, situation: Situation) -> Result<Answer, AgentError> {
        assert!(situation.input.scope != "cursed", "a planted panic");
        let mut answer = Answer::default();
        answer.used.extend(situation.decision.recalled.first().map(|memory| memory.memory));
        Ok(answer)
    }
}

#[tokio::test]
async fn an_embedded_agents_panic_is_a_dead_letter_and_what_it_uses_is_credited() {
    let mut settings = Settings::default();
    settings.set("embedder.offline", "true").unwrap();
    let runtime = Runtime::builder(settings).throwaway().agent("moody", Moody).start().unwrap();
    let (deja, mut cursed) = (runtime.service(), Input::event(filler(0)));
    cursed.scope = "cursed".into();
    deja.observe_all(vec![
        cursed,
        Input::fact("A full disk is cured by rotating the logs").with_id("advice"),
        Input::event("The disk is full"),
    ])
    .await
    .unwrap();
    let letter = eventually("the panic is recorded", async || {
        deja.activity().await.unwrap().dead_letters.pop()
    })
    .await;
    assert!(letter.problem.contains("a planted panic"), "{letter:?}");
    let change = eventually("the use is credited", async || {
        deja.why("advice".into()).await.unwrap().history.pop()
    })
    .await
    .change;
    assert_eq!(change, deja_model::Change::Used);
    runtime.stop().await.unwrap();
}

#[tokio::test]
async fn a_rule_that_pins_goes_on_acting_when_the_pins_are_full() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let settings = format!("brain.working_memory = 4\n[actions.hook]\nwebhook = '{}'", hook.url);
    let rules = "[[rule]]\nwhen = 'subject == \"web\"'\npin = true\ndo = ['hook']";
    let daemon = Daemon::configured(folder.path(), &settings, rules).await;
    for number in 0..5 {
        daemon.event(json!({"text": filler(number), "subject": "web"})).await;
    }
    assert_eq!(hook.bodies(5).await.len(), 5);
    assert!(daemon.activity("dead_letters", 0).await.is_empty());
}
