//! What is usual for each value of a template, so that a repeat can still be news.

use deja_model::{Input, Name, Reason, Severity, clip};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::reading::{Range, Reading};
use super::values::{Amount, Form, Mark, Value};
use super::vocabulary::Quantity;

const MAX_PLACES: usize = 24;
/// A place that has had more different values than this holds data, and says nothing of identity.
const MAX_IDENTITIES: usize = 12;
/// A name says which problem this is once each of its values has come this often, on average.
const SETTLED_SIGHTINGS: u32 = 5;
/// In an error, each of the first few names is news, however seldom the others came.
const ALWAYS_NEWS: u32 = 3;
const RUNNING_OUT: f32 = 90.0;
const QUOTED_BYTES: usize = 80;

/// What has stood in one place of a template.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Place {
    key: u32,
    seen: u32,
    /// The hashes of its values, the first one first; none once there have been too many.
    identities: Option<SmallVec<[u32; 4]>>,
    /// The first value, for as long as it is the only one.
    only: Option<Name>,
    last: u32,
    reading: Option<Reading>,
}

/// What sets a repeat apart.
#[derive(Debug, PartialEq)]
pub(crate) struct News {
    pub(crate) reason: Reason,
    pub(crate) evidence: String,
    /// Whether it is a percentage that has risen to nearly 100.
    pub(crate) is_running_out: bool,
}

/// What the values of one repeat showed.
#[derive(Debug, Default)]
pub(crate) struct Observed {
    pub(crate) news: Option<News>,
    /// Whether it has another id or name than the input before it.
    pub(crate) names_another: bool,
    /// Whether it has a measure whose range is known.
    pub(crate) has_usual_reading: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Usual(Vec<Place>);

impl Usual {
    /// Learns from an input's values. Those in its first `header` fields are never news.
    pub(crate) fn observe(
        &mut self,
        input: &Input,
        values: &[Value],
        severity: Severity,
        header: usize,
    ) -> Observed {
        let mut observed = Observed::default();
        for (index, value) in values.iter().enumerate() {
            let Some(place) = self.place_mut(index, value.place) else {
                if self.0.len() < MAX_PLACES {
                    self.0.push(Place::starting(input, value));
                }
                continue;
            };
            observed.names_another |= place.last != value.hash && value.form != Form::Measure;
            observed.has_usual_reading |=
                value.form == Form::Measure && place.seen >= SETTLED_SIGHTINGS;
            let news = place.observe(input, value, severity);
            if usize::from(value.field) >= header {
                observed.news = observed.news.or(news);
            }
        }
        observed
    }

    /// Values mostly come in the order of their places.
    fn place_mut(&mut self, hint: usize, key: u32) -> Option<&mut Place> {
        let is_at_hint = self.0.get(hint).is_some_and(|place| place.key == key);
        self.0.iter_mut().skip(if is_at_hint { hint } else { 0 }).find(|place| place.key == key)
    }

    /// Whether an event with these values is the same problem as one of this template with those `marks`.
    pub(crate) fn agrees(&self, marks: &[Mark], values: impl Iterator<Item = Mark>) -> bool {
        let mut differing = values.filter(|own| {
            marks.iter().any(|mark| mark.place == own.place && mark.hash != own.hash)
        });
        differing.all(|own| !self.is_identity(&own))
    }

    /// The same for the template's first event.
    pub(crate) fn agrees_with_first(&self, values: impl Iterator<Item = Mark>) -> bool {
        // A place keeps whole names, which the stem of an id cannot be compared with.
        values.filter(|own| own.form != Form::Id).all(|own| {
            let first = self.place(own.place).and_then(|place| place.identities.as_ref()?.first());
            first.is_none_or(|&first| first == own.hash) || !self.is_identity(&own)
        })
    }

    fn place(&self, key: u32) -> Option<&Place> {
        self.0.iter().find(|place| place.key == key)
    }

    pub(crate) fn is_identity(&self, mark: &Mark) -> bool {
        let Some(place) = self.place(mark.place) else { return mark.names_problem() };
        place.identities.as_ref().is_some_and(|known| {
            mark.names_problem() || place.seen >= SETTLED_SIGHTINGS * known.len() as u32
        })
    }

    /// At least its encoded size.
    pub(crate) fn size(&self) -> usize {
        let size = |place: &Place| {
            let identities = place.identities.as_ref().map_or(0, SmallVec::len);
            let reading = if place.reading.is_some() { 44 } else { 0 };
            20 + 5 * identities + place.only.as_ref().map_or(0, |only| only.len()) + reading
        };
        self.0.iter().map(size).sum()
    }
}

impl Place {
    fn starting(input: &Input, value: &Value) -> Self {
        let may_identify = value.form != Form::Measure;
        Self {
            key: value.place,
            seen: 1,
            identities: may_identify.then(|| [value.hash].into_iter().collect()),
            only: may_identify.then(|| clip(&value.written(input), QUOTED_BYTES).into()),
            last: value.hash,
            reading: value.amount.map(Reading::starting),
        }
    }

