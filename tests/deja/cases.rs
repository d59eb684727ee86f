//! The labelled streams in `tests/cases`.

use serde_json::Value;

use crate::harness::replay;

fn check(expect: &Value, decision: &Value, all: &[Value]) -> bool {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let memory_of = |id: &Value| &all.iter().find(|other| other["id"] == *id).unwrap()["memory"];
    let recalled: Vec<Value> =
        list(&decision["recalled"]).iter().flat_map(|memory| list(&memory["events"])).collect();
    expect.as_object().unwrap().iter().all(|(claim, value)| match claim.as_str() {
        "top" => list(&decision["recalled"][0]["events"]).contains(value),
        "any" => list(value).iter().any(|id| recalled.contains(id)),
        "shown" => list(value).iter().all(|id| recalled.contains(id)),
        "absent" => list(value).iter().all(|id| !recalled.contains(id)),
        "same" => decision["memory"] == *memory_of(value),
        "apart" => decision["memory"] != *memory_of(value),
        "verdict" => list(value).contains(&decision["verdict"]),
        "action" => list(value).contains(&decision["action"]),
        // A fix may be withheld, but never be wrong.
        "fix" => [value, &Value::Null].contains(&&decision["fix"]["text"]),
        other => panic!("unknown label {other}"),
    })
}

#[test]
fn no_reported_pitfall_happens_here() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let mut checked = 0;
    for path in
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "jsonl")
    {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut inputs: Vec<Value> =
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let take_label = |input: &mut Value| {
            Some((input["id"].clone(), input.as_object_mut()?.remove("expect")?))
        };
        let labels: Vec<_> = inputs.iter_mut().filter_map(take_label).collect();
        let decisions = replay(&[], &inputs);
        for (id, expect) in labels {
            let decision = decisions.iter().find(|decision| decision["id"] == id).unwrap();
            assert!(
                check(&expect, decision, &decisions),
                "{}: {expect} of {decision}",
                path.display()
            );
            checked += 1;
        }
    }
    assert!(checked >= 50, "only {checked} labels were found");
}
