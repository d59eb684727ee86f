//! Topics, and the filters that match them.

/// The filters that match a topic double with each level, so only this many are varied.
const VARIED_LEVELS: usize = 6;

pub(super) fn matches(topic: &str, filter: &str) -> bool {
    let shared = filter.strip_prefix("$share/").and_then(|rest| Some(rest.split_once('/')?.1));
    let filter = shared.or(filter.strip_prefix("$queue/")).unwrap_or(filter);
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (wanted, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// The filters by which a message on `topic` may have come. MQTT cannot list a session's.
pub(super) fn filters_of(topic: &str) -> Vec<String> {
    let (mut filters, mut starts) = (Vec::new(), vec![String::new()]);
    for (depth, level) in topic.split('/').enumerate().take(2 * VARIED_LEVELS) {
        filters.extend(starts.iter().map(|start| format!("{start}#")));
        let choices = if depth < VARIED_LEVELS { &[level, "+"][..] } else { &[level] };
        starts = starts
            .iter()
            .flat_map(|start| choices.iter().map(move |choice| format!("{start}{choice}/")))
            .collect();
    }
    filters.extend(
        starts.iter().flat_map(|start| [format!("{start}#"), start[..start.len() - 1].to_owned()]),
    );
    filters.push(topic.to_owned());
    filters.retain(|filter| matches(topic, filter));
    filters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_filter_that_matches_a_topic_is_among_its_filters() {
        let filters = filters_of("a/b/c");
        for filter in ["#", "a/#", "+/b/#", "a/+/c", "+/+/+", "a/b/c", "a/b/c/#"] {
            assert!(
                matches("a/b/c", filter) && filters.iter().any(|found| found == filter),
                "{filter}"
            );
        }
        assert!(
            matches("$SYS/a", "$share/group/$SYS/+")
                && !matches("a/b/c", "a/+")
                && !matches("a", "a/+")
        );
    }
}