    fn observe(&mut self, input: &Input, value: &Value, severity: Severity) -> Option<News> {
        let new_value = self.observe_identity(input, value, severity);
        let unusual = value.amount.and_then(|amount| {
            let reading = self.reading.get_or_insert_with(|| Reading::starting(amount));
            let usual = reading.observe(amount)?;
            let evidence =
                format!("{}; {}", grouped(&value.written(input)), describe(usual, amount));
            let is_running_out = amount.quantity == Quantity::Percent
                && amount.value > usual.high
                && (RUNNING_OUT..=100.0).contains(&amount.value);
            Some(News { reason: Reason::Unusual, evidence, is_running_out })
        });
        self.seen = self.seen.saturating_add(1);
        self.last = value.hash;
        if value.form == Form::Code { new_value.or(unusual) } else { unusual.or(new_value) }
    }

    fn observe_identity(
        &mut self,
        input: &Input,
        value: &Value,
        severity: Severity,
    ) -> Option<News> {
        let known = self.identities.as_mut().filter(|known| !known.contains(&value.hash))?;
        let others = known.len() as u32;
        known.push(value.hash);
        self.identities.take_if(|known| known.len() > MAX_IDENTITIES);
        let before = self.only.take();
        sightings_needed(value.form, severity, others).filter(|&needed| self.seen >= needed)?;
        let written = value.written(input);
        let before =
            before.map_or_else(|| format!("one of {others} others"), |only| only.to_string());
        let evidence = format!("{} is new here; until now {before}", clip(&written, QUOTED_BYTES));
        Some(News { reason: Reason::NewValue, evidence, is_running_out: false })
    }
}

/// How often a place must have been seen, with so many different values, for one more to be news.
///
/// The graver the line and the more the value looks like a name, the less it takes.
fn sightings_needed(form: Form, severity: Severity, values: u32) -> Option<u32> {
    let is_name = !matches!(form, Form::Measure | Form::Number | Form::Id);
    Some(match severity {
        _ if form == Form::Measure => return None,
        Severity::Critical if is_name => values,
        Severity::Error if is_name && values < ALWAYS_NEWS => values,
        Severity::Error if is_name => 2 * values - 1,
        Severity::Warning if is_name => SETTLED_SIGHTINGS * values,
        Severity::Warning | Severity::Error | Severity::Critical => 10 * values,
        _ if form == Form::Number => return None,
        _ if form == Form::Code => 10 * values,
        _ if is_name => 25 * values * values,
        _ => 50 * values * values,
    })
}

/// The range, in the unit of the sample that left it.
fn describe(usual: Range, sample: Amount) -> String {
    let [low, high] = [usual.low, usual.high].map(|value| {
        let value = f64::from(value / sample.unit);
        let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
        let written = format!("{value:.*}", decimals.clamp(0.0, 9.0) as usize);
        let has_fraction = written.contains('.');
        grouped(if has_fraction {
            written.trim_end_matches('0').trim_end_matches('.')
        } else {
            &written
        })
    });
    if low == high { format!("usually {low}") } else { format!("usually {low} to {high}") }
}

/// Puts commas between the thousands of the number that a text starts with.
fn grouped(text: &str) -> String {
    let sign = usize::from(text.starts_with('-'));
    let digits = text[sign..].bytes().take_while(u8::is_ascii_digit).count();
    let mut grouped = text.to_owned();
    (3..digits).step_by(3).for_each(|from_end| grouped.insert(sign + digits - from_end, ','));
    grouped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::novelty::read;

    /// The evidence of each line that is news.
    fn evidence(lines: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut usual = Usual::default();
        let news = lines.into_iter().filter_map(|line| {
            let (input, mut values) = (Input::event(line), Vec::new());
            let severity = read(&input, &mut values).severity;
            usual.observe(&input, &values, severity, 0).news
        });
        news.map(|news| news.evidence).collect()
    }

    #[test]
    fn an_excursion_is_told_in_its_own_unit() {
        for (last, told) in
            [("31250 ms", "31,250 ms; usually 20 to 90"), ("31 s", "31 s; usually 0.02 to 0.09")]
        {
            let routine = (0..60).map(|nth| format!("order {nth} took {} ms", 20 + nth % 8 * 10));
            assert_eq!(evidence(routine.chain([format!("order 60 took {last}")])), [told]);
        }
    }

    #[test]
    fn a_new_value_is_news_only_where_values_have_hardly_varied() {
        let lines =
            |errno: u32| (0..30).map(move |nth| format!("WARN job {nth} failed, errno={errno}"));
        assert_eq!(evidence(lines(11).chain(lines(28))), ["28 is new here; until now 11"]);
    }
}
