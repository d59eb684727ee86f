//! A query over several scopes is asked once in each, since they may lie in different partitions.

use deja_model::{Input, Intent, Name, Outcome, limits};

/// Where the parts of each such query went.
pub(crate) struct SplitQueries(Vec<Split>);

struct Split {
    /// The query's place in its batch.
    index: usize,
    limit: usize,
    /// The first is that of the query itself. The other parts follow the batch, in order.
    scopes: Vec<Name>,
}

impl SplitQueries {
    /// Appends a copy of each query for each of its other scopes.
    pub(crate) fn split(inputs: &mut Vec<Input>) -> Self {
        let mut splits = Vec::new();
        for index in 0..inputs.len() {
            let input = &mut inputs[index];
            let Intent::Query(query) = &mut input.intent else { continue };
            // One with too many goes on whole, to be refused.
            if !(1..limits::SCOPES).contains(&query.other_scopes.len()) {
                continue;
            }
            let mut scopes = vec![input.scope.clone()];
            for scope in std::mem::take(&mut query.other_scopes) {
                scopes.extend((!scopes.contains(&scope)).then_some(scope));
            }
            let query = input.clone();
            for scope in &scopes[1..] {
                let mut part = query.clone();
                (part.scope, part.id) = (scope.clone(), None);
                inputs.push(part);
            }
            splits.push(Split { index, limit: query.limit(), scopes });
        }
        Self(splits)
    }

    /// One outcome for each input of the batch as it was.
    pub(crate) fn merge(self, mut outcomes: Vec<Outcome>) -> Vec<Outcome> {
        let added: usize = self.0.iter().map(|split| split.scopes.len() - 1).sum();
        let mut parts = outcomes.split_off(outcomes.len() - added).into_iter();
        for Split { index, limit, scopes } in self.0 {
            let whole = &mut outcomes[index];
            mark(whole, &scopes[0]);
            for (scope, mut part) in scopes[1..].iter().zip(&mut parts) {
                mark(&mut part, scope);
                match (&mut *whole, part) {
                    (Outcome::Decided(all), Outcome::Decided(part)) => {
                        all.merge_recalled(part.recalled, limit);
                    }
                    (Outcome::Decided(_), refusal) => *whole = refusal,
                    _ => {}
                }
            }
        }
        outcomes
    }
}

fn mark(outcome: &mut Outcome, scope: &Name) {
    if let Outcome::Decided(decision) = outcome {
        decision.recalled.iter_mut().for_each(|memory| memory.scope = Some(scope.clone()));
    }
}

#[cfg(test)]
mod tests {
    use deja_model::{Decision, Query, Recalled, filled};

    use super::*;

    #[test]
    fn the_best_of_all_scopes_answer_the_one_query() {
        let query = filled!(Query { other_scopes: vec!["team".into(), "user".into()] });
        let intent = Intent::Query(query.into());
        let mut inputs = vec![
            filled!(Input { intent, scope: "user".into(), limit: Some(1) }),
            Input::event("unrelated"),
        ];
        let split = SplitQueries::split(&mut inputs);
        assert_eq!(Vec::from_iter(inputs.iter().map(|input| &*input.scope)), ["user", "", "team"]);

        let found = |score| {
            Outcome::Decided(filled!(Decision { recalled: vec![filled!(Recalled { score })] }))
        };
        let best = filled!(Recalled { score: 0.9, scope: Some("team".into()) });
        assert_eq!(
            split.merge(vec![found(0.5), found(0.1), found(0.9)]),
            [Outcome::Decided(filled!(Decision { recalled: vec![best] })), found(0.1)]
        );
    }
}
